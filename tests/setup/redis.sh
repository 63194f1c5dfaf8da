# Puts redis-server on PATH: the machine's own if it has one, else conda-forge's.
if ! command -v redis-server >/dev/null; then
    if [ ! -x "$WITGATE_TOOLS/redis/bin/redis-server" ] && command -v micromamba >/dev/null; then
        micromamba create -y -q -p "$WITGATE_TOOLS/redis" -c conda-forge redis-server=8.8.0
    fi
    if [ -x "$WITGATE_TOOLS/redis/bin/redis-server" ]; then
        export PATH="$PATH:$WITGATE_TOOLS/redis/bin"
    else
        echo "redis-server is missing: install it with your package manager to run the Redis tests" >&2
    fi
fi
