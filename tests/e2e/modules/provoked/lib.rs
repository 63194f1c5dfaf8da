//! A policy that never returns from a call to `pay`, and allows the rest.

use serde::Deserialize;
use witgate_guest::prelude::*;

#[derive(Deserialize)]
struct Provoked {}

impl Policy for Provoked {
    fn on_call(&self, call: &Call) -> Result<Decision> {
        while std::hint::black_box(call.tool() == "pay") {}
        Ok(Decision::allow())
    }
}

witgate_guest::export!(Provoked);
