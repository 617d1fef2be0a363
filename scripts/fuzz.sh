#!/usr/bin/env bash
# Usage: fuzz.sh SECONDS [TARGET...]
# Runs each fuzz target for so long, as many at once as there are cores, and fails if one finds something.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

seconds=$1
shift
work=${CARGO_TARGET_DIR:-$PWD/target}/fuzz
export PATH=$PATH:$PWD/.tools/cargo-fuzz/bin
have cargo-fuzz || cargo install --locked --version 0.13.2 --root .tools/cargo-fuzz cargo-fuzz

# Our code is safe Rust, so it needs no sanitizer, and thus no nightly compiler.
options=(--fuzz-dir tests/fuzz --target-dir "$work" --features libfuzzer --sanitizer none --codegen-units 16)
cargo fuzz build "${options[@]}"
programs=$work/$(rustc --print host-tuple)/release
(($#)) || mapfile -t all < <("$programs/filters" && "$programs/readers")

run() {
    local name=$1 program=$programs/readers
    [[ $("$program") == *"$name"* ]] || program=$programs/filters
    export REDAN_FUZZ_TARGET=$name REDAN_FUZZ_CORPUS=$work/corpus/$name
    mkdir -p "$REDAN_FUZZ_CORPUS" "$work/findings/$name"
    # The memory is what a VM may have.
    if "$program" "$REDAN_FUZZ_CORPUS" -max_total_time="$seconds" -timeout=20 -rss_limit_mb=1024 \
        -artifact_prefix="$work/findings/$name/" >"$work/$name.log" 2>&1; then
        echo "$name: $(tail -n 1 "$work/$name.log")"
    else
        echo "$name: FAILED; see $work/$name.log"
        return 1
    fi
}
export -f run
export work programs seconds
# shellcheck disable=SC2016 # The inner shell expands it.
printf '%s\n' "$@" "${all[@]}" | xargs -n 1 -P "${FUZZ_JOBS:-$(getconf _NPROCESSORS_ONLN)}" bash -c 'run "$1"' -
