#!/usr/bin/env bash
# Only the formatting: to check more, the peers would have to be built, which takes minutes.
set -euo pipefail
rustfmt --check --edition 2024 "$(dirname "${BASH_SOURCE[0]}")/../peers/src/main.rs"
