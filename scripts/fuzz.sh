#!/usr/bin/env bash
# Runs each of the named fuzz targets for $FUZZ_SECONDS, as many at once as there are cores. Their corpora and any
# findings stay in build-fuzz.
source "$(dirname "$0")/common.sh"
cd "$ROOT"

if ! clang=$(command -v clang++-16 || command -v clang++); then
  apt_install clang-16 libclang-rt-16-dev
  clang=clang++-16
fi
cmake --preset fuzz --log-level=WARNING -DCMAKE_CXX_COMPILER="$clang"
cmake --build build-fuzz --target fuzzer
cd build-fuzz

run() {
  mkdir -p "corpus/$1"
  if FUZZ_TARGET=$1 ./fuzzer -max_total_time="${FUZZ_SECONDS:-600}" -timeout=10 -max_len=4096 -artifact_prefix="$1-" \
    "corpus/$1" 2>"$1.log"; then
    echo "$1: $(tail -n 1 "$1.log")"
  else
    tail -n 40 "$1.log"
    return 1
  fi
}
export -f run
# shellcheck disable=SC2016
printf '%s\n' "$@" | xargs -P "$(nproc)" -n 1 bash -c 'run "$0"'
