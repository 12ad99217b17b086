#!/bin/sh
# check-layers.sh FOLDER...: the library's folders, lowest first. Fails if one includes from a later
# one, if callbacks/, cli/ or examples/ reach past the public API, or if the library can end its host.
set -eu

status=0
complain() {
    if [ -n "$2" ]; then
        printf '%s\n%s\n' "$1" "$2" >&2
        status=1
    fi
}

# Private headers are included with quotes, by their path from the root.
check() {
    complain "$1/ may include private headers only from: $2" \
        "$(grep -rn '^#include "' "$1" | grep -Ev "#include \"($2)/" || true)"
}

allowed=
for folder in "$@"; do
    allowed="${allowed:+$allowed|}$folder"
    [ "$folder" = callbacks ] || check "$folder" "$allowed"
done
check callbacks 'base|callbacks'
check cli 'base|cli'
check include nowhere
check examples nowhere
check mpi nowhere

complain "the library must not end its host:" "$(grep -rnE '\b(abort|_?exit|assert) *\(' "$@" || true)"
complain "cmocka's float asserts accept NaN:" "$(grep -rnE 'assert_float_(not_)?equal *\(' tests || true)"
exit $status
