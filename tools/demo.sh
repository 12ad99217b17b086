#!/bin/sh
# demo.sh BUILD [FILE]: trains on FILE, or on Sennit's own sources and docs, and prints a sample.
set -eu

build=$1
data=${2:-$build/demo.txt}
if [ $# -lt 2 ]; then
    find . -path "./$build" -prune -o \( -name '*.[ch]' -o -name '*.md' \) -print |
        LC_ALL=C sort | xargs cat >"$data"
    prompt='static void '
else
    prompt=$(gzip -cdf -- "$data" | head -c 16 | tr -d '\0')
fi

# Status 75 means that a slow machine met the time limit; what it has learnt is saved.
rm -rf "$build/demo"
"$build/sennit" train "$data" --out "$build/demo" --optimizer muon --seq 64 --batch 12 --steps 900 --max-time 50s ||
    [ $? = 75 ]
echo
"$build/sennit" generate "$build/demo/last.ckpt" --prompt "$prompt" --tokens 500 --slide --temperature 0.7
