#!/usr/bin/env bash
# Installs the compilers and libraries that the build needs, on Debian or Ubuntu. With --for-tests, it installs the
# programs that the tests run instead, and with --for-firefox that browser and a virtual screen for it.
source "$(dirname "$0")/common.sh"

if ! command -v apt-get >/dev/null; then
  say "No apt here, so nothing is installed. docs/building.md lists what the build needs."
  exit 0
fi

if [ "${1:-}" = --for-tests ]; then
  apt_install groff-base zsh
  command -v chromium >/dev/null || ! offered chromium || apt_install chromium fonts-dejavu-core
  exit
fi

if [ "${1:-}" = --for-firefox ]; then
  command -v firefox-esr >/dev/null || command -v firefox >/dev/null || apt_install firefox-esr fonts-dejavu-core
  apt_install xvfb xauth
  exit
fi

packages=(ca-certificates curl g++ cmake ninja-build dpkg-dev file libsqlite3-dev nlohmann-json3-dev libcli11-dev
  libspdlog-dev libfmt-dev libedit-dev libxxhash-dev libprotozero-dev libgtest-dev libgmock-dev libbenchmark-dev)
installed libcurl4-gnutls-dev || packages+=(libcurl4-openssl-dev)
command -v npm >/dev/null || packages+=(nodejs npm)
apt_install "${packages[@]}"

# Debian 12 and Ubuntu 22.04 default to Boost 1.74, and offer a later one under its own name.
if ! grep -qsE 'define BOOST_VERSION 10(8[1-9]|9[0-9])|define BOOST_VERSION 11' /usr/include/boost/version.hpp; then
  apt_refresh
  apt_install "$(apt-cache pkgnames libboost1. | grep -E '^libboost1\.[0-9]+-dev$' | sort -V | tail -n 1)"
fi
# Boost.URL is compiled, and must be of the headers' version.
boost=$(sed -n 's/^#define BOOST_LIB_VERSION "1_\([0-9]*\).*/1.\1/p' /usr/include/boost/version.hpp)
apt_install "libboost-url$boost-dev"

# Debian keeps its recent Rust in the security suite, which a minimal system does not list.
install_cargo_web() {
  local mirror release
  mirror=$(debian_mirror)
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  say "Installing cargo-web from $release-security"
  private_apt "$work" "deb $mirror $release main" "deb $mirror-security $release-security main"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get "${apt_options[@]}" install -y --no-remove --no-install-recommends \
    cargo-web
}

# The user's default toolchain stays as it is. So rustup is asked for a numbered one, since "stable" may be that default,
# and apt for nothing that would take the place of another cargo. cargo.sh then finds the new one.
has_numbered_rust() { RUSTUP_AUTO_INSTALL=0 rustup run "$RUST_VERSION" cargo --version >/dev/null 2>&1; }
if has_rust || has_numbered_rust; then exit; fi
if ! command -v rustup >/dev/null; then
  if command -v cargo >/dev/null; then
    die "Rust $RUST_VERSION or later is needed, and installing it with apt would replace your $(cargo --version)." \
      "Install rustup, or upgrade or remove that cargo, then run make again."
  fi
  apt_refresh
  if offered cargo-web; then
    offer=$(LC_ALL=C apt-cache policy cargo-web | sed -n 's/^ *Candidate: //p')
    if at_least "$offer" "$RUST_VERSION"; then apt_install cargo-web; else install_cargo_web; fi
    has_rust || die "Rust $RUST_VERSION or later is needed. Install it with rustup, then run make again."
    exit
  fi
  apt_install rustup
fi
say "Installing Rust $RUST_VERSION with rustup, beside any toolchain that you have"
rustup toolchain install "$RUST_VERSION" --profile minimal --no-self-update
