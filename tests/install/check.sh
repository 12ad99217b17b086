#!/bin/sh
# check.sh TARBALL: installs it with gcc, and a clone with clang by way of DESTDIR. With the sources
# gone, it then uses the command, pkg-config and CMake, and uninstalls.
set -eu

tarball=$1 checkout=$PWD work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset MAKEFLAGS MAKELEVEL
fail() { echo "install: $*" >&2; exit 1; }

use() {
    prefix=$1
    export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"
    mkdir "$prefix.user" && cd "$prefix.user"
    cp "$checkout/README.md" "$checkout/examples/train_text.c" "$checkout"/tests/install/*.cc "$checkout/tests/install/CMakeLists.txt" .

    "$prefix/bin/sennit" train README.md --out run --steps 2 --quiet
    grep -q 'max\\-time' "$prefix/share/man/man1/sennit.1" || fail "the manual page lacks a flag"
    # shellcheck disable=SC2046 # the flags are meant to be split
    {
        cc train_text.c $(pkg-config --cflags --libs sennit) -o shared
        cc -static train_text.c $(pkg-config --static --cflags --libs sennit) -o static
        c++ -std=c++11 -Wall -Wpedantic -Werror client.cc $(pkg-config --cflags --libs sennit) -o client
    }
    readelf -d shared | grep -q 'libsennit\.so\.1\]' || fail "the soname is not libsennit.so.1"
    ! readelf -d static | grep -q NEEDED || fail "the static program needs a library"
    { cmake -S . -B made -DCMAKE_PREFIX_PATH="$prefix" && cmake --build made; } >log 2>&1 || fail "$(cat log)"
    ./client
    for program in ./shared ./static made/shared made/static; do
        "$program" README.md "$program.run" 1 2>log || fail "$program: $(cat log)"
    done

    # The record of the compiler's flags is there only because this script asks for it.
    strip --remove-section=.GCC.command.line -o stripped.so "$prefix/lib/libsennit.so"
    [ "$(wc -c <stripped.so)" -lt 1500000 ] || fail "the stripped library is over 1.5 MB"
    echo "the stripped library has $(wc -c <stripped.so) bytes"
    make -s -C "$checkout" uninstall PREFIX="$prefix"
    [ -z "$(find "$prefix" ! -type d)" ] || fail "uninstall left $(find "$prefix" ! -type d)"
}

mkdir "$work/source"
tar -xzf "$tarball" -C "$work/source" --strip-components=1
if [ -e .git ]; then
    git ls-files | while read -r file; do
        [ -e "$work/source/$file" ] || [ ! -e "$file" ] || fail "the tarball lacks $file"
    done
fi
make -C "$work/source" install PREFIX="$work/first" CC=gcc CFLAGS=-O2 >"$work/log" 2>&1 || fail "$(cat "$work/log")"
rm -rf "$work/source"
tests/guides/check.sh "$work/first"
(use "$work/first")

[ -e .git ] || exit 0
git clone -q . "$work/source"
make -C "$work/source" install PREFIX="$work/second" DESTDIR="$work/stage" CC=clang \
    CFLAGS='-O2 -frecord-gcc-switches' LDFLAGS=-Wl,-z,now >"$work/log" 2>&1 || fail "$(cat "$work/log")"
rm -rf "$work/source"
mv "$work/stage$work/second" "$work/second"
library=$work/second/lib/libsennit.so
readelf -p .GCC.command.line "$library" | grep -q clang || fail "CC or CFLAGS was ignored"
readelf -d "$library" | grep -q NOW || fail "LDFLAGS was ignored"
(use "$work/second")
