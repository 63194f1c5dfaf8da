//! An allowed call.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use witgate_gateway::adapter::{self, Core};

use crate::encode::encode;
use crate::error;
use crate::fork::Local;
use crate::work::{Answer, run};

#[pyclass(frozen, module = "witgate._native")]
pub struct Allowed {
    /// The call is taken out when it is refunded.
    held: Local<(Mutex<Option<adapter::Allowed>>, Arc<Core>)>,
    #[pyo3(get)]
    arguments: String,
    #[pyo3(get)]
    rewritten: bool,
    #[pyo3(get)]
    reviews: bool,
}

impl Allowed {
    pub fn new(core: Arc<Core>, allowed: adapter::Allowed) -> Self {
        Self {
            arguments: allowed.call().args().into(),
            rewritten: allowed.call().original_args().is_some(),
            reviews: allowed.wants_reply(),
            held: Local::new((Mutex::new(Some(allowed)), core)),
        }
    }
}

#[pymethods]
impl Allowed {
    fn review(&self, reply: &Bound<'_, PyAny>, here: bool) -> PyResult<Py<PyAny>> {
        let (py, (allowed, core)) = (reply.py(), self.held.get()?);
        let reply = encode(reply, core.limits())?;
        let review = py.detach(|| {
            let allowed = allowed.lock().unwrap_or_else(PoisonError::into_inner);
            let allowed = allowed.as_ref()?;
            Some(reply.map(|reply| allowed.review(reply)).map_err(|why| allowed.withhold(&why)))
        });
        match review.ok_or_else(|| error("the call was refunded, so it can have no reply"))? {
            Ok(review) => run(py, core, here, async move { Answer::Reply(review.await) }),
            Err(withheld) => Answer::Reply(withheld).into_python(py, core),
        }
    }

    fn refund(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let (allowed, core) = self.held.get()?;
        let allowed = py.detach(|| allowed.lock().unwrap_or_else(PoisonError::into_inner).take());
        run(py, core, true, async move {
            if let Some(allowed) = allowed {
                allowed.refund().await;
            }
            Answer::Reply(None)
        })
    }
}
