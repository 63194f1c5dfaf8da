//! Runs the core's futures for Python, with the GIL released.

use std::io::{PipeReader, PipeWriter, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use witgate_gateway::adapter::{self, Core};

use crate::allowed::Allowed;
use crate::error;
use crate::fork::Local;

pub enum Answer {
    Allowed(adapter::Allowed),
    /// A `{"result": ...}` or `{"error": ...}`.
    Reply(Option<String>),
    Shown(Vec<bool>),
}

impl Answer {
    pub fn into_python(self, py: Python<'_>, core: &Arc<Core>) -> PyResult<Py<PyAny>> {
        match self {
            Self::Allowed(allowed) => Allowed::new(core.clone(), allowed).into_py_any(py),
            Self::Reply(reply) => reply.into_py_any(py),
            Self::Shown(shown) => shown.into_py_any(py),
        }
    }

    /// Nobody is waiting any more, so an allowed call will never run.
    async fn abandon(self) {
        if let Self::Allowed(allowed) = self {
            allowed.refund().await;
        }
    }
}

/// The answer if this thread can give it, and else a [`Pending`]. `here` lets this thread block.
pub fn run(
    py: Python<'_>,
    core: &Arc<Core>,
    here: bool,
    work: impl Future<Output = Answer> + Send + 'static,
) -> PyResult<Py<PyAny>> {
    let runtime = runtime(core)?;
    let begun = py.detach(|| {
        let _entered = runtime.enter();
        let mut work = Box::pin(work);
        let mut poll = || work.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        match if here { adapter::in_place(poll) } else { poll() } {
            Poll::Ready(answer) => Ok(answer),
            Poll::Pending => Err(Pending::spawn(core, runtime, work)),
        }
    });
    match begun {
        Ok(answer) => answer.into_python(py, core),
        Err(pending) => pending?.into_py_any(py),
    }
}

fn runtime(core: &Core) -> PyResult<&Handle> {
    core.runtime().ok_or_else(|| error("the gate has no threads"))
}

/// Work that goes on in the background.
#[pyclass(frozen, module = "witgate._native")]
pub struct Pending(Local<Waiting>);

struct Waiting {
    core: Arc<Core>,
    pipe: Arc<(PipeReader, PipeWriter)>,
    answer: Mutex<oneshot::Receiver<Answer>>,
}

/// Makes the pipe readable however the work ends.
struct Bell(Arc<(PipeReader, PipeWriter)>);

impl Drop for Bell {
    fn drop(&mut self) {
        let _ = (&self.0.1).write_all(&[0]);
    }
}

impl Pending {
    fn spawn(
        core: &Arc<Core>,
        runtime: &Handle,
        work: impl Future<Output = Answer> + Send + 'static,
    ) -> std::io::Result<Self> {
        let (pipe, (mut tell, answer)) = (Arc::new(std::io::pipe()?), oneshot::channel());
        let bell = Bell(pipe.clone());
        runtime.spawn(async move {
            let _bell = bell;
            let answer = tokio::select! {
                answer = work => answer,
                () = tell.closed() => return,
            };
            if let Err(answer) = tell.send(answer) {
                answer.abandon().await;
            }
        });
        Ok(Self(Local::new(Waiting { core: core.clone(), pipe, answer: Mutex::new(answer) })))
    }
}

impl Waiting {
    fn end(&self) -> Option<Answer> {
        let mut answer = self.answer.lock().unwrap_or_else(PoisonError::into_inner);
        answer.close();
        answer.try_recv().ok()
    }
}

#[pymethods]
impl Pending {
    fn fileno(&self) -> PyResult<RawFd> {
        Ok(self.0.get()?.pipe.0.as_raw_fd())
    }

    fn take(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let waiting = self.0.get()?;
        let answer = waiting.end().ok_or_else(|| error("the gate gave no answer"))?;
        answer.into_python(py, &waiting.core)
    }

    fn cancel(&self) -> PyResult<()> {
        let waiting = self.0.get()?;
        if let Some(answer) = waiting.end() {
            runtime(&waiting.core)?.spawn(answer.abandon());
        }
        Ok(())
    }
}
