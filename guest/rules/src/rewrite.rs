//! Applies `set`, and leaves every other byte of the arguments as it was.

use witgate_guest::{Json, Kind, Lookup};
use witgate_json::{splice, with_member};

use crate::path::lacks;
use crate::tables::{Set, Step};

/// The new arguments, or `None` if they are as they should be. The error is the unclear `set`.
pub fn apply<'a>(
    args: Json<'_>,
    sets: impl Iterator<Item = &'a Set>,
) -> Result<Option<String>, &'a Set> {
    let mut changed: Option<String> = None;
    for set in sets {
        let current = changed.as_deref().map_or(args, Json::trusted);
        changed = Some(put(current, &set.path.steps, &set.json).ok_or(set)?);
    }
    Ok(changed.filter(|changed| changed != args.text()))
}

/// `value` with `new` at the end of `steps`, or `None` if the path is unclear.
fn put(value: Json<'_>, steps: &[Step], new: &str) -> Option<String> {
    let [step, rest @ ..] = steps else { return Some(new.into()) };
    match (step, value.kind()) {
        (Step::Key(key), Kind::Object | Kind::Null) => {
            let old = match value.lookup(key) {
                Lookup::Ambiguous => return None,
                Lookup::Found(old) if old.kind() != Kind::Null => old,
                // A missing array has no elements to set.
                _ if rest.iter().any(is_each) => return Some(value.text().into()),
                _ => Json::trusted("null"),
            };
            Some(with_member(value, key, &put(old, rest, new)?))
        }
        (Step::Index(index), Kind::Array) => {
            let old = value.elements().nth(*index as usize)?;
            splice(value.text(), [(old, put(old, rest, new)?)])
        }
        (Step::Each | Step::EachPresent, Kind::Array) => {
            let mut clear = true;
            let chosen = |old: &Json<'_>| *step == Step::Each || !lacks(*old, rest.first());
            let edits = value.elements().filter(chosen).map_while(|old| {
                let edited = put(old, rest, new);
                clear = edited.is_some();
                Some((old, edited?))
            });
            splice(value.text(), edits).filter(|_| clear)
        }
        _ => None,
    }
}

fn is_each(step: &Step) -> bool {
    matches!(step, Step::Each | Step::EachPresent)
}
