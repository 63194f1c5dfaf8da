//! Many steps in one transaction, reading and writing each live counter once.

use std::collections::HashMap;

use rusqlite::{Connection, Result};
use witgate_runtime::ledger::{Counter, Step, Tally};

use super::counters::{self, Row, signed};
use super::queue::Outcome;

/// A counter as the steps so far have left it.
struct Open {
    row: Row,
    tally: Tally,
    max: Option<u64>,
    charged: bool,
}

pub(super) fn apply<'a>(
    db: &Connection,
    steps: impl Iterator<Item = &'a Step>,
    quota: usize,
) -> Result<Vec<Outcome>> {
    let (mut open, mut outcomes) = (HashMap::new(), Vec::new());
    for step in steps {
        let Some(mut tallies) = live_tallies(db, step, &mut open)? else {
            // Opening a counter can sweep others, so the file has to be up to date.
            save(db, &mut open)?;
            outcomes.push(counters::apply(db, step, quota)?);
            continue;
        };
        let applied = step.run(&mut tallies);
        for (entry, tally) in step.entries.iter().zip(tallies) {
            let charged = applied.charged && entry.add > 0;
            if let Some(open) = open.get_mut(&entry.counter).filter(|_| charged) {
                (open.tally, open.max, open.charged) = (tally, entry.max.or(open.max), true);
            }
        }
        outcomes.push(Ok(applied));
    }
    save(db, &mut open)?;
    Ok(outcomes)
}

/// A tally for each entry, unless the step could open a counter or meets a damaged one.
fn live_tallies<'a>(
    db: &Connection,
    step: &'a Step,
    open: &mut HashMap<&'a Counter, Open>,
) -> Result<Option<Vec<Tally>>> {
    let mut tallies = Vec::with_capacity(step.entries.len());
    for entry in &step.entries {
        let tally = match open.get(&entry.counter) {
            Some(open) => open.tally.clone(),
            None => {
                let Ok((row, tally)) = counters::read(db, &entry.counter)? else { return Ok(None) };
                open.insert(
                    &entry.counter,
                    Open { row, tally: tally.clone(), max: None, charged: false },
                );
                tally
            }
        };
        if entry.add > 0 && tally.expiry_ms() <= step.time_ms {
            return Ok(None);
        }
        tallies.push(tally);
    }
    Ok(Some(tallies))
}

fn save(db: &Connection, open: &mut HashMap<&Counter, Open>) -> Result<()> {
    let mut charged = open.drain().map(|(_, open)| open).filter(|open| open.charged);
    charged.try_for_each(|open| counters::update(db, &open.row, &open.tally, open.max.map(signed)))
}
