//! Takes the calls that wait for the ledger there together, in one transaction or round trip.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use witgate_runtime::{Judged, Outcome};

use super::{IN_PLACE, Shared, aside};
use crate::record::Mark;
use crate::workers::PerWorker;

/// The most calls in one trip.
const BATCH: usize = 512;

/// A settled call on its way back from another thread. If its client left meanwhile, it is refunded.
pub(super) struct Unclaimed(pub(super) Option<(Outcome, Mark)>, pub(super) Arc<Shared>);

impl Drop for Unclaimed {
    fn drop(&mut self) {
        let Some((Outcome::Allowed(cleared), mark)) = self.0.take() else { return };
        let shared = self.1.clone();
        let refund = move || drop(shared.recorder.refund(mark, cleared, &*shared.store));
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn_blocking(refund)),
            Err(_) => refund(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Batches(PerWorker<Arc<Mutex<Queue>>>);

#[derive(Default)]
struct Queue {
    waiting: Vec<(Judged, oneshot::Sender<Unclaimed>)>,
    has_courier: bool,
}

/// Makes trips until the queue is empty. If it is dropped sooner, the calls that wait fail.
struct Courier(Option<Arc<Mutex<Queue>>>);

impl Drop for Courier {
    fn drop(&mut self) {
        drop(self.0.take().map(|queue| std::mem::take(&mut *queue.lock())));
    }
}

impl Courier {
    fn next_batch(&mut self) -> Option<(Vec<Judged>, Vec<oneshot::Sender<Unclaimed>>)> {
        let mut queue = self.0.as_ref()?.lock();
        queue.waiting.retain(|(_, waiter)| !waiter.is_closed());
        let size = queue.waiting.len().min(BATCH);
        if size > 0 {
            return Some(queue.waiting.drain(..size).unzip());
        }
        queue.has_courier = false;
        drop(queue);
        self.0 = None;
        None
    }

    async fn run(mut self, shared: Arc<Shared>) {
        while let Some((calls, waiters)) = self.next_batch() {
            let shared = shared.clone();
            let settled = aside(false, move || {
                let outcomes = Judged::settle_all(calls, &*shared.store).into_iter();
                Vec::from_iter(
                    outcomes.map(|it| Unclaimed(Some((it, Mark::default())), shared.clone())),
                )
            });
            for (waiter, outcome) in waiters.into_iter().zip(settled.await.unwrap_or_default()) {
                let _ = waiter.send(outcome);
            }
        }
    }
}

impl Shared {
    /// Settles a call, without holding up the event loop. `None` if that did not finish.
    pub(super) async fn settle(self: &Arc<Self>, judged: Judged) -> Option<(Outcome, Mark)> {
        if !judged.is_metered() || !self.store.blocks() || IN_PLACE.get() {
            return Some(self.recorder.settle(judged, &*self.store));
        }
        let shared = self.clone();
        // A recording notes each step by itself.
        if self.recorder.is_on() {
            let settle =
                move || Unclaimed(Some(shared.recorder.settle(judged, &*shared.store)), shared);
            return aside(false, settle).await?.0.take();
        }
        let (queue, (waiter, outcome)) = (self.batches.0.here(), oneshot::channel());
        let had_courier = {
            let mut queue = queue.lock();
            queue.waiting.push((judged, waiter));
            std::mem::replace(&mut queue.has_courier, true)
        };
        if !had_courier {
            // It starts behind the tasks that are ready, whose calls then join the first trip.
            tokio::spawn(Courier(Some(queue.clone())).run(shared));
        }
        outcome.await.ok()?.0.take()
    }
}
