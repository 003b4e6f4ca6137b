#!/usr/bin/env bash
# Packs Flumen for this machine's platform into DIR (default: target/dist), with a SHA-256 checksum
# beside it, and prints the archive's path. FLUMEN_BIN names a binary that is already built.
# Usage: deploy/release.sh [DIR]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
destination=${1:-$target/dist}

binary=${FLUMEN_BIN:-}
if [[ -z $binary ]]; then
    cargo build --release --locked --bin flumen --manifest-path "$root/Cargo.toml" --target-dir "$target"
    binary=$target/release/flumen
fi
version=$("$binary" --version)
name=flumen-${version##* }-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage/$name/deploy" "$destination"
install -m 755 "$binary" "$stage/$name/flumen"
strip "$stage/$name/flumen"
cp -R "$root"/*.md "$root"/LICENSE-* "$root"/{docs,examples,helm} "$stage/$name"
cp -R "$root"/deploy/{grafana,prometheus} "$stage/$name/deploy"

cd "$destination"
tar -C "$stage" --owner=0 --group=0 --numeric-owner -czf "$name.tar.gz" "$name"
# Linux has the first, and macOS the second.
if command -v sha256sum >/dev/null; then checksum=(sha256sum); else checksum=(shasum -a 256); fi
"${checksum[@]}" "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$PWD/$name.tar.gz"
