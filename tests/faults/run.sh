#!/usr/bin/env bash
# Runs the fault test on a release build, or on the binary that FLUMEN_BIN names. Try --help.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ -z ${FLUMEN_BIN:-} ]]; then
  cargo build --release --locked
  export FLUMEN_BIN=${CARGO_TARGET_DIR:-$PWD/target}/release/flumen
fi
cargo build --locked -p flumen-tests --example faults
exec "${CARGO_TARGET_DIR:-target}/debug/examples/faults" "$@"
