#!/usr/bin/env bash
# Installs Redis if there is none, builds Flumen, starts `flumen dev` in the background and runs the
# sample order workflow. Arguments go to `flumen dev`. FLUMEN_BIN names a binary that is already built.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
state=$target/quickstart
export PATH=$PATH:$state/conda/bin

has() { command -v "$1" >/dev/null; }

fail() {
    echo "$*" >&2
    exit 1
}

announce() {
    echo "+ $*"
    "$@"
}

as_root() {
    if [[ $EUID == 0 ]]; then announce "$@"; else announce sudo "$@"; fi
}

install_missing() {
    local program=$1 apt=$2 dnf=$3 brew=$4 conda
    echo "$program is missing, so this script installs it."
    if [[ $EUID == 0 ]] || has sudo; then
        if has apt-get; then
            as_root apt-get update -qq
            as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$apt"
            return
        elif has dnf; then
            # Some releases have only one of the two.
            as_root dnf install -y "$dnf" || as_root dnf install -y "$brew"
            return
        fi
    fi
    if has brew; then
        announce brew install "$brew"
        return
    fi
    for conda in micromamba mamba conda; do
        has "$conda" || continue
        local verb=create
        [[ -d $state/conda ]] && verb=install
        announce "$conda" "$verb" -q -y -p "$state/conda" --override-channels -c conda-forge "$apt"
        return
    done
    fail "Found no apt-get, dnf, Homebrew or conda to use. Install $program, then run this again."
}

build() {
    has cargo || fail "Rust is missing. Install it from https://rustup.rs, then run this again."
    echo "Building Flumen, without the slow optimisations of a release. The first build takes a few minutes."
    cargo build --profile quick --locked --manifest-path "$root/Cargo.toml" --target-dir "$target"
    FLUMEN_BIN=$target/quick/flumen
}

is_running() {
    [[ -f $state/pid ]] && kill -0 "$(<"$state/pid")" 2>/dev/null
}

is_ready() {
    grep -q '^Flumen is ready' "$state/banner" 2>/dev/null
}

# One that an earlier quick start left running still answers where its banner says.
is_answering() {
    is_running && is_ready &&
        curl -fso /dev/null "$(sed -n 's/^Flumen is ready at //p' "$state/banner")/healthz"
}

start() {
    # The banner holds the sample's webhook key.
    (umask 077 && : >"$state/banner" && : >"$state/log")
    # In a process group of its own, it outlives a Ctrl-C in this terminal.
    set -m
    nohup "$FLUMEN_BIN" dev "$@" </dev/null >"$state/banner" 2>"$state/log" &
    echo $! >"$state/pid"
    set +m
    until is_ready; do
        is_running || fail "$(<"$state/log")"
        sleep 0.1
    done
}

mkdir -p "$state"
has redis-server || has valkey-server || install_missing Redis redis-server valkey redis
has curl || install_missing curl curl curl curl
[[ -n ${FLUMEN_BIN:-} ]] || build
is_answering || start "$@"

echo
cat "$state/banner"
if sample=$(grep '^ *curl ' "$state/banner"); then
    echo "That curl line answers:"
    answer=$(sh -c "$sample --silent --show-error")
    printf '  %s\n\n' "$answer"
    [[ $answer == *'"succeeded"'* ]] || fail "The sample run did not succeed. See $state/log."
fi
echo "To use the flumen command in a terminal:"
printf "  export PATH=%q:\$PATH:%q\n" "$(dirname "$FLUMEN_BIN")" "$state/conda/bin"
echo "Flumen goes on running. Its log is $state/log. To stop it:"
echo "  kill $(<"$state/pid")"
