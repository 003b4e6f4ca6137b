#!/usr/bin/env bash
# Installs what the tests need, and runs them all. Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."

tests/install.sh
cargo test --workspace --locked --no-fail-fast "$@"
