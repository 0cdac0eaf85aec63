#!/usr/bin/env bash
# Checks the C++, Rust and Python, tests included. With --format it rewrites their layout instead.
source "$(dirname "$0")/common.sh"
cd "$ROOT"

bin=$(scripts/python-env.sh)
mapfile -t cpp < <(find src tests bench -name '*.cpp' -o -name '*.h' | sort)

if ! cargo clippy --version >/dev/null 2>&1 || ! cargo fmt --version >/dev/null 2>&1; then
  if command -v rustup >/dev/null; then rustup component add clippy rustfmt; else apt_install rust-web-clippy rustfmt-web; fi
fi

if [ "${1:-}" = --format ]; then
  "$bin/clang-format" -i "${cpp[@]}"
  (cd rust && cargo fmt)
  "$bin/ruff" check --select I --fix -q
  "$bin/ruff" format -q
  exit
fi

say "clang-format, ruff and mypy"
"$bin/clang-format" --dry-run --Werror "${cpp[@]}"
"$bin/ruff" format --check -q
"$bin/ruff" check -q
"$bin/mypy" --cache-dir "$DEPS/mypy"

say "rustfmt and clippy"
(cd rust && cargo fmt --check && cargo clippy -q --locked --all-targets --target-dir "$DEPS/cargo" -- -D warnings)

say "clang-tidy"
cmake --build build --target bridge_build >/dev/null
# Clang cannot read GCC's precompiled headers. Without them, it also finds any include that they hide the lack of.
mkdir -p build/tidy
sed -E 's/ -Winvalid-pch -include [^ ]+//' build/compile_commands.json >build/tidy/compile_commands.json
printf '%s\n' "${cpp[@]}" | grep '\.cpp$' | xargs -P "$(nproc)" -n 4 "$bin/clang-tidy" -p build/tidy --quiet
