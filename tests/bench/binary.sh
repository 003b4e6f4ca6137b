#!/usr/bin/env bash
# Prints the path of the binary to measure: FLUMEN_BIN, or else a release that it builds.
set -euo pipefail
if [[ -z ${FLUMEN_BIN:-} ]]; then
    cd "$(dirname "$0")"
    cargo build --release --locked --package flumen >&2
    FLUMEN_BIN=${CARGO_TARGET_DIR:-$PWD/../../target}/release/flumen
fi
realpath "$(command -v "$FLUMEN_BIN" || echo "$FLUMEN_BIN")"
