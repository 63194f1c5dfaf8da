# shellcheck shell=bash
# libfaketime, with which tests set a gateway's clock. It is unpacked, never installed.

install_faketime() {
    local folder=$WITGATE_TOOLS/faketime
    [ -e "$folder/libfaketimeMT.so.1" ] && return
    if ! command -v apt-get >/dev/null; then
        echo "libfaketime needs apt-get; the tests of the clock will be skipped" >&2
        return 0
    fi
    mkdir -p "$folder"
    (
        cd "$folder" || exit
        apt-get download -qq libfaketime 2>/dev/null ||
            { apt-get update -qq && apt-get download -qq libfaketime; } || exit
        dpkg-deb --extract libfaketime_*.deb . && rm libfaketime_*.deb &&
            ln -s usr/lib/*/faketime/libfaketimeMT.so.1 .
    )
}

install_faketime
