//! The admin address: health, readiness, metrics and the console.

use std::sync::Arc;

use http::header::ORIGIN;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;

use super::respond::{self, Response};
use crate::gate::aside;
use crate::gateway::Gateway;
use crate::telemetry::Metrics;

pub(super) async fn handle(
    gateway: &Arc<Gateway>,
    request: Request<Incoming>,
    loopback: bool,
) -> Response {
    let text = |status, text: &str| {
        respond::whole(status, "text/plain; charset=utf-8", format!("{text}\n"))
    };
    let open = matches!(request.uri().path(), "/healthz" | "/readyz" | "/metrics");
    let mut headers = request.headers().clone();
    if !open {
        // `allowed_origins` is for agents. The console takes its own origin and no other.
        headers.remove(ORIGIN);
    }
    // Probes and scrapers reach any other address under names that nobody configured.
    if let Some(objection) =
        gateway.deployment().access.objection(&headers, true).filter(|_| loopback)
    {
        return text(StatusCode::FORBIDDEN, objection);
    }
    match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/healthz") => text(StatusCode::OK, "ok"),
        (&Method::GET | &Method::HEAD, "/readyz") => ready(gateway).await,
        (&Method::GET | &Method::HEAD, "/metrics") => {
            respond::whole(StatusCode::OK, Metrics::CONTENT_TYPE, gateway.shared.metrics.render())
        }
        _ => crate::console::handle(gateway, request).await,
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
