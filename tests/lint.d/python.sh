#!/usr/bin/env bash
# Type-checks the Python package and its example. Source tests/setup/embedding.sh first.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../../host/python"

cache=$(mktemp -d)
trap 'rm -rf "$cache"' EXIT
PYTHONPATH=$WITGATE_EMBEDDING "$WITGATE_PYTHON" -m mypy --cache-dir "$cache" witgate examples
