//! The ledger in memory.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::{Applied, Counter, DEFAULT_QUOTA, Ledger, LedgerError, Step, Tally};

/// Counters that last as long as the process.
#[derive(Debug)]
pub struct MemoryLedger {
    quota: usize,
    books: Mutex<Books>,
}

#[derive(Debug, Default)]
struct Books {
    accounts: HashMap<Counter, Account>,
    /// How many accounts each grant opened.
    opened: HashMap<String, usize>,
    /// Sweeping when the accounts have doubled keeps its cost constant for each call.
    sweep_at: usize,
    /// No account expires before this, so a grant at its quota cannot force useless sweeps.
    soonest_ms: u64,
}

#[derive(Debug)]
struct Account {
    tally: Tally,
    owner: String,
    max: Option<u64>,
}

impl Default for MemoryLedger {
    fn default() -> Self {
        Self::with_quota(DEFAULT_QUOTA)
    }
}

impl MemoryLedger {
    /// An empty ledger.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty ledger in which each grant may create this many live counters.
    pub fn with_quota(quota: usize) -> Self {
        Self { quota, books: Mutex::default() }
    }

    /// Each counter that is live at `time_ms`, with its tally and the last maximum named for it.
    pub fn counters(&self, time_ms: u64) -> Vec<(Counter, Tally, Option<u64>)> {
        let books = self.books.lock();
        let live = books.accounts.iter().filter(|(_, account)| account.tally.expiry_ms() > time_ms);
        live.map(|(counter, account)| (counter.clone(), account.tally.clone(), account.max))
            .collect()
    }

    /// Sets a counter back to zero, and says whether it was there.
    pub fn reset(&self, counter: &Counter) -> bool {
        let mut books = self.books.lock();
        let Some(account) = books.accounts.remove(counter) else { return false };
        close(&mut books.opened, &account);
        true
    }
}

impl Ledger for MemoryLedger {
    fn apply(&self, step: &Step) -> Result<Applied, LedgerError> {
        let mut books = self.books.lock();
        if books.accounts.len() >= books.sweep_at {
            books.sweep(step.time_ms);
        }
        let mut tallies = books.tallies(step);
        let applied = step.run(&mut tallies);
        if !applied.charged {
            return Ok(applied);
        }
        if step.within_quota && books.overdrawn(step, self.quota) {
            books.sweep(step.time_ms);
            if books.overdrawn(step, self.quota) {
                return Err(LedgerError::Quota(self.quota));
            }
        }
        for (entry, tally) in step.entries.iter().zip(tallies).filter(|(entry, _)| entry.add > 0) {
            books.soonest_ms = books.soonest_ms.min(tally.expiry_ms());
            if let Some(account) = books.accounts.get_mut(&entry.counter) {
                (account.tally, account.max) = (tally, entry.max.or(account.max));
            } else {
                *books.opened.entry(step.grant.clone()).or_default() += 1;
                let account = Account { tally, owner: step.grant.clone(), max: entry.max };
                books.accounts.insert(entry.counter.clone(), account);
            }
        }
        Ok(applied)
    }

    fn refund(&self, step: &Step) -> Result<(), LedgerError> {
        let books = &mut *self.books.lock();
        let mut tallies = books.tallies(step);
        step.undo(&mut tallies);
        for (entry, tally) in step.entries.iter().zip(tallies) {
            if let Some(account) = books.accounts.get_mut(&entry.counter) {
                books.soonest_ms = books.soonest_ms.min(tally.expiry_ms());
                account.tally = tally;
            }
        }
        Ok(())
    }

    fn blocks(&self) -> bool {
        false
    }
}

impl Books {
    fn tallies(&self, step: &Step) -> Vec<Tally> {
        let tally = |counter| {
            self.accounts.get(counter).map(|account| account.tally.clone()).unwrap_or_default()
        };
        step.entries.iter().map(|entry| tally(&entry.counter)).collect()
    }

    fn overdrawn(&self, step: &Step, quota: usize) -> bool {
        let new = step
            .entries
            .iter()
            .filter(|entry| entry.add > 0 && !self.accounts.contains_key(&entry.counter));
        let new = new.count();
        new > 0 && self.opened.get(&step.grant).unwrap_or(&0) + new > quota
    }

    fn sweep(&mut self, time_ms: u64) {
        if time_ms >= self.soonest_ms {
            for (_, account) in
                self.accounts.extract_if(|_, account| account.tally.expiry_ms() <= time_ms)
            {
                close(&mut self.opened, &account);
            }
            let expiries = self.accounts.values().map(|account| account.tally.expiry_ms());
            self.soonest_ms = expiries.min().unwrap_or(u64::MAX);
        }
        self.sweep_at = (self.accounts.len() * 2).max(1024);
    }
}

fn close(opened: &mut HashMap<String, usize>, account: &Account) {
    match opened.get_mut(&account.owner) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(opened.remove(&account.owner)),
    }
}
