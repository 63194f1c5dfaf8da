//! Steps that charge the same counters at the same instant, as one run of the script.

use witgate_runtime::ledger::{Entry, MAX_AMOUNT, Step};

pub(super) fn are_alike(a: &&Step, b: &&Step) -> bool {
    let same =
        |(a, b): (&Entry, &Entry)| (&a.counter, a.max, a.add > 0) == (&b.counter, b.max, b.add > 0);
    (a.charge && b.charge)
        && (a.time_ms, &a.grant, a.within_quota) == (b.time_ms, &b.grant, b.within_quota)
        && a.entries.len() == b.entries.len()
        && a.entries.iter().zip(&b.entries).all(same)
}

/// A step that charges only if all of these would in turn, and then charges what they would.
pub(super) fn merged(alike: &[&Step]) -> Option<Step> {
    let (first, rest) = alike.split_first()?;
    let mut all = Step::clone(first);
    for step in rest {
        for (sum, entry) in all.entries.iter_mut().zip(&step.entries) {
            sum.floor = sum.floor.max(entry.floor);
            sum.ceiling = sum.ceiling.min(entry.ceiling.checked_sub(sum.add)?);
            sum.add = sum.add.checked_add(entry.add).filter(|add| *add <= MAX_AMOUNT)?;
        }
    }
    Some(all)
}
