#!/usr/bin/env bash
# Packs a built `redan` into OUTPUT/redan-VERSION-TARGET.tar.gz, and prints that path.
# Usage: scripts/with-rust.sh scripts/dist.sh BINARY OUTPUT
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

(($# == 2)) || fail "usage: $0 BINARY OUTPUT"
binary=$1 output=$2
version=$("$binary" --version)
name=redan-${version#redan }-$(rustc --print host-tuple)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
stage=$scratch/$name

mkdir -p "$stage"/{bin,completions} "$output"
cp "$binary" "$stage/bin/redan"
cp -R "$root"/{LICENSE,README.md,docs,envoy,schemas} "$stage"
"$binary" export modules "$stage/modules" >/dev/null
"$binary" completions bash >"$stage/completions/redan.bash"
"$binary" completions fish >"$stage/completions/redan.fish"
"$binary" completions zsh >"$stage/completions/_redan"
(cd "$stage" && find . -type f -exec sha256sum {} + | LC_ALL=C sort -k 2) >"$scratch/SHA256SUMS"
mv "$scratch/SHA256SUMS" "$stage"

# Unpacked by root, the files would otherwise keep the builder's user id and umask.
chmod -R u=rwX,go=rX "$stage"
tar --owner=0 --group=0 --numeric-owner -czf "$output/$name.tar.gz" -C "$scratch" "$name"
(cd "$output" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$output/$name.tar.gz"
