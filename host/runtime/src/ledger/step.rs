//! One atomic step of a ledger.

use super::{Counter, MAX_AMOUNT, Tally};

/// Everything that one call asks of the ledger.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The call's time, in milliseconds since the Unix epoch. A ledger uses no other clock to count.
    pub time_ms: u64,
    /// Whose quota a new counter takes.
    pub grant: String,
    /// One for each counter.
    pub entries: Vec<Entry>,
    /// False when the counters are only to be read, as for a call that is held.
    pub charge: bool,
    /// False for charges after a reply: the work is done, so the quota must not lose them.
    pub within_quota: bool,
}

/// What a step asks of one counter. Both bounds are on the reading before the charge.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The counter.
    pub counter: Counter,
    /// The amount to add, in millionths.
    pub add: u64,
    /// The least that the counter may read.
    pub floor: u64,
    /// The most that the counter may read.
    pub ceiling: u64,
    /// The tightest maximum that a policy named, to show what is left. It decides nothing.
    pub max: Option<u64>,
}

/// What a ledger found and did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// One for each entry, in order.
    pub readings: Vec<Reading>,
    /// Whether the entries were added.
    pub charged: bool,
}

/// One counter, before the step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// Its value, in millionths.
    pub used: u64,
    /// [`Tally::relief_ms`] for the entry's ceiling.
    pub relief_ms: Option<u64>,
}

impl Step {
    /// A step that charges, within the grant's quota.
    pub fn new(time_ms: u64, grant: &str, entries: Vec<Entry>) -> Self {
        Self { time_ms, grant: grant.into(), entries, charge: true, within_quota: true }
    }

    /// Reads `tallies`, one for each entry, and charges them all if every bound holds.
    pub fn run(&self, tallies: &mut [Tally]) -> Applied {
        let read = |(entry, tally): (&Entry, &Tally)| {
            Reading::new(tally.used(self.time_ms), tally.relief_ms(self.time_ms, entry.ceiling))
        };
        let readings: Vec<_> = self.entries.iter().zip(&*tallies).map(read).collect();
        let holds = |(entry, reading): (&Entry, &Reading)| {
            (entry.floor..=entry.ceiling).contains(&reading.used)
        };
        let charged = self.charge
            && readings.len() == self.entries.len()
            && self.entries.iter().zip(&readings).all(holds);
        if charged {
            for (entry, tally) in self.entries.iter().zip(tallies) {
                tally.charge(entry.counter.window, self.time_ms, entry.add);
            }
        }
        Applied { readings, charged }
    }

    /// Takes back from `tallies`, one for each entry, what [`Step::run`] charged.
    pub fn undo(&self, tallies: &mut [Tally]) {
        for (entry, tally) in self.entries.iter().zip(tallies) {
            tally.refund(entry.counter.window, self.time_ms, entry.add);
        }
    }
}

impl Entry {
    /// An entry with no bounds.
    pub fn new(counter: Counter, add: u64) -> Self {
        Self { counter, add, floor: 0, ceiling: MAX_AMOUNT, max: None }
    }
}

impl Applied {
    /// For a ledger that does not use [`Step::run`].
    pub fn new(readings: Vec<Reading>, charged: bool) -> Self {
        Self { readings, charged }
    }
}

impl Reading {
    /// For a ledger that does not use [`Step::run`].
    pub fn new(used: u64, relief_ms: Option<u64>) -> Self {
        Self { used, relief_ms }
    }
}
