#!/bin/sh
# sysroot.sh FOLDER: unpacks Debian's arm64 builds of Sennit's dependencies there. It installs
# nothing, so they cannot conflict with the host's own.
set -eu

mkdir -p "$1/lists/partial" "$1/packages"
cd "$1/packages"
apt="apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::Lists=$PWD/../lists
    -o Dir::Cache=$PWD -o Dir::State::status=/dev/null -o APT::Sandbox::User=$(id -un)"
$apt update
$apt download libopenblas-pthread-dev libopenblas0-pthread libgfortran5 libjansson-dev libjansson4 \
    zlib1g-dev zlib1g libcmocka-dev libcmocka0 libpcre2-dev libpcre2-8-0 libutf8proc-dev libutf8proc2
for package in ./*.deb; do
    dpkg-deb -x "$package" ..
done
cp -a ../usr/lib/aarch64-linux-gnu/openblas-pthread/* ../lib/aarch64-linux-gnu/* ../usr/lib/aarch64-linux-gnu
ln -sf libz.so.1 ../usr/lib/aarch64-linux-gnu/libz.so
