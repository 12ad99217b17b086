#!/bin/sh
# check.sh PREFIX [FILE]: runs the commands of the guides, with the Sennit that is installed there.
#
# With FILE, tiny Shakespeare, they run as written, and each must end near the loss that its guide
# shows. That needs curl and ollama. Without it, they run offline for a few steps on a tiny model.
set -eu

checkout=$PWD corpus=${2:-} work=$(mktemp -d) server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$work"' EXIT
export PATH="$1/bin:$PATH" PKG_CONFIG_PATH="$1/lib/pkgconfig"
fail() { echo "guides: $*" >&2; exit 1; }

# Writes each command of a guide to N.command, and the output that it shows to N.shown.
split_guide() {
    awk -v folder="$2" '
        /^```console/        { inside = 1; next }
        /^```/               { inside = 0 }
        !inside              { next }
        /^\$ /               { name = sprintf("%s/%02d", folder, ++count); sub(/^\$ /, ""); typing = 1 }
        typing               { print >(name ".command"); typing = /\\$/; next }
                             { print >(name ".shown") }' "$1"
}

last_loss() {
    grep -so 'loss [0-9][0-9.]*' "$1" | tail -n 1 | cut -d ' ' -f 2
}

run_as_written() {
    sh "$1.command" >"$1.out" 2>&1 </dev/null || fail "$(cat "$1.command" "$1.out")"
    shown=$(last_loss "$1.shown")
    measured=$(last_loss "$1.out")
    echo "$(head -n 1 "$1.command")${measured:+: loss $measured}"
    [ -z "$shown" ] || awk "BEGIN { exit (${measured:-1e9} - $shown)^2 > 0.05^2 }" ||
        fail "the guide shows a loss of $shown"
}

run_briefly() {
    ! grep -q '^curl\|^ollama' "$1.command" || return 0
    sed 's/--steps [0-9]*/--steps 2/; s/--seq [0-9]*/--seq 512/; s/tail -c [0-9]*/tail -c 2000/' "$1.command" >"$1.brief"
    sh "$1.brief" >"$1.out" 2>&1 </dev/null || fail "$(cat "$1.brief" "$1.out")"
}

make_tiny_chat_model() {
    sennit vocab corpus.txt --size 400 --out tokenizer
    sennit train corpus.txt --arch llama --tokenizer tokenizer --layers 1 --width 32 --seq 256 --steps 1 --out tiny
    sennit export tiny "$1"
    echo '{% for m in messages %}{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}
{%- if add_generation_prompt %}assistant: {% endif %}' >"$1/chat_template.jinja"
}

# A server of our own, on loopback, so that no model is left in the user's.
start_ollama() {
    export OLLAMA_HOST=127.0.0.1:11533 OLLAMA_NO_CLOUD=1
    HOME=$work ollama serve >ollama.log 2>&1 &
    server=$!
    sleep 5
    kill -0 "$server" || fail "$(cat ollama.log)"
}

if [ -n "$corpus" ]; then
    cp "$corpus" "$work/corpus.txt"
    cd "$work"
    start_ollama
    run=run_as_written
else
    cat docs/[a-c]*.md >"$work/corpus.txt"
    cd "$work"
    make_tiny_chat_model SmolLM2-135M-Instruct >tiny.log 2>&1
    run=run_briefly
fi
ln -s "$checkout/examples" .

for guide in "$checkout"/docs/guide-*.md; do
    steps=$(mktemp -d -p "$work")
    split_guide "$guide" "$steps"
    for command in "$steps"/*.command; do
        $run "${command%.command}"
    done
    leak=$(cat "$steps"/*.shown | grep '^leak:' || true)
    [ -z "$leak" ] || grep -qxF "$leak" "$steps"/*.out || fail "no command printed: $leak"
done
echo "the guides' commands ran"
