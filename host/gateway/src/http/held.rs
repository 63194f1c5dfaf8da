//! The response to a call that waits for a person.

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future};
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use tokio::sync::mpsc;

use super::front::Visit;
use super::respond::{self, Response};
use crate::relay::{Hold, Inbound, Origin, Sink};
use crate::wire::answer::{self, INTERNAL_ERROR, INVALID_REQUEST};
use crate::wire::sse;

/// Streams the progress of `rest`, and then whatever it responds. Closing the stream drops it.
pub(super) async fn respond<F>(visit: &Visit, rest: impl FnOnce(Visit, Sink) -> F) -> Response
where
    F: Future<Output = Response> + Send + 'static,
{
    let (progress, notices) = mpsc::channel(4);
    let rest = Box::pin(rest(visit.clone(), progress));
    if !visit.takes_streams() {
        return rest.await;
    }
    let parts = stream::unfold(Some((rest, notices)), |state| async move {
        let (mut rest, mut notices) = state?;
        tokio::select! {
            biased;
            response = &mut rest => Some((events_of(response), None)),
            Some(notice) = notices.recv() => {
                Some((stream::iter([sse::encode(notice.text())]).boxed(), Some((rest, notices))))
            }
        }
    });
    respond::events(stream::iter([sse::KEEP_ALIVE]).chain(parts.flatten()), visit.cut(false))
}

/// Waits until the call is held no longer. `ready` makes sure that the server can be reached.
pub(super) async fn outlast<F: Future<Output = Result<(), String>>>(
    visit: &Visit,
    mut hold: Box<Hold>,
    (origin, progress): (Origin<'_>, Sink),
    ready: impl Fn() -> F,
) -> Inbound {
    loop {
        if let Some(ended) = hold.wait(&progress, &visit.gateway.draining).await {
            return ended;
        }
        // A revocation takes a moment to cut a stream, and no approval may slip in meanwhile.
        if !visit.is_still_admitted().await {
            let why = "the token is no longer accepted; the call was not sent";
            return Inbound::Answer(answer::error(Some(hold.id()), INVALID_REQUEST, why));
        }
        if let Err(why) = ready().await {
            // The approval is unspent, and must stay good for the client's next try.
            let _ = hold.pending();
            return Inbound::Answer(answer::error(Some(hold.id()), INTERNAL_ERROR, &why));
        }
        match hold.retry(origin).await {
            Inbound::Held(again) => hold = again,
            ended => return ended,
        }
    }
}

/// A response's body as events. One that is not a stream comes in a single piece.
fn events_of(response: Response) -> BoxStream<'static, Bytes> {
    let is_stream =
        response.headers().get(CONTENT_TYPE).is_some_and(|it| it == "text/event-stream");
    let pieces =
        response.into_body().into_data_stream().filter_map(|piece| future::ready(piece.ok()));
    let encode = move |piece: Bytes| match is_stream {
        true => piece,
        false => sse::encode(&String::from_utf8_lossy(&piece)),
    };
    pieces.map(encode).boxed()
}
