#!/usr/bin/env bash
# Installs the peers, builds a release binary, and prints one table. See docs/performance.md.
#   tests/bench/run.sh [--seconds N] [--rounds N] [SCENARIO...]
# FLUMEN_BIN names a binary to measure in place of a fresh build. Needs Linux.
# FLUMEN_RELEASE_BIN does the same for the last release, which some scenarios measure too.
set -euo pipefail
[[ -z ${FLUMEN_RELEASE_BIN:-} ]] || FLUMEN_RELEASE_BIN=$(realpath "$FLUMEN_RELEASE_BIN")
cd "$(dirname "$0")"

../install.sh wrk:wrk nginx:nginx-light redis-benchmark:redis-tools
export PATH=$PWD/../.tools/node/bin:$PATH:/usr/sbin
# Install scripts are skipped, because some report usage.
[[ -d peers/node_modules ]] || npm install --prefix peers --ignore-scripts --no-audit --no-fund --no-package-lock
FLUMEN_BIN=$(./binary.sh)
export FLUMEN_BIN
exec python3 -m flumen_bench "$@"
