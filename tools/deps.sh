#!/bin/sh
# Installs the Debian packages that are missing: those to build and test, and with --lint the
# linters and what the other checks need. Where there is no apt, it names them.
set -eu

packages="gcc make libc6-dev pkg-config libopenblas-dev libjansson-dev zlib1g-dev libcmocka-dev"
packages="$packages libpcre2-dev libutf8proc-dev libopenmpi-dev openmpi-bin"
if [ "${1:-}" = --lint ]; then
    packages="$packages clang clang-format clang-tidy libclang-rt-dev python3-venv"
    packages="$packages libopenblas0-serial libopenblas0-pthread libopenblas0-openmp g++ cmake"
    packages="$packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user"
fi

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This system has no apt. Sennit needs its equivalents of these Debian packages:" >&2
    echo "  $packages" >&2
    exit 0
fi

missing=
for package in $packages; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "installing$missing"
$sudo apt-get update -qq
# shellcheck disable=SC2086 # the list is meant to be split
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
