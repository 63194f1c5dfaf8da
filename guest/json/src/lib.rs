//! Strict, zero-copy JSON for both sides of witgate's sandbox.
//!
//! A gateway must forward exactly what it judged, so nothing here builds a tree. [`parse`] checks
//! text once, a [`Value`] is a slice of that text, and edits splice it. Numbers keep their digits.
//!
//! ```
//! let call = witgate_json::parse(r#"{"amount": 9007199254740993, "Force": true}"#)?;
//! assert_eq!(call.get("amount").map(|amount| amount.text()), Some("9007199254740993"));
//! assert!(matches!(call.lookup("force"), witgate_json::Lookup::Ambiguous));
//! # Ok::<(), witgate_json::Error>(())
//! ```

mod check;
mod edit;
mod number;
mod scan;
mod text;
mod value;

pub use check::{Error, Fault, Parser, parse};
pub use edit::{canonical, one_line, same, splice, with_member, without_member};
pub use number::Number;
pub use text::{fold, folds_to_same, printable, push_quoted, quote};
pub use value::{Elements, Kind, Lookup, Members, Value};
