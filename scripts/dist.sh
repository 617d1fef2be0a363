#!/usr/bin/env bash
# Packs a built `redan` into OUTPUT/redan-VERSION-TARGET.tar.gz, and prints that path.
# The SBOM describes this checkout, so BINARY must have been built from it.
# With SIGNING_KEY, the path of an SSH key, it also signs the checksums and the provenance statement.
# Usage: scripts/with-rust.sh scripts/dist.sh BINARY OUTPUT
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

(($# == 2)) || fail "usage: $0 BINARY OUTPUT"
python3 -c 'import tomllib' 2>/dev/null || fail "the SBOM needs Python 3.11 or later."
binary=$1 output=$2
version=$("$binary" --version)
name=redan-${version#redan }-$(rustc --print host-tuple)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
stage=$scratch/$name

mkdir -p "$stage"/{bin,completions,envoy,notices} "$output"
cp "$binary" "$stage/bin/redan"
cp -R "$root"/{LICENSE,README.md,ARCHITECTURE.md,CONTRIBUTING.md,CHANGELOG.md,docs,envoy/schemas} "$stage"
cp -R "$root"/envoy/{Dockerfile,redan.service,redan.toml,examples,grafana,helm,prometheus,schemas} "$stage/envoy"
"$binary" export modules "$stage/modules" >/dev/null
"$binary" completions bash >"$stage/completions/redan.bash"
"$binary" completions fish >"$stage/completions/redan.fish"
"$binary" completions zsh >"$stage/completions/_redan"
python3 "$root/scripts/sbom.py" "$stage/sbom.cdx.json" "$stage/notices/crates.txt"
std_notices=$(rustc --print sysroot)/share/doc/rust/COPYRIGHT-library.html
if [[ -f $std_notices ]]; then
    cp "$std_notices" "$stage/notices/rust-std.html"
else
    say "warning: the archive lacks the standard library's notices: there is no $std_notices."
fi
(cd "$stage" && find . -type f -exec sha256sum {} + | LC_ALL=C sort -k 2) >"$scratch/SHA256SUMS"
mv "$scratch/SHA256SUMS" "$stage"

# Unpacked by root, the files would otherwise keep the builder's user id and umask.
chmod -R u=rwX,go=rX "$stage"
commit_time=$(git -C "$root" log -1 --format=%ct 2>/dev/null || echo 0)
tar --format=gnu --sort=name --mtime="@${SOURCE_DATE_EPOCH:-$commit_time}" --owner=0 --group=0 --numeric-owner \
    -c -C "$scratch" "$name" | gzip --no-name >"$output/$name.tar.gz"
cp "$stage/sbom.cdx.json" "$output/$name.cdx.json"
for file in "$name".{tar.gz,cdx.json}; do
    (cd "$output" && sha256sum "$file" >"$file.sha256")
done
python3 "$root/scripts/provenance.py" "$output/$name".{tar.gz,cdx.json} >"$output/$name.intoto.json"
rm -f "$output/$name".*.sig
if [[ -n ${SIGNING_KEY:-} ]]; then
    ssh-keygen -q -Y sign -f "$SIGNING_KEY" -n redan-release "$output/$name".{*.sha256,intoto.json}
fi
echo "$output/$name.tar.gz"
