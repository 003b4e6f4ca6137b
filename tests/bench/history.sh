#!/usr/bin/env bash
# Measures what the history database costs: writing, disk, search, export and Redis's memory.
# It prints each figure beside its target, and fails if one is missed. --help lists the figures.
#   tests/bench/history.sh [--runs N] [--database sqlite|postgres] [FIGURE...]
# FLUMEN_BIN names a binary to measure in place of a fresh build.
# Needs Linux, what tests/install.sh installs, and wrk for the figure `order`.
set -euo pipefail
FLUMEN_BIN=$("$(dirname "$0")/binary.sh")
export FLUMEN_BIN
cd "$(dirname "$0")"
exec python3 -m flumen_bench.history "$@"
