//! A policy that tells what it was given, or misbehaves, as the tool's name says.

use serde::Deserialize;
use witgate_guest::prelude::*;

#[derive(Deserialize)]
struct Curious {
    definitions: bool,
    cap: Amount,
}

impl Policy for Curious {
    fn describe(&self) -> Description {
        let about = Description::new().replies(false);
        if self.definitions { about.definitions() } else { about }
    }

    fn on_call(&self, call: &Call) -> Result<Decision> {
        assert!(call.tool() != "trap", "the fuse blew");
        while std::hint::black_box(call.tool() == "loop") {}
        let definition = call.definition().map_or("", |definition| definition.text());
        Ok(match call.tool() {
            "tell" => Decision::deny("tell", format!("{} {definition}", self.cap)),
            _ => Decision::allow(),
        })
    }
}

witgate_guest::export!(Curious);
