#!/bin/sh
# coverage.sh OBJECTS FOLDER...: prints the share of each folder's lines that ran, and lists those
# that did not in OBJECTS/missed. A line of a header counts once, however often it is compiled.
set -eu

objects=$1
shift
find "$objects" -name '*.gcno' -exec gcov --stdout {} + 2>/dev/null | awk -F: -v folders=" $* " -v missed="$objects/missed" '
    $3 == "Source" { file = $4; sub(/^\.\//, "", file); folder = file; sub(/\/.*/, "", folder) }
    index(folders, " " folder " ") && $2 + 0 > 0 && $1 !~ /-$/ {
        line = file ":" ($2 + 0)
        home[line] = folder
        ran[line] += $1 ~ /[0-9]/
    }
    END {
        for (line in home) {
            lines[home[line]]++; all++
            if (ran[line]) { hits[home[line]]++; hit++ } else print line | "sort -t: -k1,1 -k2n >" missed
        }
        count = split(folders, names, " ")
        for (i = 1; i <= count; i++)
            printf "%-10s %5d lines %6.1f%%\n", names[i], lines[names[i]], 100 * hits[names[i]] / lines[names[i]]
        printf "%-10s %5d lines %6.1f%%\n", "all", all, 100 * hit / all
        exit hit < 0.9 * all
    }'
