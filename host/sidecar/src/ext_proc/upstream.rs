//! The server's body on its way from Envoy to the review.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::modes::Mode;
use super::proto::Part;
use super::stream::{End, Inbox, Stop, out_of_turn};

/// The server's body, as Envoy sends it. `None` is its end.
pub(super) struct Upstream {
    chunks: mpsc::Receiver<Option<Bytes>>,
    ended: bool,
}

impl Body for Upstream {
    type Data = Bytes;
    type Error = std::io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        if self.ended {
            return Poll::Ready(None);
        }
        self.chunks.poll_recv(context).map(|chunk| {
            self.ended = !matches!(chunk, Some(Some(_)));
            let chunk = chunk.ok_or_else(|| std::io::Error::other("Envoy cut the response off"));
            chunk.map(|chunk| chunk.map(Frame::data)).transpose()
        })
    }
}

/// How much of the server's body Envoy has sent.
pub(super) struct Progress {
    /// Until then, Envoy takes a piece of body from the sidecar for an error.
    pub(super) begun: CancellationToken,
    pub(super) ended: oneshot::Receiver<End>,
}

pub(super) struct Feed {
    chunks: mpsc::Sender<Option<Bytes>>,
    begun: CancellationToken,
    ended: oneshot::Sender<End>,
}

pub(super) fn open(empty: bool) -> (Feed, Upstream, Progress) {
    let ((sender, chunks), (end, ended)) = (mpsc::channel(4), oneshot::channel());
    let begun = CancellationToken::new();
    let feed = Feed { chunks: sender, begun: begun.clone(), ended: end };
    (feed, Upstream { chunks, ended: empty }, Progress { begun, ended })
}

impl Feed {
    /// Passes on the body, and then watches for Envoy to leave.
    pub(super) async fn run(self, mode: Mode, inbox: &mut Inbox) -> Result<Infallible, Stop> {
        let (last, end) = loop {
            let piece = match inbox.part().await? {
                Part::ResponseBody(piece) => piece,
                Part::ResponseTrailers(trailers) => break (Bytes::new(), End::Trailers(trailers)),
                part => return Err(out_of_turn(&part)),
            };
            self.begun.cancel();
            if piece.end_of_stream || mode == Mode::Buffered {
                break (piece.body, End::Body);
            }
            // The review may want no more, but the end must still be seen.
            let _ = self.chunks.send(Some(piece.body)).await;
        };
        let _ = self.ended.send(end);
        let _ = self.chunks.send(Some(last)).await;
        let _ = self.chunks.send(None).await;
        Err(out_of_turn(&inbox.part().await?))
    }
}
