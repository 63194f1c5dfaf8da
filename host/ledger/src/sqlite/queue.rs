//! Group commit: while one thread writes, steps queue up, and the next thread writes them all.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};
use witgate_runtime::ledger::{Applied, LedgerError, Step};

use crate::StoreError;

pub(super) type Outcome = Result<Applied, LedgerError>;

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    committed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Vec<Arc<Queued>>,
    committing: bool,
}

pub(super) struct Queued {
    pub(super) steps: Vec<Step>,
    pub(super) outcomes: OnceLock<Vec<Outcome>>,
}

impl State {
    /// False once a committer has taken the steps, and alone knows whether they were charged.
    fn withdraw(&mut self, mine: &Arc<Queued>) -> bool {
        let place = self.waiting.iter().position(|queued| Arc::ptr_eq(queued, mine));
        place.map(|place| self.waiting.remove(place)).is_some()
    }
}

impl Queue {
    /// Queues steps and waits for their outcomes, or gives `None` if their turn did not come in time.
    ///
    /// `commit` runs if no other thread is committing. It must give an outcome to every step that
    /// it [takes](Self::take), and may fail only before taking any.
    pub(super) fn submit(
        &self,
        steps: &[&Step],
        deadline: Instant,
        commit: impl Fn() -> Result<(), StoreError>,
    ) -> Option<Vec<Outcome>> {
        let steps = steps.iter().copied().cloned().collect();
        let mine = Arc::new(Queued { steps, outcomes: OnceLock::new() });
        let mut state = self.state.lock();
        state.waiting.push(mine.clone());
        while mine.outcomes.get().is_none() {
            if !state.committing {
                state.committing = true;
                let result = MutexGuard::unlocked(&mut state, &commit);
                state.committing = false;
                self.committed.notify_all();
                if let Err(error) = result {
                    state.withdraw(&mine);
                    return Some(vec![Err(error.into()); mine.steps.len()]);
                }
            } else if self.committed.wait_until(&mut state, deadline).timed_out() {
                if state.withdraw(&mine) {
                    return None;
                }
                break;
            }
        }
        drop(state);
        Some(mine.outcomes.wait().clone())
    }

    pub(super) fn take(&self) -> Vec<Arc<Queued>> {
        std::mem::take(&mut self.state.lock().waiting)
    }
}
