# shellcheck shell=bash
# Debian's docker-registry. It is unpacked rather than installed, because installing it starts a
# service on every interface.

install_registry() {
    local folder=$WITGATE_TOOLS/registry
    if ! command -v docker-registry >/dev/null && [ ! -x "$folder/usr/bin/docker-registry" ]; then
        if ! command -v apt-get >/dev/null; then
            echo "docker-registry is not on PATH and there is no apt-get; its tests will be skipped" >&2
            return 0
        fi
        mkdir -p "$folder"
        (
            cd "$folder" || exit
            apt-get download -qq docker-registry 2>/dev/null ||
                { apt-get update -qq && apt-get download -qq docker-registry; } || exit
            dpkg-deb --extract docker-registry_*.deb . && rm docker-registry_*.deb
        ) || return
    fi
    export PATH=$PATH:$folder/usr/bin
}

install_registry
