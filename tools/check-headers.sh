#!/bin/sh
# Fails if a public header does not compile alone, as C11 and as C++, or if the headers have lost or
# changed anything that a frozen copy in tests/compat has.
set -eu

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
strict="-Iinclude -Wall -Wextra -Wpedantic -Werror -fsyntax-only ${MPI_CFLAGS:-} -DOMPI_SKIP_MPICXX"
for header in include/sennit/*.h; do
    # shellcheck disable=SC2086 # the flags are meant to be split
    gcc -std=c11 $strict -x c "$header" && clang++ -std=c++11 $strict -Wno-unused-function -x c++ "$header" || exit 1
done

# describe FOLDER: a line for each function, field, size, enumerator and constant.
describe() {
    source=$1/sennit/sennit.h
    gcc -I"$1" -fsyntax-only -aux-info "$work/functions" -x c "$source"
    sed -n 's|^/\* [^ ]*sennit/[^ ]* \*/ \(extern .*\)|\1|p' "$work/functions"
    clang -I"$1" -fsyntax-only -Xclang -fdump-record-layouts-complete -x c "$source" | awk '
        /^ +0 \| struct / { name = $4 }
        name !~ /^sn_/    { next }
        /\|   [a-z_A-Z]/  { print "field", name, $0 }
        /sizeof=/         { sub(/.*sizeof=/, ""); print "size", name, $0 + 0; name = "" }'
    {
        echo 'int main(void) {'
        gcc -I"$1" -E -P -x c "$source" | grep -o 'SN_[A-Z0-9_]*' | sort -u | sed 's/.*/printf("& %d\\n", &);/'
        echo '}'
    } | gcc -I"$1" -include "$source" -x c - -o "$work/enumerators"
    "$work/enumerators"
    gcc -I"$1" -E -dM -x c "$source" | grep -E '^#define SN_[A-Z_]+ [-("0-9I]' | grep -v SN_VERSION_
}

describe include | sort >"$work/now"
for release in tests/compat/v*; do
    describe "$release" | sort >"$work/then"
    # A struct may grow past its old size, unless it is passed by value or handed on.
    awk 'NR == FNR { known[$0]; if ($1 == "size") size[$2] = $3; next }
         { now[$0] }
         $1 == "field" && !($0 in known) && $3 < size[$2] { print "inside the old size: " $0 }
         END { for (line in known)
                   if (!(line in now) && (line !~ /^size/ || line ~ /sn_(dims|tensors|texts|forward_opts|recurrent_state) /))
                       print "lost or changed: " line }' "$work/then" "$work/now" >"$work/breaks"
    if [ -s "$work/breaks" ]; then
        echo "the headers break programs that were built against $release:" >&2
        cat "$work/breaks" >&2
        exit 1
    fi
done
