#!/usr/bin/env bash
# Installs the SDKs that the tests use from Node, and prints their folder of modules.
source "$(dirname "$0")/common.sh"

env=$DEPS/node
wanted=$ROOT/tests/node/package.json
if ! cmp -s "$wanted" "$env/installed.json"; then
  say "Installing tests/node/package.json into $env"
  mkdir -p "$env"
  cp "$wanted" "$env/package.json"
  npm install --prefix "$env" --no-audit --no-fund --loglevel=error >&2
  cp "$wanted" "$env/installed.json"
fi
echo "$env/node_modules"
