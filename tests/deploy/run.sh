#!/usr/bin/env bash
# Tests deploy/ and helm/ with real tools. Needs Debian, and micromamba, mamba or conda.
#   tests/deploy/run.sh files        only what reads the files: seconds, with no root and no binary
#   tests/deploy/run.sh [ARGUMENTS]  all of it, as root or through sudo; arguments go to pytest
# FLUMEN_BIN names a binary to use in place of a fresh build.
set -euo pipefail
cd "$(dirname "$0")/../.."
tools=$PWD/tests/.tools/deploy
export PATH=$tools/debian/usr/bin:$tools/files/bin:$tools/cluster/bin:$PATH:/usr/sbin
export PYTHONDONTWRITEBYTECODE=1
as_root=(env)
[[ $EUID == 0 ]] || as_root=(sudo env)
pytest=("$PWD/tests/.tools/python/bin/pytest" -p no:cacheprovider)

from_conda() {
    local prefix=$tools/$1 conda
    shift
    [[ -f $prefix/.receipt && $(<"$prefix/.receipt") == "$*" ]] && return
    if ! conda=$(type -P micromamba || type -P mamba || type -P conda); then
        echo "Install micromamba, which fetches these from conda-forge: $*" >&2
        exit 1
    fi
    echo "Installing in $prefix: $*"
    rm -rf "$prefix"
    "$conda" create -q -y -p "$prefix" --override-channels -c conda-forge "$@"
    echo "$*" >"$prefix/.receipt"
}

# conda-forge has no promtool. Debian's packages are only unpacked, as installing starts a service.
unpack_prometheus() (
    [[ -x $tools/debian/usr/bin/promtool ]] && return
    mkdir -p "$tools/debian"
    cd "$tools/debian"
    "${as_root[@]}" apt-get update -qq
    # From Debian 13 on, promtool is a package of its own.
    mapfile -t packages < <(apt-cache search --names-only '^(prometheus|promtool)$' | cut -d' ' -f1)
    apt-get download -qq "${packages[@]}"
    for package in *.deb; do dpkg-deb --extract "$package" .; done
    rm ./*.deb
)

tests/install.sh ip:iproute2
unpack_prometheus
from_conda files kubernetes-helm=4 docker-compose=5
if [[ ${1:-} == files ]]; then
    exec "${pytest[@]}" -q tests/deploy/test_files.py
fi

from_conda cluster kubernetes-server=1.34 kubernetes-client=1.34 etcd=3.4 bubblewrap
if [[ -z ${FLUMEN_BIN:-} ]]; then
    cargo build --locked --bin flumen
    FLUMEN_BIN=${CARGO_TARGET_DIR:-target}/debug/flumen
fi
scratch=$(mktemp -d)
trap '"${as_root[@]}" rm -rf "$scratch"' EXIT

# A network of its own frees the chart's fixed ports and hides them from the host. When pytest
# ends, its process namespace takes every server with it.
"${as_root[@]}" -i "PATH=$PATH" "HOME=$scratch" "TMPDIR=$scratch" PYTHONDONTWRITEBYTECODE=1 \
    "FLUMEN_BIN=$(realpath "$FLUMEN_BIN")" \
    unshare --net --pid --mount-proc --kill-child \
    sh -c 'ip link set lo up && "$@"' - \
    timeout --foreground 15m "${pytest[@]}" --basetemp "$scratch/tests" -v tests/deploy "$@"
