# shellcheck shell=sh
# Sourced by the scripts beside it, which run in the top folder.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' HUP INT TERM

# The settings of the make that started us are not a user's.
unset MAKEFLAGS MFLAGS MAKELEVEL BUILD PREFIX DESTDIR

fail() {
    echo "$0: $*" >&2
    exit 1
}

# Usage: quietly COMMAND...    Shows its output, which stays in $scratch/output, only if it fails.
quietly() {
    "$@" >"$scratch/output" 2>&1 || fail "$* failed: $(cat "$scratch/output")"
}

# Usage: prints TEXT COMMAND...
prints() {
    text=$1
    shift
    quietly timeout 120 "$@"
    grep -qF -- "$text" "$scratch/output" || fail "$* did not print '$text': $(cat "$scratch/output")"
}

# Prints the name of each function of the C API.
api_functions() {
    sed -n 's/^[A-Za-z][A-Za-z_ ]* \**\(co_[a-z_]*\) \{0,1\}(.*/\1/p' co_routine.h
}
