//! A response that may have to be finished although its client has gone.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

use super::respond::Response;

/// Awaits a response. If it `outlives` its client, dropping this future does not stop it.
pub(super) fn outlive(
    outlives: bool,
    served: impl Future<Output = Response> + Send + 'static,
) -> impl Future<Output = Response> {
    Errand { work: Box::pin(served), outlives }
}

struct Errand {
    work: BoxFuture<'static, Response>,
    outlives: bool,
}

impl Future for Errand {
    type Output = Response;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Response> {
        // Cleared meanwhile, so that work which panics is not taken up again.
        let outlives = std::mem::take(&mut self.outlives);
        let polled = self.work.as_mut().poll(context);
        self.outlives = outlives && polled.is_pending();
        polled
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        if self.outlives
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(std::mem::replace(&mut self.work, Box::pin(std::future::pending())));
        }
    }
}
