#!/usr/bin/env bash
# Runs a command with istiod, its agent and Envoy Gateway in the folder REDAN_CONTROLLERS, and their
# sources in REDAN_ISTIO_SOURCE and REDAN_ENVOY_GATEWAY_SOURCE. Building them takes over 20 minutes of
# CPU, so they are kept in the user's cache. A module that Go cannot fetch leaves its variable empty.
# Usage: scripts/with-controllers.sh COMMAND [ARGUMENT...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

# A snapshot of Istio 1.31.
istio=istio.io/istio@v0.0.0-20260827124520-eed52ebb66ad
envoy_gateway=github.com/envoyproxy/gateway@v1.9.1

export REDAN_CONTROLLERS=${REDAN_CONTROLLERS:-${XDG_CACHE_HOME:-$HOME/.cache}/redan/controllers}

if ! have go; then
    have micromamba || fail "building the controllers needs Go, or micromamba to install it."
    install_conda go go=1.26
    PATH=$tools/go/bin:$PATH
fi

# Prints the folder of a module's source.
source_of() {
    if (cd / && go mod download "$1"); then
        echo "$(go env GOMODCACHE)/$1"
    else
        say "Go cannot fetch $1, so its tests are skipped."
    fi
}

# Usage: build MODULE@VERSION PACKAGE [FLAG...]
build() {
    local module=${1%@*} version=${1#*@} program=$REDAN_CONTROLLERS/${2##*/}
    [[ $(go version -m "$program" 2>/dev/null) != *$'\tmod\t'"$module"$'\t'"$version"* ]] || return 0
    say "Building $program."
    (cd / && CGO_ENABLED=0 GOBIN=$REDAN_CONTROLLERS go install "${@:3}" "$module/$2@$version")
}

REDAN_ISTIO_SOURCE=$(source_of $istio)
REDAN_ENVOY_GATEWAY_SOURCE=$(source_of $envoy_gateway)
export REDAN_ISTIO_SOURCE REDAN_ENVOY_GATEWAY_SOURCE
[[ -n $REDAN_ISTIO_SOURCE$REDAN_ENVOY_GATEWAY_SOURCE ]] || fail "there is no controller to test."
if [[ -n $REDAN_ISTIO_SOURCE ]]; then
    build $istio pilot/cmd/pilot-discovery -tags vtprotobuf,disable_pgv
    build $istio pilot/cmd/pilot-agent -tags vtprotobuf,disable_pgv
fi
if [[ -n $REDAN_ENVOY_GATEWAY_SOURCE ]]; then
    build $envoy_gateway cmd/envoy-gateway
fi

exec "$@"
