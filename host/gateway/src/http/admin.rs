//! The admin address: health, readiness and metrics.

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;

use super::respond::{self, Response};
use crate::gate::aside;
use crate::gateway::Gateway;
use crate::telemetry::Metrics;

pub(super) async fn handle(
    gateway: &Gateway,
    request: &Request<Incoming>,
    loopback: bool,
) -> Response {
    let text = |status, text: &str| {
        respond::whole(status, "text/plain; charset=utf-8", format!("{text}\n"))
    };
    // Probes and scrapers reach any other address under names that nobody configured.
    if let Some(objection) =
        gateway.deployment().access.objection(request.headers(), true).filter(|_| loopback)
    {
        return text(StatusCode::FORBIDDEN, objection);
    }
    match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/healthz") => text(StatusCode::OK, "ok"),
        (&Method::GET | &Method::HEAD, "/readyz") => ready(gateway).await,
        (&Method::GET | &Method::HEAD, "/metrics") => {
            respond::whole(StatusCode::OK, Metrics::CONTENT_TYPE, gateway.shared.metrics.render())
        }
        _ => text(
            StatusCode::NOT_FOUND,
            "not found; this address has /healthz, /readyz and /metrics",
        ),
    }
}

/// A ledger that is down leaves the gateway ready: every replica shares it, and unmetered calls still pass.
async fn ready(gateway: &Gateway) -> Response {
    let store = gateway.shared.store.clone();
    let ledger =
        if aside(false, move || store.ping().is_ok()).await == Some(true) { "up" } else { "down" };
    let ready = !gateway.draining.is_cancelled();
    let status = if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    respond::json(status, format!("{{\"ready\":{ready},\"ledger\":\"{ledger}\"}}\n"))
}
