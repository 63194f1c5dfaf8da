# Finds a Rust that can build guests. Source it; it exports WITGATE_GUEST_PATH, the folder to put
# first on PATH for a guest build, which is empty when the default toolchain has the target.

WITGATE_GUEST_PATH=
_wasm_prefix=${WITGATE_TOOLS:-$HOME/.cache/witgate-tools}/rust-wasm

_has_wasm_target() {
    local folder
    folder=$("$1" --print target-libdir --target wasm32-unknown-unknown 2>/dev/null) && [ -d "$folder" ]
}

if ! _has_wasm_target rustc; then
    if ! _has_wasm_target "$_wasm_prefix/bin/rustc" && command -v micromamba >/dev/null; then
        micromamba create -q -y -p "$_wasm_prefix" -c conda-forge \
            rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0 >&2
    fi
    if ! _has_wasm_target "$_wasm_prefix/bin/rustc"; then
        echo "No Rust here builds WebAssembly. Run: rustup target add wasm32-unknown-unknown" >&2
        return 1
    fi
    WITGATE_GUEST_PATH=$_wasm_prefix/bin
fi
export WITGATE_GUEST_PATH
