# shellcheck shell=bash
# The real servers that need a place of their own: MockLoop, which runs only on an older SDK, and
# the conformance suite's server, which ships only in the SDK's source archive.

# shellcheck source=tests/setup/python.sh
source "$(dirname "${BASH_SOURCE[0]}")/python.sh" || return

install_conformance_server() {
    local folder=$WITGATE_TOOLS/conformance-server version=2.4.1
    [ "$(cat "$folder/installed" 2>/dev/null)" = "$version" ] && return
    mkdir -p "$folder"
    "$WITGATE_PYTHON" -m pip download --quiet --disable-pip-version-check --no-deps \
        --no-binary mcp --dest "$folder" "mcp==$version" || return
    tar -xf "$folder/mcp-$version.tar.gz" -C "$folder" --strip-components 4 \
        "mcp-$version/examples/servers/everything-server" || return
    echo "$version" >"$folder/installed"
}

install_venv mockloop && install_conformance_server
