#!/usr/bin/env bash
# Runs a command with cargo-deny on the PATH: the one that is there already, or one that this
# installs into .tools/ from conda-forge.
# Usage: scripts/with-cargo-deny.sh COMMAND [ARGUMENT...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

if ! have cargo-deny; then
    have micromamba || fail "the licence check needs cargo-deny." \
        "Run 'cargo install --locked cargo-deny', or install micromamba, which then fetches it."
    install_conda cargo-deny cargo-deny=0.19.0
    PATH=$PATH:$tools/cargo-deny/bin
fi
exec "$@"
