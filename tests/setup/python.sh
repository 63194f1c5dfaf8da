# shellcheck shell=bash
# pytest, the official Python client, the git server, ruff and mypy. Exports WITGATE_PYTHON.

# install_venv NAME makes $WITGATE_TOOLS/NAME hold exactly the wheels in pins/NAME.txt.
install_venv() {
    local folder=$WITGATE_TOOLS/$1 pins
    pins=$(dirname "${BASH_SOURCE[0]}")/pins/$1.txt
    cmp -s "$pins" "$folder/installed" && return
    python3 -m venv --clear "$folder" || return
    "$folder/bin/pip" install --quiet --disable-pip-version-check --no-deps -r "$pins" || return
    cp "$pins" "$folder/installed"
}

install_venv python || return
export WITGATE_PYTHON=$WITGATE_TOOLS/python/bin/python
