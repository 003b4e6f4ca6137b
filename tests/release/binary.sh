#!/usr/bin/env bash
# Prints the path of the last release's binary: the argument, or FLUMEN_RELEASE_BIN, or else a build
# of the released commit. That build is made once, outside the repository, in the user's cache.
set -euo pipefail
commit=2c97b36

given=${1:-${FLUMEN_RELEASE_BIN:-}}
if [[ -n $given ]]; then
    if [[ ! -f $given || ! -x $given ]]; then
        echo "$given is not a program. Give the path of a released flumen binary." >&2
        exit 2
    fi
    exec realpath "$given"
fi

cache=${XDG_CACHE_HOME:-$HOME/.cache}/flumen
binary=$cache/flumen-$commit
if [[ ! -x $binary ]]; then
    echo "Building the release, commit $commit, as $binary" >&2
    mkdir -p "$cache"
    source=$(mktemp -d "$cache/build.XXXXXX")
    trap 'rm -rf "$source"' EXIT
    git -C "$(dirname "$0")/../.." archive "$commit" | tar -x -C "$source"
    cargo build --release --locked --manifest-path "$source/Cargo.toml" --target-dir "$source/target" >&2
    mv "$source/target/release/flumen" "$binary"
fi
echo "$binary"
