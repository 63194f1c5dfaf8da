//! The layer around an axum service. `tests/e2e/test_tower.py` drives the examples over the network.
#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing)]

use std::fs;

use axum::body::Body;
use axum::routing::post;
use axum::{Extension, Router};
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tower_service::Service;
use witgate_tower::{Builder, GuardLayer, Identity, PolicySource};

const FINANCE_ONLY: &str = "
version: 1
default: deny
tools:
  pay:
    require: [{conditions: [{path: caller.claims.team, op: eq, value: finance}]}]
    limits: [{counter: payments, window: 4000000000, max: 1}]
";

fn builder(folder: &TempDir) -> Builder {
    let state = folder.path().join("ledger.db").to_str().unwrap().to_owned();
    GuardLayer::builder("bank").state(state).audit(folder.path().join("audit.jsonl"))
}

fn saved(folder: &TempDir, text: impl AsRef<[u8]>) -> PolicySource {
    fs::write(folder.path().join("policy"), text).unwrap();
    folder.path().join("policy").into()
}

/// Its tool answers with the extension that named the caller.
fn app(builder: Builder) -> Router {
    let tool = |Extension(identity): Extension<Identity>| async move {
        let content = json!([{"type": "text", "text": format!("{identity:?}")}]);
        let reply = json!({"jsonrpc": "2.0", "id": 1, "result": {"content": content}});
        ([("content-type", "application/json")], reply.to_string())
    };
    let guard = builder.caller(|request| request.extensions.get().cloned()).build().unwrap();
    Router::new().route("/mcp", post(tool)).route_layer(guard)
}

async fn pay(app: &mut Router, who: Option<Identity>) -> (StatusCode, Value) {
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "pay"}});
    let mut request = Request::post("/mcp").header("content-type", "application/json");
    request = who.into_iter().fold(request, |request, who| request.extension(who));
    let response = app.call(request.body(Body::from(call.to_string())).unwrap()).await.unwrap();
    let (head, body) = response.into_parts();
    (head.status, serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap())
}

async fn rule(app: &mut Router, grant: &str, team: &str) -> Option<String> {
    let who = Identity::new(grant).with_claims(json!({"team": team}).to_string());
    let result = pay(app, Some(who)).await.1["result"].take();
    let rule = result["_meta"]["witgate/decision"]["rule"].as_str().map(String::from);
    let ran = result["content"][0]["text"].as_str().unwrap().starts_with("Identity");
    assert_eq!(ran, rule.is_none(), "{result}");
    rule
}

#[tokio::test]
async fn callers_have_their_own_claims_and_budgets_which_outlive_the_layer() {
    let folder = TempDir::new().unwrap();
    let start = || app(builder(&folder).policy(saved(&folder, FINANCE_ONLY).name("cap")));
    let mut app = start();
    assert!(rule(&mut app, "ann", "sales").await.unwrap().contains("require"));
    assert_eq!(rule(&mut app, "ann", "finance").await, None);
    drop(app);

    let mut app = start();
    assert_eq!(rule(&mut app, "ann", "finance").await.unwrap(), "/tools/pay/limits/payments");
    assert_eq!(rule(&mut app, "bob", "finance").await, None);
    let audit = fs::read_to_string(folder.path().join("audit.jsonl")).unwrap();
    for field in [r#""server":"bank""#, r#""grant":"bob""#, r#""policy":"cap""#] {
        assert!(audit.contains(field), "{audit}");
    }
}

#[tokio::test]
async fn a_caller_who_cannot_be_named_gets_401() {
    let folder = TempDir::new().unwrap();
    let mut app = app(builder(&folder).policy(saved(&folder, "{version: 1, default: allow}")));
    for (who, cause) in [
        (None, "not known"),
        (Some(Identity::new("")), "empty"),
        (Some(Identity::new("a\nb")), "not printable"),
        (Some(Identity::new("ann").with_claims(r#"{"a":1,"a":2}"#)), "claims"),
    ] {
        let (status, reply) = pay(&mut app, who).await;
        assert_eq!(status, StatusCode::UNAUTHORIZED);
        assert!(reply["error"]["message"].as_str().unwrap().contains(cause), "{reply}");
    }
}

#[tokio::test]
async fn a_component_gets_its_settings_as_text_or_from_a_file() {
    let folder = TempDir::new().unwrap();
    let settings =
        witgate_compiler::compile(FINANCE_ONLY.as_bytes(), "").unwrap().engine_settings();
    let (engine, file) = (saved(&folder, witgate_compiler::ENGINE), folder.path().join("s.json"));
    fs::write(&file, &settings).unwrap();
    for policy in [engine.clone().settings(settings), engine.settings_file(file)] {
        let mut app = app(builder(&folder).policy(policy));
        assert!(rule(&mut app, "ann", "sales").await.unwrap().contains("require"));
    }
}

#[test]
fn a_layer_that_cannot_start_says_why() {
    let folder = TempDir::new().unwrap();
    let policy = saved(&folder, "version: 1\ndefualt: deny");
    for (builder, cause) in [
        (builder(&folder), "needs a policy"),
        (builder(&folder).policy(policy.clone()), "did you mean `default`?"),
        (builder(&folder).policy("missing.yaml"), "missing.yaml"),
        (builder(&folder).policy(policy.clone()).limit("hold", 1), "unknown field `hold`"),
        (GuardLayer::builder("").policy(policy), "cannot name a server"),
    ] {
        let Err(error) = builder.build() else { panic!("it started without {cause:?}") };
        assert!(error.to_string().contains(cause), "{error}");
    }
}
