# shellcheck shell=bash
# The official TypeScript clients, the Node servers, the conformance suite and eslint.

install_node_packages() {
    local folder=$WITGATE_TOOLS/node pins
    pins=$(dirname "${BASH_SOURCE[0]}")/pins
    cmp -s "$pins/package-lock.json" "$folder/installed" && return
    mkdir -p "$folder"
    cp "$pins/package.json" "$pins/package-lock.json" "$folder"
    npm ci --prefix "$folder" --ignore-scripts --no-audit --no-fund --loglevel=error || return
    cp "$pins/package-lock.json" "$folder/installed"
}

# The conformance suite needs Node 22 or later.
install_node_22() {
    local folder=$WITGATE_TOOLS/node22
    [ -x "$folder/bin/node" ] && return
    if [ "$(node -p 'parseInt(process.versions.node)')" -ge 22 ]; then
        mkdir -p "$folder/bin"
        ln -sf "$(node -p process.execPath)" "$folder/bin/node"
    elif command -v micromamba >/dev/null; then
        micromamba create -q -y -p "$folder" -c conda-forge nodejs=22.22.3 >&2
    else
        echo "Node 22 is missing: install it to run the conformance suite" >&2
    fi
}

install_node_packages && install_node_22
