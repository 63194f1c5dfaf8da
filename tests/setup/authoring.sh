# shellcheck shell=bash
# The compilers behind `witgate build` for Python and JavaScript, and the SDKs' linters.

install_authoring_tools() {
    local python=$WITGATE_TOOLS/authoring-py js=$WITGATE_TOOLS/authoring-js
    local wheels="componentize-py==0.25.1 mypy==2.5.0 ruff==0.17.8"
    local packages="@bytecodealliance/jco@1.42.0 @eslint/js@9.39.5 @types/node@20.19.43 eslint@9.39.5 typescript@5.9.3"

    if [ "$(cat "$python/installed" 2>/dev/null)" != "$wheels" ]; then
        python3 -m venv "$python" || return
        # shellcheck disable=SC2086
        "$python/bin/pip" install --quiet --disable-pip-version-check $wheels || return
        # Only the tools go on PATH, so that this environment's `python` hides no other.
        mkdir -p "$python/tools"
        ln -sf ../bin/componentize-py ../bin/mypy ../bin/ruff "$python/tools/"
        echo "$wheels" >"$python/installed"
    fi
    if [ "$(cat "$js/installed" 2>/dev/null)" != "$packages" ]; then
        mkdir -p "$js"
        # shellcheck disable=SC2086
        npm install --prefix "$js" --save-exact --no-audit --no-fund --loglevel=error $packages || return
        echo "$packages" >"$js/installed"
    fi
    export PATH=$python/tools:$js/node_modules/.bin:$PATH
    export WITGATE_NODE_MODULES=$js/node_modules
}

install_authoring_tools
