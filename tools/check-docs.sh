#!/bin/sh
# Fails if a line of C in the docs stands in no example or test, or if a link leads to no file or
# no heading.
set -eu

anchors_of() {
    sed -n 's/^##* //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

code=$(cat examples/*.c tests/mpi/*.c | sed 's/^ *//')
faults=$(for page in *.md docs/*.md; do
    sed -n '/^```c$/,/^```$/{/^```/d; s/^ *//; /./p;}' "$page" | while IFS= read -r line; do
        printf '%s\n' "$code" | grep -qF -- "$line" || echo "$page: no example has the line: $line"
    done
    grep -o ']([^)#:]*[)#]' "$page" | sed 's/^](//; s/.$//' | while read -r file; do
        [ -e "$(dirname "$page")/$file" ] || echo "$page: there is no $file"
    done
    grep -o ']([^)#:]*#[^)]*)' "$page" | sed 's/^](//; s/)$//' | while IFS='#' read -r file anchor; do
        anchors_of "$(dirname "$page")/${file:-$(basename "$page")}" | grep -qx -- "$anchor" ||
            echo "$page: there is no heading $file#$anchor"
    done
done)
[ -z "$faults" ] || { echo "$faults" >&2; exit 1; }
