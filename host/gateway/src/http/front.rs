//! What every agent's request goes through: host and origin, token, route, and a strict read of the body.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{ALLOW, AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};

use hyper::body::Incoming;
use witgate_auth::{Authenticator, Identity, Rejection, bearer_token};
use witgate_runtime::{Caller, digest};

use super::errand::outlive;
use super::respond::{self, Response};
use super::{body, bridged, cors, proxied};

use crate::gate::Gate;
use crate::gateway::Gateway;
use crate::reload::Deployment;

use crate::wire::{Message, mirror};

/// After a body that took longer than this, the token is checked again.
const SLOW_BODY: Duration = Duration::from_millis(1);
const METADATA: &str = "/.well-known/oauth-protected-resource";

/// An authenticated request to one server.
#[derive(Clone)]
pub(crate) struct Visit {
    pub(super) gateway: Arc<Gateway>,
    pub(super) gate: Arc<Gate>,
    /// The caller, so far without a session.
    pub(super) caller: Caller,
    pub(super) headers: HeaderMap,
    /// See [`Next::in_step`](crate::upstream::Next::in_step).
    pub(super) in_step: bool,
    token: Option<(Arc<Authenticator>, Identity)>,
}

/// What a request asks for.
pub(super) enum Ask {
    Post(Message),
    Get,
    Delete,
}

impl Ask {
    /// In the handshake era a dropped connection does not cancel, so a call goes on without it.
    pub(super) fn outlives(&self, visit: &Visit) -> bool {
        matches!(self, Self::Post(call) if call.method() == Some("tools/call") && call.version().is_none())
            && visit.takes_streams()
    }
}

impl Visit {
    /// A visit by a caller for whom an adapter's program vouches.
    pub(crate) fn vouched(gateway: Arc<Gateway>, gate: Arc<Gate>, caller: Caller) -> Self {
        Self { gateway, gate, caller, headers: HeaderMap::new(), in_step: false, token: None }
    }

    /// The session id that the client sent.
    pub(super) fn session_id(&self) -> Option<&str> {
        self.headers.get(mirror::SESSION).map(|id| id.to_str().unwrap_or_default())
    }

    /// The caller in a session. Policies and logs get a name for it, not the id that opens it.
    pub(super) fn caller_in(&self, session: &[u8]) -> Caller {
        self.caller.clone().with_session(digest(session).get(7..31).unwrap_or_default())
    }

    /// Whether the client can be given an event stream before the server has answered.
    pub(super) fn takes_streams(&self) -> bool {
        let values = self.headers.get_all(http::header::ACCEPT).iter();
        let mut values =
            values.filter_map(|value| value.to_str().ok()).filter(|it| !it.is_empty()).peekable();
        let takes = |value: &str| value.contains("text/event-stream") || value.contains("*/*");
        !self.in_step && (values.peek().is_none() || values.any(takes))
    }

    /// Whether the same request would be let in now.
    pub(super) async fn is_still_admitted(&self) -> bool {
        authenticate(&self.gateway.deployment(), &self.headers, &self.gate.name).await.is_ok()
    }

    /// Resolves when the token stops being good. A `standing` stream also ends with its server or the gateway.
    pub(super) fn cut(&self, standing: bool) -> impl Future<Output = ()> + Send + use<> {
        let (token, gateway, retired) =
            (self.token.clone(), self.gateway.clone(), self.gate.retired.clone());
        async move {
            let revoked = async {
                let mut swaps = gateway.swapped.subscribe();
                loop {
                    // A reload can close the gateway to callers without a token, or change whom it trusts.
                    let admitted = match (&token, &*gateway.deployment()) {
                        (None, deployment) => deployment.access.open,
                        (Some((used, identity)), Deployment { authenticator, .. }) => {
                            identity.claims.is_none()
                                || authenticator.as_ref().is_some_and(|now| Arc::ptr_eq(now, used))
                        }
                    };
                    let ended = async {
                        match &token {
                            _ if !admitted => {}
                            Some((authenticator, identity)) => authenticator.ended(identity).await,
                            None => std::future::pending().await,
                        }
                    };
                    tokio::select! {
                        () = ended => return,
                        _ = swaps.changed() => {}
                    }
                }
            };
            tokio::select! {
                () = revoked => {}
                () = gateway.draining.cancelled(), if standing => {}
                () = retired.cancelled(), if standing => {}
            }
        }
    }
}

pub(super) async fn handle(
    gateway: &Arc<Gateway>,
    request: Request<Incoming>,
    loopback: bool,
) -> Response {
    let (deployment, (head, body)) = (gateway.deployment(), request.into_parts());
    if let Some(objection) = deployment.access.objection(&head.headers, loopback) {
        gateway.shared.metrics.rejected_request(403);
        return respond::error(StatusCode::FORBIDDEN, None, objection);
    }
    let page = deployment.access.allowed_page(&head.headers);
    let mut response = match &page {
        Some(_) if head.method == Method::OPTIONS => cors::preflight(&head.headers),
        _ => route(gateway, deployment, head, body).await,
    };
    page.into_iter().for_each(|origin| cors::allow(&mut response, origin));
    response
}

