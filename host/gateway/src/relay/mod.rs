//! One conversation between a client and a server, whatever carries it.
//!
//! [`Relay::inbound`] takes each of the client's messages and [`Relay::outbound`] each of the
//! server's. Transports only frame what those give them.

mod aliases;
mod call;
mod deferred;
mod definitions;
mod hold;
mod ids;
mod inbound;
mod link;
mod lists;
mod notify;
mod outbound;
mod reply;
mod table;
mod tasks;

use std::sync::Arc;

use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use witgate_runtime::Caller;

pub(crate) use deferred::{Deferrals, Reach};
pub(crate) use definitions::{Definitions, list_tools};
pub(crate) use hold::{Hold, pending_reply};
pub(crate) use ids::as_answer;
pub(crate) use inbound::is_about_a_task;
pub(crate) use notify::{PERSON_WAIT, may_ask_a_person};
pub(crate) use outbound::{Outbound, Question};

use crate::gate::Gate;
use crate::wire::{Malformed, Message};
use table::Table;

/// Who is at the two ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// One stdio client, over a link.
    Stdio,
    /// One HTTP session, over a link.
    Session,
    /// Any number of stateless HTTP clients of one grant, over one link.
    Pooled,
    /// An HTTP client and an HTTP server, in the server's session if there is one.
    Proxied(Option<HeaderValue>),
}

pub(crate) struct Relay {
    pub(crate) gate: Arc<Gate>,
    shape: Shape,
    /// Whose conversation this is.
    owner: Caller,
    definitions: Arc<Definitions>,
    table: Mutex<Table>,
    pub(crate) closed: CancellationToken,
}

/// A stream to the client.
pub(crate) type Sink = mpsc::Sender<Message>;

/// Where a client's message came from.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub(crate) caller: &'a Caller,
    /// Where a link's answer to it goes.
    pub(crate) sink: Option<&'a Sink>,
    /// Its HTTP headers.
    pub(crate) headers: Option<&'a HeaderMap>,
}

/// What becomes of a client's message.
pub(crate) enum Inbound {
    Forward(Outbound),
    /// It is a call that waits for a person.
    Held(Box<Hold>),
    /// The gateway answers it, and the server hears nothing.
    Answer(String),
    /// It is not acceptable. This has been recorded.
    Refused(Malformed),
    /// It needs neither forwarding nor an answer.
    Nothing,
}

/// A message that the client may have, and the stream that it belongs on.
pub(crate) struct Delivery {
    pub(crate) message: Message,
    sink: Option<Sink>,
}

impl Relay {
    pub(crate) fn new(gate: Arc<Gate>, shape: Shape, owner: Caller) -> Self {
        let definitions =
            if shape == Shape::Proxied(None) { gate.definitions.clone() } else { Arc::default() };
        Self {
            gate,
            shape,
            owner,
            definitions,
            table: Mutex::default(),
            closed: CancellationToken::new(),
        }
    }

    fn is_proxied(&self) -> bool {
        matches!(self.shape, Shape::Proxied(_))
    }
}
