#!/bin/sh
# Usage: exports.sh STATIC_LIBRARY SHARED_LIBRARY
# Both libraries export the header's functions, the hooks in tools/packaging/exports.txt, and no more.
set -eu
# shellcheck source=test/package/common.sh
. test/package/common.sh

{
    grep -v '^#' tools/packaging/exports.txt | tr ' ' '\n'
    api_functions
} | grep . | sort >"$scratch/reviewed"

# Usage: compare READELF_OPTION LIBRARY
compare() {
    readelf -W "$1" "$2" |
        awk '$5 ~ /GLOBAL|WEAK|UNIQUE/ && $6 != "HIDDEN" && $7 != "UND" { print $8 }' | sort |
        diff "$scratch/reviewed" - ||
        fail "$2 lacks (<) or adds (>) these. A new hook belongs in tools/packaging/exports.txt."
}
compare --syms "$1"
compare --dyn-syms "$2"
echo "exports: ok"
