//! Client credentials towards an upstream.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::task::JoinSet;
use witgate_auth::{AuthError, Credentials};
use witgate_ledger::Store;

use crate::issuer::{Issuer, http, merged};
use crate::{eventually, soon};

pub fn credentials(
    config: Value,
    url: &str,
    store: &Arc<dyn Store>,
) -> Result<Arc<Credentials>, AuthError> {
    let config = serde_json::from_value(config).unwrap();
    Credentials::new(&config, Path::new(""), "billing", url, http(), store.clone()).map(Arc::new)
}

/// What each caller gets when all ask at once.
pub async fn all_at_once(callers: impl Iterator<Item = Arc<Credentials>>) -> Vec<String> {
    let asks = callers.map(|caller| async move { caller.bearer().await.unwrap() });
    JoinSet::from_iter(asks).join_all().await
}

/// Its issuer numbers the tokens, which last `life` seconds.
async fn machine(life: u64, settings: Value) -> (Issuer, Arc<Credentials>) {
    let (issuer, mut number) = (Issuer::start().await, 0);
    issuer.on("/token", move |_| {
        number += 1;
        (200, json!({"access_token": format!("t{number}"), "expires_in": life.to_string()}))
    });
    let config = json!({
        "flow": "client_credentials", "issuer": issuer.url,
        "client_id": "gate", "client_secret": "s:1", "scopes": ["a", "b"],
    });
    let store = witgate_ledger::open("memory").unwrap();
    let url = "https://billing.example/mcp?key=private";
    (issuer, credentials(merged(config, settings), url, &store).unwrap())
}

#[tokio::test]
async fn many_callers_share_one_token_until_it_is_rejected() {
    let (issuer, credentials) = machine(3600, json!({})).await;
    let callers = || std::iter::repeat_n(credentials.clone(), 20);
    assert_eq!(all_at_once(callers()).await, ["t1"; 20]);
    credentials.rejected("t1");
    assert_eq!(all_at_once(callers()).await, ["t2"; 20]);
    credentials.rejected("t1");
    assert_eq!(credentials.bearer().await.unwrap(), "t2");

    let request = &issuer.requests("/token")[0];
    // The Base64 of `gate:s%3A1`.
    assert_eq!(request.authorization.as_deref(), Some("Basic Z2F0ZTpzJTNBMQ=="));
    let form = json!({
        "grant_type": "client_credentials", "scope": "a b", "resource": "https://billing.example/mcp",
    });
    assert_eq!(json!(request.form), form);
}

#[tokio::test]
async fn a_server_that_rejects_every_token_cannot_flood_the_issuer() {
    let (_issuer, credentials) = machine(3600, json!({})).await;
    let error = soon(async {
        loop {
            match credentials.bearer().await {
                Ok(token) => credentials.rejected(&token),
                Err(error) => return error,
            }
        }
    });
    assert_eq!(error.await.to_string(), "the server keeps rejecting new tokens");
    eventually(async || credentials.bearer().await.is_ok()).await;
}

#[tokio::test]
async fn a_token_is_renewed_as_it_runs_out() {
    let (issuer, credentials) = machine(1, json!({"client_auth": "post", "resource": ""})).await;
    assert_eq!(credentials.bearer().await.unwrap(), "t1");
    eventually(async || credentials.bearer().await.unwrap() != "t1").await;
    let form = &issuer.requests("/token")[1].form;
    assert_eq!((form["client_secret"].as_str(), form.get("resource")), ("s:1", None));
}

#[tokio::test]
async fn a_bad_answer_is_an_error_that_quotes_no_secret() {
    for (status, body, words) in [
        (401, json!({"error": "invalid_client", "error_description": "s:1"}), "invalid_client"),
        (400, json!({"error": "s:1 is wrong"}), "an unknown error"),
        (200, json!("s:1"), "not the JSON document expected"),
        (200, json!({"access_token": "s:1\r\nx: y"}), "not a bearer token"),
        (503, json!("s:1"), "answered 503"),
    ] {
        let (issuer, credentials) = machine(1, json!({})).await;
        issuer.serve("/token", status, body);
        let error = credentials.bearer().await.unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("s:1"), "{error}");
    }
}

#[test]
fn settings_that_could_leak_a_secret_are_refused() {
    let store = witgate_ledger::open("memory").unwrap();
    let secret = json!({"client_id": "a", "client_secret": "b"});
    let plain = merged(secret.clone(), json!({"token_url": "http://id.example"}));
    for (config, url, words) in [
        (secret, "https://a.example", "needs `issuer` or `token_url`"),
        (plain, "https://a.example", "token_url must be an https URL"),
        (json!({}), "http://a.example", "servers.billing.url must be an https URL"),
    ] {
        let error = credentials(config, url, &store).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}
