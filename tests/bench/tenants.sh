#!/usr/bin/env bash
# Checks that a heavy tenant hurts neither another tenant nor a process, and that large jobs finish.
# It prints each figure beside its limit, and fails if one is over. --help lists the scenarios.
#   tests/bench/tenants.sh [--scale F] [SCENARIO...]
# FLUMEN_BIN names a binary to measure in place of a fresh build. Needs Linux and Redis 7.
set -euo pipefail
FLUMEN_BIN=$("$(dirname "$0")/binary.sh")
export FLUMEN_BIN
cd "$(dirname "$0")"
exec python3 -m flumen_bench.isolation "$@"
