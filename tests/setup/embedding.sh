# shellcheck shell=bash
# maturin, FastMCP and cpex: what they need beyond $WITGATE_PYTHON's packages, in a folder for its
# path. Exports WITGATE_EMBEDDING.

# shellcheck source=tests/setup/python.sh
source "$(dirname "${BASH_SOURCE[0]}")/python.sh" || return

install_embedding() {
    local folder=$WITGATE_EMBEDDING pins
    pins=$(dirname "${BASH_SOURCE[0]}")/pins/embedding.txt
    cmp -s "$pins" "$folder/installed" && return
    rm -rf "$folder"
    "$WITGATE_PYTHON" -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
        --no-deps --no-compile --target "$folder" -r "$pins" || return
    cp "$pins" "$folder/installed"
}

export WITGATE_EMBEDDING=$WITGATE_TOOLS/embedding
install_embedding
