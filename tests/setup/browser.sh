# shellcheck shell=bash
# Chromium for the console's tests: the machine's own, else Debian's. Playwright downloads none.

if ! command -v chromium >/dev/null; then
    if [ "$(id -u)" -eq 0 ] && command -v apt-get >/dev/null; then
        apt-get update -qq >&2 &&
            DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
                chromium fonts-dejavu-core >&2
    else
        echo "chromium is missing: install it with your package manager to run the browser tests" >&2
    fi
fi
