//! A forked process has none of its parent's threads, and must not touch its parent's ledger.

use std::process;

use pyo3::PyResult;

/// A value that only the process that made it can use, or drop.
pub struct Local<T> {
    value: Option<T>,
    process: u32,
}

impl<T> Local<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: process::id() }
    }

    pub fn get(&self) -> PyResult<&T> {
        self.value.as_ref().filter(|_| self.process == process::id()).ok_or_else(|| {
            crate::error("this gate was made before a fork; make one in each process, after it")
        })
    }
}

impl<T> Drop for Local<T> {
    fn drop(&mut self) {
        if self.process != process::id() {
            std::mem::forget(self.value.take());
        }
    }
}
