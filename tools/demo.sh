#!/bin/sh
# demo.sh BUILD [FILE]: trains on FILE, or on Sennit's own sources and docs, and prints a sample and
# its loss. A few timed steps size the run, so that it takes about as long on any machine.
set -eu

budget_seconds=30
fewest_steps=50
most_steps=2000

build=$1
data=${2:-$build/demo.txt}
if [ $# -lt 2 ]; then
    find . -path "./$build" -prune -o \( -name '*.[ch]' -o -name '*.md' \) -print |
        LC_ALL=C sort | xargs cat >"$data"
    prompt='static void '
else
    prompt=$(gzip -cdf -- "$data" | head -c 16 | tr -d '\0')
fi

train() {
    "$build/sennit" train "$data" --out "$build/demo" --optimizer muon --seq 64 --batch 12 "$@"
}

# number_named KEY: that number of the JSON on stdin.
number_named() {
    sed -n "s/.*[{,]\"$1\":\([-+.e0-9]*\).*/\1/p"
}

rm -rf "$build/demo"
forecast=$(train --steps $most_steps --dry-run --json)
seconds=$(printf '%s\n' "$forecast" | number_named seconds)
steps=$(LC_ALL=C awk "BEGIN { print int($most_steps * $budget_seconds / $seconds) }")
[ "$steps" -ge $fewest_steps ] || steps=$fewest_steps
[ "$steps" -le $most_steps ] || steps=$most_steps

result=$(train --steps "$steps" --json)
loss=$(printf '%s\n' "$result" | number_named val_loss)
echo
"$build/sennit" generate "$build/demo/last.ckpt" --prompt "$prompt" --tokens 500 --slide --temperature 0.7
echo
LC_ALL=C awk "BEGIN { printf \"validation loss %.2f nats a byte, after $steps steps; guessing gives 5.55\n\", $loss }"
