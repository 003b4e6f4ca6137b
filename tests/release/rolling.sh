#!/usr/bin/env bash
# Upgrades a fleet under load, from the last release to a release build of this tree, or to the
# binary that FLUMEN_BIN names. See docs/upgrades.md.
#   tests/release/rolling.sh [RELEASED_BINARY] [--runs N] [--rate N] [--seed N] [--topology NAME]
set -euo pipefail
given=
if [[ $# -gt 0 && $1 != -* ]]; then
    given=$1
    shift
fi
release=$("$(dirname "$0")/binary.sh" "$given")
cd "$(dirname "$0")/../.."

if [[ -z ${FLUMEN_BIN:-} ]]; then
    cargo build --release --locked
    export FLUMEN_BIN=${CARGO_TARGET_DIR:-$PWD/target}/release/flumen
fi
cargo build --locked --workspace --example release
exec "${CARGO_TARGET_DIR:-target}/debug/examples/release" rolling "$release" "$@"
