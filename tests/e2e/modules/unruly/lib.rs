//! A policy that misbehaves as its settings say.

use serde::Deserialize;
use witgate_guest::prelude::*;

#[derive(Deserialize)]
struct Unruly {
    on_call: String,
    on_reply: String,
}

fn misbehave(how: &str) {
    assert!(how != "trap", "the fuse blew");
    while std::hint::black_box(how == "loop") {}
}

impl Policy for Unruly {
    fn on_call(&self, _: &Call) -> Result<Decision> {
        misbehave(&self.on_call);
        Ok(Decision::allow())
    }

    fn on_reply(&self, call: &Call, _: &Reply) -> Result<Review> {
        if call.tool() == "echo" {
            misbehave(&self.on_reply);
        }
        Ok(Review::withhold("all", "Nothing passes."))
    }
}

witgate_guest::export!(Unruly);
