#!/usr/bin/env bash
# Runs a Cargo command whose output holds no path of this machine. Cargo would reuse what it has built
# otherwise, so give these builds a folder of their own.
# Usage: CARGO_TARGET_DIR=FOLDER scripts/with-rust.sh scripts/reproducibly.sh cargo ARGUMENT...
set -euo pipefail

# Cargo calls this again around each compiler, also from the build script that makes the modules.
if [[ -n ${REDAN_STD_REMAP:-} && ${1##*/} == rustc* ]]; then
    exec "$@" --remap-path-prefix="$PWD=${CARGO_PKG_NAME:-}" --remap-path-prefix="$REDAN_STD_REMAP" \
        --remap-path-prefix="$CARGO_TARGET_DIR=target"
fi

CARGO_TARGET_DIR=$(realpath -m "$CARGO_TARGET_DIR")
RUSTC_WRAPPER=$(realpath "$0")
# With the standard library's source installed, the compiler would name that copy.
REDAN_STD_REMAP=$(rustc --print sysroot)/lib/rustlib/src/rust=/rustc/$(rustc -vV | sed -n 's/^commit-hash: //p')
# For the C of SQLite and ring. A registry's folder is named after its address.
cargo fetch --locked
for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    CFLAGS="${CFLAGS:-} -ffile-prefix-map=$registry=crates"
done
export CARGO_TARGET_DIR RUSTC_WRAPPER REDAN_STD_REMAP CFLAGS
exec "$@"
