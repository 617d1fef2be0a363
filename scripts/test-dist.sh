#!/usr/bin/env bash
# Runs `redan auto` outside the checkout: from an archive, and from `cargo install --git` of HEAD.
# Usage: make test-dist [PROFILE=dev]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

(($# == 3)) || fail "usage: $0 ARCHIVE PROFILE TARGET_DIR"
archive=$(realpath "$1") profile=$2 target_dir=$(realpath "$3")
sbom=${archive%.tar.gz}.cdx.json
scratch=$(mktemp -d)
# Cargo names its copies of a repository after it, so this name tells ours from the user's.
repository=redan-test-dist-$$

remove_sources() {
    rm -rf "${scratch:?}/$repository" "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/"$repository"-*
}

clean_up() {
    local job
    for job in $(jobs -pr); do
        kill "$job"
    done
    wait
    remove_sources
    rm -rf "$scratch"
}
trap clean_up EXIT

free_address() {
    python3 -c 'import socket; print("%s:%d" % socket.create_server(("127.0.0.1", 0)).getsockname())'
}

get() {
    curl --silent --noproxy '*' --max-time 10 "$@"
}

await() {
    for _ in {1..180}; do
        "$@" >/dev/null 2>&1 && return
        sleep 0.5
    done
    return 1
}

expect_protection() {
    local redan=$1 listen admin process passed blocked
    listen=$(free_address) admin=$(free_address)
    env -i REDAN_ENVOY="$scratch/envoy" "$redan" auto --upstream "$origin" --listen "$listen" \
        --admin "$admin" >audit 2>log &
    process=$!
    await "$redan" ready --admin "$admin" || fail "$redan did not get ready." "$(cat log)"
    passed=$(get "http://$listen/page?id=1")
    blocked=$(get --output /dev/null --write-out '%{http_code}' "http://$listen/page?id=1%20or%201=1")
    kill "$process"
    wait "$process" || fail "$redan did not stop cleanly." "$(cat log)"
    [[ $passed == hello ]] || fail "$redan answered an ordinary request with '$passed'."
    if [[ $blocked != 400 ]] || ! grep -q '"action":"block"' audit; then
        fail "$redan answered an injection with $blocked, and this record:" "$(cat audit)"
    fi
    say "ok: $redan passed one request and blocked one"
}

# A module lists its features, each as a sign, a length and a name. Without SIMD it is only slower.
expect_simd() {
    local module
    for module in "$@"; do
        grep -qaF $'+\asimd128' "$module" || fail "$module was built without simd128."
    done
}

expect_sbom() {
    cmp "$sbom" unpacked/sbom.cdx.json || fail "the SBOM beside the archive is not the one in it."
    if grep -F -e "$root/" -e "${CARGO_HOME:-$HOME/.cargo}/" -e file:// -e registry+ -e sparse+ \
        "$sbom" unpacked/notices/crates.txt; then
        fail "those lines name a folder or a registry of the building machine."
    fi
    python3 - "$sbom" unpacked/notices/crates.txt <<'PYTHON' || fail "the SBOM or the notices are wrong."
import json, sys

sbom = json.load(open(sys.argv[1], encoding="utf-8"))
notices = open(sys.argv[2], encoding="utf-8").read()
parts = [sbom["metadata"]["component"], *sbom["components"]]
names = {part["name"] for part in parts}
modules = {f"redan-{name}" for name in ("waf", "cache", "site", "connections", "clients", "native")}
# Only the binary links tokio, and only the modules link proxy-wasm.
missing = (modules | {"redan", "tokio", "talc", "sqlite", "rust-std"}) - names
assert not missing, f"it lacks {missing}"
extra = names & {"wasmtime", "criterion", "proptest", "redan-harness", "cc", "serde_derive"}
assert not extra, f"it lists {extra}, which do not ship"
for part in parts:
    name, version, licence = part["name"], part["version"], part["licenses"][0]["expression"]
    assert version and licence, f"{name} has no version or no licence"
    assert "purl" not in part or f"\n{name} {version} (" in notices, f"{name} has no notice"
PYTHON
    say "ok: the SBOM lists the crates of the binary and its modules, and each has a notice"
}

# Packs the same binary again, with a key, and verifies that as the manual says.
expect_verifiable() {
    local steps
    ssh-keygen -q -t ed25519 -N '' -f key
    (umask 077 && TZ=Asia/Tokyo SIGNING_KEY=$scratch/key "$root/scripts/dist.sh" unpacked/bin/redan again) >/dev/null
    cmp "$archive" again/*.tar.gz || fail "the same binary gave another archive."
    grep -qF "$(sha256sum <"$archive" | cut -d' ' -f1)" again/*.intoto.json || fail "the provenance is not the archive's."
    steps=$(sed -n '/^### Verify/,/^```$/p' "$root/docs/get-started/install.md" | sed '1,/^```sh$/d; $d')
    cp key.pub again/maintainer.pub
    (cd again && bash -euc "$steps") >/dev/null || fail "the manual's steps do not verify a release."
    # A changed archive, with a checksum to match.
    (cd again && echo | tee -a ./*.tar.gz >/dev/null && sha256sum redan-*.tar.gz >"${archive##*/}.sha256")
    if (cd again && bash -euc "$steps") >/dev/null 2>&1; then
        fail "the manual's steps verify a changed release."
    fi
    say "ok: packing is reproducible, and the signatures tell a release from a changed one"
}

cd "$scratch"
cp "$REDAN_ENVOY" envoy
mkdir site unpacked
echo hello >site/page
origin=$(free_address)
python3 -m http.server --bind 127.0.0.1 --directory site "${origin#*:}" >/dev/null 2>&1 &
await get "http://$origin/page" || fail "the origin did not start."

(cd "$(dirname "$archive")" && sha256sum --check --quiet "$archive.sha256" "$sbom.sha256")
tar -xzf "$archive" -C unpacked --strip-components 1
(cd unpacked && sha256sum --check --quiet SHA256SUMS)
for file in LICENSE README.md envoy/redan.service schemas/{waf,cache}.schema.json \
    completions/{redan.bash,redan.fish,_redan}; do
    [[ -s unpacked/$file ]] || fail "the archive lacks $file."
done
if grep -laF -e "$root/" -e "${CARGO_HOME:-$HOME/.cargo}/" -e "$target_dir/" unpacked/bin/redan; then
    fail "the binary names a folder of this machine, so another would build it differently."
fi
expect_sbom
expect_verifiable
expect_simd unpacked/modules/redan-{waf,cache}.wasm
expect_protection unpacked/bin/redan

git clone --quiet --bare "$root" "$repository"
cargo install --git "file://$scratch/$repository" --locked redan --root installed \
    --profile "$profile" --target-dir "$target_dir"
remove_sources
expect_simd installed/bin/redan
expect_protection installed/bin/redan
