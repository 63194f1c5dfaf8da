#!/usr/bin/env bash
# Checks the licence and the source of every crate in every workspace. Source tests/setup/deny.sh
# first. Advisories are left out: they need a database from the network.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

if ! command -v cargo-deny >/dev/null; then
    echo "cargo-deny is missing: cargo install --locked cargo-deny" >&2
    exit 1
fi
for lock in $(git ls-files Cargo.lock '*/Cargo.lock'); do
    cargo deny --manifest-path "${lock%.lock}.toml" --workspace --locked \
        check --config deny.toml --hide-inclusion-graph licenses sources
done
