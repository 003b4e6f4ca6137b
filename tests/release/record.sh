#!/usr/bin/env bash
# Records what a released binary stores and offers, in tests/release/recorded/. See docs/upgrades.md.
#   tests/release/record.sh [RELEASED_BINARY]
set -euo pipefail
release=$("$(dirname "$0")/binary.sh" "${1:-}")
cd "$(dirname "$0")/../.."

cargo build --locked --workspace --example release
# The harness looks for a binary of its own, and here there is no other.
FLUMEN_BIN=$release exec "${CARGO_TARGET_DIR:-target}/debug/examples/release" record "$release"
