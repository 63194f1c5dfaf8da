//! One part of the ledger in memory.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::{Counter, Entry, Tally};

/// How many accounts each grant opened, on all shelves.
pub(super) type Opened = HashMap<String, usize>;

#[derive(Debug, Default)]
pub(super) struct Shelf {
    accounts: HashMap<Counter, Account>,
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

impl Shelf {
    pub(super) fn tally(&self, counter: &Counter) -> Option<&Tally> {
        self.accounts.get(counter).map(|account| &account.tally)
    }

    pub(super) fn live(&self, time_ms: u64) -> impl Iterator<Item = (Counter, Tally, Option<u64>)> {
        let live = self.accounts.iter().filter(move |(_, it)| it.tally.expiry_ms() > time_ms);
        live.map(|(counter, account)| (counter.clone(), account.tally.clone(), account.max))
    }

    /// Keeps a charged tally. A new account is `owner`'s, and must have been counted as opened.
    pub(super) fn store(&mut self, entry: &Entry, tally: Tally, owner: &str) {
        self.soonest_ms = self.soonest_ms.min(tally.expiry_ms());
        if let Some(account) = self.accounts.get_mut(&entry.counter) {
            (account.tally, account.max) = (tally, entry.max.or(account.max));
        } else {
            let account = Account { tally, owner: owner.into(), max: entry.max };
            self.accounts.insert(entry.counter.clone(), account);
        }
    }

    /// Keeps a refunded tally, if its account is still there.
    pub(super) fn restore(&mut self, counter: &Counter, tally: Tally) {
        if let Some(account) = self.accounts.get_mut(counter) {
            self.soonest_ms = self.soonest_ms.min(tally.expiry_ms());
            account.tally = tally;
        }
    }

    pub(super) fn remove(&mut self, counter: &Counter, opened: &Mutex<Opened>) -> bool {
        self.accounts.remove(counter).inspect(|account| account.close(opened)).is_some()
    }

    pub(super) fn is_due(&self) -> bool {
        self.accounts.len() >= self.sweep_at
    }

    /// Closes the accounts that have expired.
    pub(super) fn sweep(&mut self, time_ms: u64, opened: &Mutex<Opened>) {
        if time_ms >= self.soonest_ms {
            let expired = self.accounts.extract_if(|_, it| it.tally.expiry_ms() <= time_ms);
            expired.for_each(|(_, account)| account.close(opened));
            let expiries = self.accounts.values().map(|account| account.tally.expiry_ms());
            self.soonest_ms = expiries.min().unwrap_or(u64::MAX);
        }
        self.sweep_at = (self.accounts.len() * 2).max(256);
    }
}

impl Account {
    fn close(&self, opened: &Mutex<Opened>) {
        let mut opened = opened.lock();
        match opened.get_mut(&self.owner) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(opened.remove(&self.owner)),
        }
    }
}
