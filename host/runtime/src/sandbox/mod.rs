//! Everything that touches wasmtime.

mod cache;
mod code;
mod engine;
mod guest;
mod log;
mod state;
mod wasi;

pub(crate) use bindings::exports::witgate::policy::judge as wit;
pub(crate) use code::Code;
pub(crate) use engine::Sandbox;
pub(crate) use guest::Guest;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "policy",
        ownership: Borrowing { duplicate_if_necessary: false },
    });
}

/// At most `limit` bytes of `text`, cut between characters.
pub(crate) fn clip(text: &str, limit: usize) -> &str {
    text.get(..text.floor_char_boundary(limit)).unwrap_or_default()
}
