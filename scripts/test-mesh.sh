#!/usr/bin/env bash
# Runs tests/mesh in namespaces of its own. The controllers bind wildcard addresses and look for cloud
# metadata, so the network has only a loopback interface. Every process ends with the tests.
# Usage: scripts/test-mesh.sh REDAN LOG_FOLDER [TEST...], under the scripts that `make test-mesh` names
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

PATH=$PATH:/usr/sbin:/sbin
need_programs bwrap=bubblewrap ip=iproute2 openssl prometheus python3

mkdir -p "$2"
REDAN_BINARY=$(realpath "$1")
REDAN_MESH_LOGS=$(realpath "$2")
rm -f "$REDAN_MESH_LOGS"/*.log
export REDAN_BINARY REDAN_MESH_LOGS
cd "$root/tests/mesh"
exec unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc \
    python3 -B -m unittest --verbose "${@:3}"
