#!/bin/sh
# man.sh VERSION SENNIT...: prints the manual page. Its flags are those of the command's own help.
set -eu

version=$1
shift
cat <<EOF
.TH SENNIT 1 "" "Sennit $version"
.SH NAME
sennit \- train and fine-tune sequence models on CPUs
.SH SYNOPSIS
.B sennit
.IR COMMAND " [" ARGUMENT "...] [" FLAG ...]
.br
.B sennit \-\-version
.SH DESCRIPTION
MODEL is a checkpoint, a run's folder or a Hugging Face folder.
DATA is text, token ids (.npy or .bin) or JSON records (.jsonl), and may be compressed (.gz).
Results go to standard output, and progress and diagnostics to standard error.
.SH COMMANDS
EOF
for command in $("$@" --help | awk '/^  [a-z]/ { print $1 }'); do
    "$@" "$command" --help
done | sed 's/\\/\\e/g; s/-/\\-/g' | awk '
    /^usage: /  { sub(/^usage: /, ""); print ".SS " $0; next }
    /^[a-z].*:$/ { print ".PP\n.I " $0; next }
    /^  \\-/    { split(substr($0, 3), parts, /  +/); print ".TP\n.B " parts[1]; if (parts[2]) print parts[2]; next }
    /^  sennit/ { print ".br" }
    NF          { sub(/^ +/, ""); print "\\&" $0 }'
cat <<EOF
.SH EXIT STATUS
.IP 0
Success.
.IP 1
A failure, with one line that names the cause.
.IP 2
Wrong usage.
.IP 3
.B causality
found a leak.
.IP 75
Training was interrupted and saved; \-\-resume continues it.
.SH ENVIRONMENT
.IP TMPDIR
Where compressed and tokenized data goes.
.IP NO_COLOR
Turns colour off.
EOF
