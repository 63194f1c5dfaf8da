//! The thread behind deadlines. It ticks only while a guest could still be running.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::{Engine, EngineWeak, Store};

const TICK: Duration = Duration::from_millis(25);

pub(super) struct Clock {
    /// The time limit, in epochs.
    ticks: u64,
    signals: Arc<Signals>,
    thread: Thread,
}

#[derive(Default)]
struct Signals {
    /// Whether a deadline was armed since the thread last looked.
    armed: AtomicBool,
    stopped: AtomicBool,
}

impl Clock {
    pub(super) fn start(engine: &Engine, time_limit: Duration) -> io::Result<Self> {
        // One more, because the first tick may be about to come.
        let ticks =
            time_limit.as_millis().div_ceil(TICK.as_millis()).min(u32::MAX.into()) as u64 + 1;
        let signals = Arc::<Signals>::default();
        let (engine, theirs) = (engine.weak(), signals.clone());
        let builder = thread::Builder::new().name("witgate-clock".into());
        let thread = builder.spawn(move || tick(&engine, &theirs, ticks))?.thread().clone();
        Ok(Self { ticks, signals, thread })
    }

    /// Gives the store's guest the time limit, from now.
    pub(super) fn arm<T>(&self, store: &mut Store<T>) {
        // In this order, a whole limit's ticks follow the deadline, whenever the thread looks.
        store.set_epoch_deadline(self.ticks);
        // Read first, so that busy cores share the flag and do not take turns to write it.
        if !self.signals.armed.load(SeqCst) {
            self.signals.armed.store(true, SeqCst);
            self.thread.unpark();
        }
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        self.signals.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}

fn tick(engine: &EngineWeak, signals: &Signals, ticks: u64) {
    let mut owed = 0;
    while !signals.stopped.load(SeqCst) {
        if signals.armed.swap(false, SeqCst) {
            owed = ticks;
        }
        if owed == 0 {
            thread::park();
        } else {
            thread::sleep(TICK);
            engine.upgrade().inspect(Engine::increment_epoch);
            owed -= 1;
        }
    }
}
