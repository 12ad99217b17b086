#!/bin/sh
# Fails if a line of C in the docs stands in no example or test, or if a link leads to no file.
set -eu

code=$(cat examples/*.c tests/mpi/*.c | sed 's/^ *//')
faults=$(for page in *.md docs/*.md; do
    sed -n '/^```c$/,/^```$/{/^```/d; s/^ *//; /./p;}' "$page" | while IFS= read -r line; do
        printf '%s\n' "$code" | grep -qF -- "$line" || echo "$page: no example has the line: $line"
    done
    grep -o ']([^)#:]*[)#]' "$page" | sed 's/^](//; s/.$//' | while read -r file; do
        [ -e "$(dirname "$page")/$file" ] || echo "$page: there is no $file"
    done
done)
[ -z "$faults" ] || { echo "$faults" >&2; exit 1; }
