//! Finding the authorization server of an MCP server (RFC 9728).

use serde::Deserialize;
use url::Url;

use super::config::Upstream;
use crate::AuthError;
use crate::fetch::{TIMEOUT, discovered_url, first_document, remote, unreachable, well_known};

/// What a server says about signing in to it.
pub(super) struct Protection {
    pub(super) issuer: Url,
    pub(super) resource: Option<String>,
    pub(super) scopes: Vec<String>,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

pub(super) async fn discover(upstream: &Upstream) -> Result<Protection, AuthError> {
    let server = &upstream.url;
    let challenge = challenge(upstream).await?;
    let mut root = server.clone();
    root.set_path("");
    root.set_query(None);
    let candidates = match parameter(&challenge, "resource_metadata") {
        Some(url) => vec![discovered_url(server, "resource_metadata", &url)?],
        None => [server, &root].map(|base| well_known(base, "oauth-protected-resource")).into(),
    };
    let asked = parameter(&challenge, "scope")
        .map(|scope| scope.split_whitespace().map(String::from).collect());

    let found: Option<(_, ResourceMetadata)> = first_document(&upstream.http, candidates).await?;
    let Some((url, metadata)) = found else {
        // Before the 2025-06-18 revision, a server was its own authorization server.
        let issuer = upstream.issuer.clone().unwrap_or(root);
        return Ok(Protection { issuer, resource: None, scopes: asked.unwrap_or_default() });
    };
    // Otherwise a server could collect a token that is good for another.
    if !Url::parse(&metadata.resource).is_ok_and(|resource| covers(&resource, server)) {
        return Err(remote(
            &url,
            format_args!("describes another server, {:?}", metadata.resource),
        ));
    }
    let issuer = match (&upstream.issuer, metadata.authorization_servers.iter().flatten().next()) {
        (Some(configured), _) => configured.clone(),
        (None, Some(named)) => discovered_url(server, "authorization_servers", named)?,
        (None, None) => return Err(remote(&url, "names no authorization server")),
    };
    let scopes = asked.or(metadata.scopes_supported).unwrap_or_default();
    Ok(Protection { issuer, resource: Some(metadata.resource), scopes })
}

/// What the server puts in `WWW-Authenticate` for a request with no token.
async fn challenge(upstream: &Upstream) -> Result<String, AuthError> {
    let request = (upstream.http.post(upstream.url.clone()))
        .timeout(TIMEOUT)
        .header("accept", "application/json, text/event-stream")
        .json(&serde_json::json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}));
    let response = request.send().await.map_err(|error| unreachable(&upstream.url, error))?;
    let values = response.headers().get_all("www-authenticate");
    Ok(values.iter().filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(", "))
}

fn covers(resource: &Url, server: &Url) -> bool {
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    resource.origin() == server.origin() && folder(server).starts_with(&folder(resource))
}

/// The value of one parameter in a challenge, quoted or bare (RFC 9110, section 11.2).
fn parameter(challenge: &str, wanted: &str) -> Option<String> {
    let mut rest = challenge;
    while let Some((before, after)) = rest.split_once('=') {
        let name = before.trim_end().rsplit([' ', ',']).next()?;
        let mut chars = after.trim_start().chars();
        let mut value = String::new();
        if chars.as_str().starts_with('"') {
            chars.next();
            while let Some(c) = chars.next().filter(|&c| c != '"') {
                value.push(if c == '\\' { chars.next()? } else { c });
            }
        } else {
            value.extend(chars.by_ref().take_while(|&c| c != ',' && c != ' '));
        }
        if name.eq_ignore_ascii_case(wanted) {
            return Some(value);
        }
        rest = chars.as_str();
    }
    None
}
