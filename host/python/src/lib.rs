//! The native half of the Python package `witgate`. `witgate/_native.pyi` describes it.
//!
//! No thread of witgate's ever takes the GIL. Python collects their answers and log lines.

mod allowed;
mod encode;
mod fork;
mod gate;
mod log;
mod start;
mod work;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(witgate, Error, PyException, "A gate cannot start, or cannot be used.");

fn error(why: impl std::fmt::Display) -> PyErr {
    Error::new_err(format!("{why:#}"))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Error, allowed::Allowed, gate::Gate, log::take_log, work::Pending};
}
