#!/usr/bin/env bash
# Makes the Python environment of the tests, linters and benchmarks, and prints its folder of programs.
source "$(dirname "$0")/common.sh"

env=$DEPS/python
requirements=$ROOT/tests/requirements.txt
if ! cmp -s "$requirements" "$env/requirements.txt"; then
  say "Installing PyTorch and tests/requirements.txt into $env"
  if [ ! -x "$env/bin/python" ]; then
    # conda-forge has a PyTorch without the gigabytes of CUDA libraries.
    if command -v micromamba >/dev/null; then
      micromamba create -y -q -p "$env" -c conda-forge python=3.12 pip pytorch-cpu >&2
    else
      if command -v apt-get >/dev/null; then apt_install python3 python3-venv >&2; fi
      python3 -m venv "$env"
    fi
  fi
  "$env/bin/python" -m pip install -q -r "$requirements" >&2
  cp "$requirements" "$env/requirements.txt"
fi
echo "$env/bin"
