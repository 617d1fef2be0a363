# shellcheck shell=bash
# Shared by the set-up scripts. Whatever they install goes into .tools/, and needs no privileges.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # Read by the scripts that source this file.
tools=$root/.tools

have() {
    command -v "$1" >/dev/null
}

say() {
    printf '%s\n' "$@" >&2
}

fail() {
    say "error: $1" "${@:2}"
    exit 1
}