async fn route(
    gateway: &Arc<Gateway>,
    deployment: Arc<Deployment>,
    head: Parts,
    body: Incoming,
) -> Response {
    let path = head.uri.path().trim_end_matches('/');
    let not_found = || respond::error(StatusCode::NOT_FOUND, None, "no server is at this path");
    if let Some(path) = path.strip_prefix(METADATA) {
        let authenticator = deployment
            .authenticator
            .as_ref()
            .filter(|_| path.is_empty() || gateway.server_at(path).is_some());
        let metadata = authenticator.and_then(|authenticator| {
            authenticator.metadata(&url_of(&deployment, &head.headers, path))
        });
        return metadata.map_or_else(not_found, |metadata| respond::json(StatusCode::OK, metadata));
    }
    let Some(server) = gateway.server_at(path) else { return not_found() };
    // Before the server is looked for, so that a stranger cannot learn which exist.
    let token = match authenticate(&deployment, &head.headers, &server).await {
        Ok(token) => token,
        Err(rejection) => {
            return reject(gateway, &deployment, &head.headers, path, rejection.as_ref());
        }
    };
    let Some(gate) = gateway.gate(&server) else { return not_found() };
    let identity = token.as_ref().map(|(_, identity)| identity);
    let caller = Caller::new(server, identity.map_or(Caller::LOCAL, |identity| &identity.grant));
    let claims = identity.and_then(|identity| identity.claims.as_deref());
    let Ok(caller) = claims.into_iter().try_fold(caller, Caller::with_claims) else {
        return respond::error(
            StatusCode::UNAUTHORIZED,
            None,
            "the token's claims are ambiguous JSON",
        );
    };
    let mut visit =
        Visit { headers: head.headers, token, ..Visit::vouched(gateway.clone(), gate, caller) };

    let authenticated = Instant::now();
    let ask = match head.method {
        Method::POST => {
            body::read(&visit.headers, body, &gateway.shared.limits, body::Mirrors::Required)
                .await
                .map(Ask::Post)
        }
        Method::GET => Ok(Ask::Get),
        Method::DELETE => Ok(Ask::Delete),
        _ => return not_allowed(),
    };
    let ask = match ask {
        Ok(ask) => ask,
        Err(malformed) => {
            visit.gate.report_refused(visit.caller.grant(), &malformed);
            return respond::refused(&malformed);
        }
    };
    // Or a holder could stage calls with all but their last byte, and finish them once revoked.
    if authenticated.elapsed() > SLOW_BODY
        && let Err(rejection) =
            authenticate(&gateway.deployment(), &visit.headers, &visit.gate.name).await
    {
        return reject(gateway, &deployment, &visit.headers, path, rejection.as_ref());
    }
    // The server may have been removed or replaced meanwhile.
    let Some(gate) = gateway.gate(&visit.gate.name) else { return not_found() };
    visit.gate = gate;

    outlive(ask.outlives(&visit), serve(visit, ask, deployment, path.into())).await
}

async fn serve(visit: Visit, ask: Ask, deployment: Arc<Deployment>, path: String) -> Response {
    let http = visit.gate.upstream.load().streamable().cloned();
    let served = async {
        match http {
            Some(http) => proxied::serve(&visit, &http, ask).await,
            None => Box::pin(bridged::serve(&visit, ask)).await,
        }
    };
    // No one's standing can change where no token is ever asked for.
    if visit.gate.shared.anonymous {
        return served.await;
    }
    tokio::select! { biased; () = visit.cut(false) => reject(&visit.gateway, &deployment, &visit.headers, &path, None),
        response = served => response,
    }
}

pub(super) fn not_allowed() -> Response {
    let mut response =
        respond::error(StatusCode::METHOD_NOT_ALLOWED, None, "this HTTP method is not served here");
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
    response
}

/// The caller's token and identity. `None` is the grant `local`, and an error of `None` is a missing token.
async fn authenticate(
    deployment: &Deployment,
    headers: &HeaderMap,
    server: &str,
) -> Result<Option<(Arc<Authenticator>, Identity)>, Option<Rejection>> {
    let Some(authenticator) = &deployment.authenticator else { return Ok(None) };
    let mut sent = headers.get_all(AUTHORIZATION).iter();
    let Some(header) = sent.next() else {
        return if deployment.access.open { Ok(None) } else { Err(None) };
    };
    let bearer = header
        .to_str()
        .ok()
        .and_then(bearer_token)
        .filter(|_| sent.next().is_none())
        .ok_or(None)?;
    Ok(Some((
        authenticator.clone(),
        Box::pin(authenticator.authenticate(bearer, server)).await.map_err(Some)?,
    )))
}

fn reject(
    gateway: &Gateway,
    deployment: &Deployment,
    headers: &HeaderMap,
    path: &str,
    rejection: Option<&Rejection>,
) -> Response {
    let status = rejection
        .and_then(|rejection| StatusCode::from_u16(rejection.status()).ok())
        .unwrap_or(StatusCode::UNAUTHORIZED);
    gateway.shared.metrics.rejected_request(status.as_u16());
    let why = rejection.map_or_else(
        || "a valid token is needed, as `Authorization: Bearer TOKEN`".into(),
        ToString::to_string,
    );
    let mut response = respond::error(status, None, &why);
    let authenticator = deployment.authenticator.as_ref().filter(|_| status.is_client_error());
    let challenge = authenticator.map(|authenticator| {
        authenticator.challenge(&url_of(deployment, headers, path), rejection)
    });
    response.headers_mut().extend(
        challenge.and_then(|text| text.try_into().ok()).map(|value| (WWW_AUTHENTICATE, value)),
    );
    response
}

/// The URL of a path, as the agent sees it. `Host` has been checked.
fn url_of(deployment: &Deployment, headers: &HeaderMap, path: &str) -> String {
    let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let scheme = if deployment.tls.is_some() { "https" } else { "http" };
    deployment.access.public_url.clone().unwrap_or_else(|| format!("{scheme}://{host}")) + path
}
