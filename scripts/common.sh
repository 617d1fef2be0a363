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

# Installs conda-forge's packages into a folder of .tools/, unless they are there.
# Usage: install_conda FOLDER PACKAGE=VERSION...
install_conda() {
    local prefix=$tools/$1
    shift
    [[ $(cat "$prefix/.complete" 2>/dev/null) != "$*" ]] || return 0
    say "Installing $* from conda-forge into $prefix."
    rm -rf "$prefix"
    micromamba create --yes --quiet --root-prefix "$tools/mamba" --prefix "$prefix" \
        --override-channels --channel conda-forge "$@" >&2 ||
        fail "micromamba could not install them."
    # Written last, so that an interrupted installation is done again.
    echo "$*" >"$prefix/.complete"
}

install_packages() {
    (($#)) || return 0
    { ((EUID == 0)) && have apt-get; } || fail "install $* first."
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

# Usage: need_programs PROGRAM[=PACKAGE]... As root on Debian, it installs those that are missing.
need_programs() {
    local wanted packages=()
    for wanted; do
        have "${wanted%=*}" || packages+=("${wanted#*=}")
    done
    install_packages "${packages[@]}"
}
