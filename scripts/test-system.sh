#!/usr/bin/env bash
# Runs tests/system in namespaces of its own. A browser calls its maker, so the network has only a
# loopback interface, and what the tests add. Every process ends with the tests.
# Usage: scripts/with-envoy.sh scripts/test-system.sh [REDAN [TEST...]]. Without REDAN, it only installs.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

PATH=$PATH:/usr/sbin:/sbin
need_programs chromedriver=chromium-driver ip=iproute2 openssl python3
(($#)) || exit 0

REDAN_BINARY=$(realpath "$1")
export REDAN_BINARY
# Root in a namespace cannot load an XDP program, so those tests are then skipped.
as_root=()
((EUID == 0)) || as_root=(--map-root-user)
cd "$root/tests/system"
exec unshare "${as_root[@]}" --net --mount --pid --fork --kill-child --mount-proc \
    sh -ec 'mount -t sysfs none /sys; mount -t tmpfs none /run; exec "$@"' sh \
    python3 -B -m unittest --verbose "${@:2}"
