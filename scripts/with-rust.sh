#!/usr/bin/env bash
# Runs a command with a Rust toolchain that can build Redan, installing what is missing.
# Usage: scripts/with-rust.sh COMMAND [ARGUMENT...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

wasm_target=wasm32-unknown-unknown
oldest_rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")
# The first release since then for which conda-forge has both the compiler and the Wasm target.
conda_rust=1.96.0
conda_prefix=$tools/rust-$conda_rust

rust_is_recent() {
    local version
    have cargo && version=$(rustc --version 2>/dev/null | cut -d ' ' -f 2) &&
        printf '%s\n' "$oldest_rust" "$version" | sort -c -t . -k 1,1n -k 2,2n 2>/dev/null
}

has_wasm_target() {
    [[ -d $(rustc --print target-libdir --target "$wasm_target") ]]
}

add_wasm_target() {
    # A toolchain shared by the machine's users is usually read-only.
    have rustup && [[ -w $(rustc --print sysroot) ]] || return 1
    say "Adding Rust's $wasm_target target."
    rustup target add "$wasm_target" >&2 && has_wasm_target
}

install_conda_rust() {
    have micromamba || fail "Redan needs Rust $oldest_rust or later with the $wasm_target target." \
        "Install rustup for your own user, then run:" \
        "    rustup update stable && rustup default stable && rustup target add $wasm_target" \
        "Or install micromamba and try again, which puts a toolchain in $tools."
    say "Installing Rust $conda_rust and its Wasm target from conda-forge into $conda_prefix."
    rm -rf "$conda_prefix"
    micromamba create --yes --quiet --root-prefix "$tools/mamba" --prefix "$conda_prefix" \
        --override-channels --channel conda-forge \
        "rust=$conda_rust" "rust-std-$wasm_target=$conda_rust" >&2 ||
        fail "micromamba could not install Rust $conda_rust."
    # Written last, so that an interrupted installation is done again.
    touch "$conda_prefix/.complete"
}

# Cargo keeps its downloads in its home, which a shared toolchain may not let us write.
choose_cargo_home() {
    local home=${CARGO_HOME:-$HOME/.cargo}
    if mkdir -p "$home" 2>/dev/null && [[ -w $home ]]; then
        return
    fi
    export CARGO_HOME=$tools/cargo
    mkdir -p "$CARGO_HOME"
    if [[ -r $home/config.toml ]]; then
        ln -sf "$home/config.toml" "$CARGO_HOME/config.toml"
    fi
}

have cc || fail "Redan needs a C compiler to link." \
    "Install build-essential (Debian, Ubuntu) or gcc (Fedora), or run xcode-select --install (macOS)."

# A shell that was open while rustup was installed does not have it on its PATH yet.
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin

if [[ -e $conda_prefix/.complete ]]; then
    PATH=$conda_prefix/bin:$PATH
elif ! { rust_is_recent && { has_wasm_target || add_wasm_target; }; }; then
    install_conda_rust
    PATH=$conda_prefix/bin:$PATH
fi
choose_cargo_home

exec "$@"
