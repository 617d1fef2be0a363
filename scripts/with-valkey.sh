#!/usr/bin/env bash
# Runs a command with REDAN_VALKEY set to a valkey-server: the one that it names already, the one on
# the PATH, or one that this installs into .tools/ from conda-forge.
# Usage: scripts/with-valkey.sh COMMAND [ARGUMENT...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

if [[ -n ${REDAN_VALKEY:-} ]]; then
    exec "$@"
elif have valkey-server; then
    REDAN_VALKEY=$(command -v valkey-server) exec "$@"
elif have micromamba; then
    install_conda valkey valkey-server=9.1.0
    REDAN_VALKEY=$tools/valkey/bin/valkey-server exec "$@"
fi
say "Neither valkey-server nor micromamba is installed, so the tests of replicas are skipped."
exec "$@"
