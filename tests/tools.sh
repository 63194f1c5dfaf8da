# shellcheck shell=bash
# Source this to install whatever the tests need that is missing, and to put it on PATH.

export WITGATE_TOOLS=${WITGATE_TOOLS:-$HOME/.cache/witgate-tools}
mkdir -p "$WITGATE_TOOLS"
for _installer in "$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"/setup/*.sh; do
    # shellcheck disable=SC1090
    source "$_installer" || {
        echo "$_installer failed" >&2
        return 1
    }
done
