#!/bin/sh
# check-layers.sh OBJECTS FOLDER...: the folder of object files, and the library's folders, lowest
# first. Fails if one of them uses a later one, if callbacks/ or cli/ reach past the public API and
# base/, or if the library can end its host. Both includes and the objects' symbols count.
set -eu

objects=$1
shift
status=0
complain() {
    if [ -n "$2" ]; then
        printf '%s\n%s\n' "$1" "$2" >&2
        status=1
    fi
}

# Private headers are included with quotes, by their path from the root.
check_includes() {
    complain "$1/ may include private headers only from: $2" \
        "$(grep -rn '^#include "' "$1" | grep -Ev "#include \"($2)/" || true)"
}

# A line for each global symbol of each object: its source, "uses" or "defines", the symbol, and
# its visibility, which is DEFAULT for the public API.
list_symbols() {
    find "$@" -name '*.c' | while read -r source; do
        [ -e "$objects/${source%.c}.o" ] || continue # it is for another processor, or for MPI
        readelf --wide --syms "$objects/${source%.c}.o" | awk -v source="$source" '
            $5 == "GLOBAL" { print source, ($7 == "UND" ? "uses" : "defines"), $8, $6 }'
    done
}

# Reads that list, and prints each use that goes against the order.
wrong_uses() {
    awk -v order="$*" '
        function folder(path) { sub(/\/.*/, "", path); return path }
        BEGIN { count = split(order, names); for (i = 1; i <= count; i++) level[names[i]] = i }
        $2 == "defines" { home[$3] = folder($1); public[$3] = ($4 == "DEFAULT") }
        $2 == "uses"    { uses[$1 " " $3] }
        END {
            for (use in uses) {
                split(use, parts)
                user = folder(parts[1])
                symbol = parts[2]
                if (!(symbol in home)) {
                    if (user != "cli" && symbol ~ /^(abort|_?exit|__assert_fail)$/)
                        print parts[1] " can end its host, through " symbol
                    continue
                }
                owner = home[symbol]
                outsider = user == "callbacks" || user == "cli"
                if (level[owner] > level[user])
                    print parts[1] " uses " symbol ", which is in the later folder " owner "/"
                else if (outsider && owner != user && owner != "base" && !public[symbol])
                    print parts[1] " uses " symbol ", which is private to " owner "/"
            }
            if (length(home) == 0)
                print "there are no objects to check"
        }' | sort
}

allowed=
for folder in "$@"; do
    allowed="${allowed:+$allowed|}$folder"
    [ "$folder" = callbacks ] || check_includes "$folder" "$allowed"
done
check_includes callbacks 'base|callbacks'
check_includes cli 'base|cli'
check_includes include nowhere
check_includes examples nowhere
check_includes mpi nowhere

complain "the order of the folders is broken:" "$(list_symbols "$@" cli | wrong_uses "$@" cli)"
complain "cmocka's float asserts accept NaN:" "$(grep -rnE 'assert_float_(not_)?equal *\(' tests || true)"
exit $status
