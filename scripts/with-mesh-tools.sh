#!/usr/bin/env bash
# Runs a command with REDAN_MESH_TOOLS set to a folder that holds kube-apiserver, etcd, kubectl,
# helm and crane, which it installs into .tools/ from conda-forge.
# Usage: scripts/with-mesh-tools.sh COMMAND [ARGUMENT...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

packages=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0 crane=0.21.6)
prefix=$tools/mesh

if [[ $(cat "$prefix/.complete" 2>/dev/null) != "${packages[*]}" ]]; then
    have micromamba || fail "the tests of manifests and images install their tools with micromamba." \
        "Install it, or set REDAN_MESH_TOOLS to a folder with kube-apiserver, etcd, kubectl, helm" \
        "and crane, and run the command without this script."
    say "Installing ${packages[*]} from conda-forge into $prefix."
    rm -rf "$prefix"
    micromamba create --yes --quiet --root-prefix "$tools/mamba" --prefix "$prefix" \
        --override-channels --channel conda-forge "${packages[@]}" >&2 ||
        fail "micromamba could not install them."
    # Written last, so that an interrupted installation is done again.
    echo "${packages[*]}" >"$prefix/.complete"
fi

REDAN_MESH_TOOLS=$prefix/bin exec "$@"
