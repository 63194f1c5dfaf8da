# shellcheck shell=bash
# Puts cargo-deny on PATH: the machine's own if it has one, else conda-forge's.

if ! command -v cargo-deny >/dev/null; then
    if [ ! -x "$WITGATE_TOOLS/deny/bin/cargo-deny" ] && command -v micromamba >/dev/null; then
        micromamba create -y -q -p "$WITGATE_TOOLS/deny" -c conda-forge cargo-deny=0.19.0 >&2
    fi
    export PATH="$PATH:$WITGATE_TOOLS/deny/bin"
fi
