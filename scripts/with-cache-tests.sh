#!/usr/bin/env bash
# Runs a command with REDAN_CACHE_TESTS_DIR set to npm's http-cache-tests, which it installs into
# .tools/ together with the linters for our scripts around it.
# The suite lists npm 6 as a dependency and never loads it, so package.json overrides that.
# Usage: scripts/with-cache-tests.sh COMMAND [ARGUMENT...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

manifests=$root/tests/cache-conformance
installed=$tools/cache-tests

if ! cmp --silent "$manifests/package-lock.json" "$installed/installed.json"; then
    have npm || fail "the cache's conformance suite needs Node.js and npm."
    say "Installing http-cache-tests into $installed."
    mkdir -p "$installed"
    cp "$manifests"/package{,-lock}.json "$installed"
    (cd "$installed" && npm ci --ignore-scripts --no-audit --no-fund --loglevel error >&2)
    cp "$manifests/package-lock.json" "$installed/installed.json"
fi

export REDAN_CACHE_TESTS_DIR=$installed/node_modules/http-cache-tests
export PATH=$PATH:$installed/node_modules/.bin
exec "$@"
