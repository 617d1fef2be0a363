#!/usr/bin/env bash
# Runs a command with REDAN_MESH_TOOLS set to a folder that holds kube-apiserver, etcd, kubectl,
# helm and crane, which it installs into .tools/ from conda-forge.
# Usage: scripts/with-mesh-tools.sh COMMAND [ARGUMENT...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

have micromamba || fail "the tests of manifests and images install their tools with micromamba." \
    "Install it, or set REDAN_MESH_TOOLS to a folder with kube-apiserver, etcd, kubectl, helm" \
    "and crane, and run the command without this script."
install_conda mesh kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 \
    kubernetes-helm=4.2.0 crane=0.21.6

REDAN_MESH_TOOLS=$tools/mesh/bin exec "$@"
