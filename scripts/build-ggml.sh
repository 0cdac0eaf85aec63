#!/usr/bin/env bash
# Builds ggml and installs it in the folder $1. Later arguments go to CMake.
# The source is the folder $GGML_SOURCE, else the upstream release, else Debian's source package.
source "$(dirname "$0")/common.sh"

prefix=$1
version=1.1.1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

from_upstream() {
  curl -fsL --connect-timeout 10 -o "$work/ggml.tar.gz" \
    "https://github.com/ggml-org/ggml/archive/refs/tags/v$version.tar.gz"
}

from_debian() {
  local mirror
  mirror=$(debian_mirror) && [ -n "$mirror" ] && private_apt "$work" "deb-src $mirror trixie-backports main" &&
    (cd "$work" && apt-get "${apt_options[@]}" -o "APT::Sandbox::User=$(id -un)" source --download-only ggml) &&
    mv "$work"/ggml_1.*.orig.tar.* "$work/ggml.tar.gz"
}

source_dir=${GGML_SOURCE:-}
if [ -z "$source_dir" ]; then
  say "Fetching the source of ggml"
  from_upstream || from_debian ||
    die "ggml could not be fetched. Unpack ggml $version or a later 1.x, and run: make GGML_SOURCE=that/folder"
  source_dir=$work/source
  mkdir "$source_dir"
  tar -xf "$work/ggml.tar.gz" -C "$source_dir" --strip-components 1
fi

# shellcheck disable=SC2016
origin=$([ "$(uname)" = Darwin ] && echo @loader_path || echo '$ORIGIN')
say "Building ggml into $prefix"
cmake -S "$source_dir" -B "$work/build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_INSTALL_RPATH="$origin" -DBUILD_SHARED_LIBS=ON \
  -DGGML_OPENMP=OFF -DGGML_LLAMAFILE=ON -DGGML_CCACHE=OFF -DGGML_BUILD_TESTS=OFF -DGGML_BUILD_EXAMPLES=OFF "${@:2}"
cmake --build "$work/build"
cmake --install "$work/build" >/dev/null
cp "$source_dir/LICENSE" "$prefix/LICENSE" # Last, since it also marks the folder as complete.
