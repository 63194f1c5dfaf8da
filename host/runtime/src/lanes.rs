//! Lets threads share a value without writing to the same memory, which would make cores take turns.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

pub(crate) const LANES: usize = 16;

/// This thread's lane, below [`LANES`].
pub(crate) fn lane() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static LANE: usize = NEXT.fetch_add(1, Ordering::Relaxed) % LANES);
    LANE.with(|lane| *lane)
}

/// A value with cache lines of its own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Apart<T>(pub(crate) T);

/// An `Arc` that can keep a reference count for each lane.
pub(crate) struct Spread<T>(Arc<Apart<Handle<T>>>);

struct Handle<T> {
    value: Arc<T>,
    /// Empty in a lane's own handle.
    lanes: Box<[OnceLock<Spread<T>>]>,
}

impl<T> Spread<T> {
    pub(crate) fn new(value: T) -> Self {
        Self::handle(Arc::new(value), LANES)
    }

    fn handle(value: Arc<T>, lanes: usize) -> Self {
        Self(Arc::new(Apart(Handle {
            value,
            lanes: (0..lanes).map(|_| OnceLock::new()).collect(),
        })))
    }

    /// A clone that is counted in this thread's lane, for the length of a call.
    pub(crate) fn near(&self) -> Self {
        let Handle { value, lanes } = &self.0.0;
        let own = lanes.get(lane()).map(|own| own.get_or_init(|| Self::handle(value.clone(), 0)));
        own.unwrap_or(self).clone()
    }
}

impl<T> Clone for Spread<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Default> Default for Spread<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: std::fmt::Debug> std::fmt::Debug for Spread<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        T::fmt(self, f)
    }
}

impl<T> Deref for Spread<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.0.value
    }
}
