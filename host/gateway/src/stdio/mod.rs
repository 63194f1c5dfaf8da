//! The gateway as a stdio server.

mod ends;

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use witgate_json::one_line;
use witgate_runtime::Caller;

pub(crate) use ends::restore;

use crate::config::seconds;
use crate::gate::Gate;
use crate::in_order::InOrder;
use crate::relay::{Inbound, Origin, Relay, Shape, Sink};
use crate::wire::{Bounded, Lines, Message, Sender, answer};

/// How long answers are waited for after the client's last message. Clients kill what lingers.
const LAST_ANSWERS: Duration = Duration::from_secs(5);
/// How long the client's next message waits while `requests` are unanswered.
const ROOM_WAIT: Duration = Duration::from_secs(1);

/// The calls that wait for a person. They run beside the rest, in any number.
#[derive(Clone, Default)]
struct Held {
    calls: TaskTracker,
    /// Tells them to answer now.
    stop: CancellationToken,
}

struct Client {
    relay: Arc<Relay>,
    caller: Caller,
    sink: Sink,
    held: Held,
}

/// Serves one client until it or the server ends, and gives the exit code.
pub(crate) async fn serve(gate: Arc<Gate>, stop: CancellationToken) -> anyhow::Result<u8> {
    let session = format!("{:.16}", crate::random::token());
    let caller = Caller::new(&gate.name, Caller::LOCAL).with_session(session);
    let link = gate.upstream.load().connect().map_err(|failure| anyhow!(failure.why))?;
    let relay = Arc::new(Relay::new(gate.clone(), Shape::Stdio, caller.clone()));
    let (sink, messages) = mpsc::channel(64);
    relay.stand(sink.clone());

    let (done, gone) = (CancellationToken::new(), stop.child_token());
    let (input, output) = ends::open();
    let writer = tokio::spawn(write(output, messages, done.clone(), gone.clone()));
    let name = gate.name.clone();
    let mut pump =
        tokio::spawn(relay.attach(link, move |why| tracing::error!("server {name}: {why}")));
    let (mut jobs, held) = (InOrder::default(), Held::default());
    let client = Arc::new(Client { relay: relay.clone(), caller, sink, held: held.clone() });
    let mut lines = Lines::new(input, gate.shared.limits);
    let reading = gone.run_until_cancelled(async {
        let mut is_stuck = false;
        while let Some(line) = lines.next().await {
            is_stuck = relay.is_full() && (is_stuck || stays_full(&relay).await);
            jobs.run(take(client.clone(), line)).await;
        }
        jobs.finish().await;
    });
    let server_ended = tokio::select! {
        _ = reading => None,
        ended = &mut pump => Some(ended?),
    };
    held.stop.cancel();
    held.calls.close();
    let _ = timeout(LAST_ANSWERS, held.calls.wait()).await;

    let code = if let Some(code) = server_ended {
        let _ = timeout(LAST_ANSWERS, jobs.finish()).await;
        code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
    } else {
        let answered = async {
            while relay.is_busy(false) && !writer.is_finished() {
                sleep(Duration::from_millis(5)).await;
            }
        };
        let _ =
            timeout(LAST_ANSWERS.min(seconds(gate.shared.limits.drain_seconds)), answered).await;
        relay.close();
        // Bounded, since a client that reads nothing would hold the last answers for ever.
        let _ = timeout(LAST_ANSWERS * 2, pump).await;
        0
    };
    done.cancel();
    let _ = timeout(LAST_ANSWERS, writer).await;
    Ok(code)
}

/// Slows a burst of requests to the server's pace. Only a server that answers none gets them refused.
async fn stays_full(relay: &Relay) -> bool {
    let room = async {
        while relay.is_full() {
            sleep(Duration::from_millis(1)).await;
        }
    };
    timeout(ROOM_WAIT, room).await.is_err()
}

async fn take(client: Arc<Client>, line: Bounded) {
    let Client { relay, caller, sink, held } = &*client;
    let inbound = match line.parse(Sender::Client, &relay.gate.shared.limits) {
        Ok(message) => {
            relay.inbound(message, Origin { caller, sink: Some(sink), headers: None }).await
        }
        Err(malformed) => {
            relay.gate.report_refused(caller.grant(), &malformed);
            Inbound::Refused(malformed)
        }
    };
    if matches!(inbound, Inbound::Held(_)) {
        let client = client.clone();
        held.calls.spawn(async move { conclude(&client, inbound).await });
    } else {
        conclude(&client, inbound).await;
    }
}

async fn conclude(client: &Client, mut inbound: Inbound) {
    let Client { relay, caller, sink, held: Held { stop, .. } } = client;
    while let Inbound::Held(mut hold) = inbound {
        inbound = match hold.wait(sink, stop).await {
            Some(ended) => ended,
            None => Box::pin(hold.retry(Origin { caller, sink: Some(sink), headers: None })).await,
        };
    }
    let answer = match inbound {
        Inbound::Forward(outbound) => return relay.send(outbound).await,
        Inbound::Answer(answer) => answer,
        Inbound::Refused(malformed) => answer::refused(&malformed),
        Inbound::Nothing | Inbound::Held(_) => return,
    };
    let _ = sink.send(Message::trusted(answer)).await;
}

/// Writes messages until `done` and none is left, or until the client is `gone`.
async fn write(
    mut stdout: ends::Output,
    mut messages: mpsc::Receiver<Message>,
    done: CancellationToken,
    gone: CancellationToken,
) {
    let mut batch = Vec::new();
    loop {
        tokio::select! {
            biased;
            1.. = messages.recv_many(&mut batch, 64) => {}
            () = done.cancelled() => return,
        }
        let mut bytes = Vec::new();
        for message in batch.drain(..) {
            bytes.extend(one_line(message.text().trim_ascii()).as_bytes());
            bytes.push(b'\n');
        }
        if stdout.write_all(&bytes).await.and(stdout.flush().await).is_err() {
            return gone.cancel();
        }
    }
}
