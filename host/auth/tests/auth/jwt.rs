//! JWTs, good and bad, and the issuer's keys as they change.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp as now};
use serde_json::{Value, json};
use witgate_auth::{AuthError, Authenticator};

use crate::issuer::{Issuer, merged};
use crate::{eventually, skip};

struct Key {
    id: &'static str,
    private: EncodingKey,
}

impl Key {
    fn new(id: &'static str) -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        Self { id, private: EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref()) }
    }

    fn public(&self) -> Value {
        let jwk = Jwk::from_encoding_key(&self.private, Algorithm::ES256).unwrap();
        merged(json!(jwk), json!({"kid": self.id}))
    }
}

struct Site {
    issuer: Issuer,
    key: Key,
    gateway: Authenticator,
}

fn gateway(config: Value) -> Result<Authenticator, AuthError> {
    let config = serde_json::from_value(config).unwrap();
    Authenticator::new(witgate_ledger::open("memory").unwrap(), Some(config))
}

impl Site {
    async fn new(settings: Value) -> Self {
        let (issuer, key) = (Issuer::start().await, Key::new("first"));
        issuer.serve("/keys", 200, json!({"keys": [{"kty": "new"}, 7, key.public()]}));
        let config = merged(json!({"issuer": issuer.url, "audience": "witgate"}), settings);
        Self { gateway: gateway(config).unwrap(), issuer, key }
    }

    fn claims(&self, changes: Value) -> Value {
        let iss = &self.issuer.url;
        merged(json!({"iss": iss, "aud": "witgate", "sub": "ann", "exp": now() + 3600}), changes)
    }

    fn signed(&self, key: &Key, changes: Value) -> String {
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(key.id.into());
        jsonwebtoken::encode(&header, &self.claims(changes), &key.private).unwrap()
    }

    async fn status(&self, token: &str) -> u16 {
        self.gateway.authenticate(token, "files").await.map_or_else(|no| no.status(), |_| 200)
    }

    async fn status_with(&self, changes: Value) -> u16 {
        self.status(&self.signed(&self.key, changes)).await
    }
}

#[tokio::test]
async fn a_good_token_gives_its_subject_and_claims() {
    let site = Site::new(json!({})).await;
    let token = site.signed(&site.key, json!({"aud": ["other", "witgate"], "team": "billing"}));
    let identity = site.gateway.authenticate(&token, "files").await.unwrap();
    assert_eq!(identity.grant, "oidc:ann");
    assert!(identity.claims.unwrap().contains(r#""team":"billing""#));
}

#[tokio::test]
async fn each_wrong_claim_is_refused_by_name() {
    let site = Site::new(json!({})).await;
    for (changes, words) in [
        (json!({"exp": now() - 1}), "expired"),
        (json!({"exp": null}), "well-formed"),
        (json!({"exp": "never"}), "well-formed"),
        (json!({"nbf": now() + 600}), "not valid yet"),
        (json!({"aud": "other"}), "another audience"),
        (json!({"aud": []}), "another audience"),
        (json!({"aud": null}), "well-formed"),
        (json!({"iss": "https://other.example"}), "another issuer"),
        (json!({"iss": null}), "well-formed"),
        (json!({"sub": null}), "holder"),
        (json!({"sub": "a\nb"}), "holder"),
    ] {
        let token = site.signed(&site.key, changes.clone());
        let refused = site.gateway.authenticate(&token, "files").await.unwrap_err();
        assert!(
            refused.status() == 401 && refused.to_string().contains(words),
            "{changes} {refused}"
        );
    }
}

#[tokio::test]
async fn only_the_issuers_private_key_can_sign() {
    let site = Site::new(json!({})).await;
    let part = |value: Value| URL_SAFE_NO_PAD.encode(value.to_string());
    let shared = json!({"kty": "oct", "k": URL_SAFE_NO_PAD.encode("secret")});
    site.issuer.serve("/keys", 200, json!({"keys": [shared, site.key.public()]}));
    let claims = site.claims(json!({}));
    let secret = EncodingKey::from_secret(b"secret").unwrap();
    for token in [
        site.signed(&Key::new("first"), json!({})),
        jsonwebtoken::encode(&Header::default(), &claims, &secret).unwrap(),
        format!("{}.{}.", part(json!({"alg": "none"})), part(claims)),
        "a.b.c".into(),
    ] {
        assert_eq!(site.status(&token).await, 401, "{token}");
    }
    assert_eq!(site.status_with(json!({})).await, 200);
}

#[tokio::test]
async fn servers_and_scopes_can_be_required() {
    let site = Site::new(json!({"servers_claim": "mcp", "scopes": ["tools"]})).await;
    assert_eq!(site.status_with(json!({"mcp": ["files"], "scope": "a tools"})).await, 200);
    assert_eq!(site.status_with(json!({"mcp": ["files2"], "scope": "tools"})).await, 403);
    assert_eq!(site.status_with(json!({"scope": "tools"})).await, 403);
    assert_eq!(site.status_with(json!({"mcp": "files", "scope": "toolshed"})).await, 403);
    assert_eq!(Site::new(json!({"servers": ["git"]})).await.status_with(json!({})).await, 403);

    let site = Site::new(json!({"audience": "https://gw.example/mcp/{server}"})).await;
    assert_eq!(site.status_with(json!({"aud": "https://gw.example/mcp/files"})).await, 200);
    assert_eq!(site.status_with(json!({"aud": "https://gw.example/mcp/git"})).await, 401);
}

#[tokio::test]
async fn a_new_key_works_at_once_and_unknown_keys_cannot_flood_the_issuer() {
    let site = Site::new(json!({})).await;
    assert_eq!(site.status_with(json!({})).await, 200);
    let second = Key::new("second");
    site.issuer.serve("/keys", 200, json!({"keys": [second.public()]}));
    assert_eq!(site.status(&site.signed(&second, json!({}))).await, 200);
    for _ in 0..100 {
        assert_eq!(site.status_with(json!({})).await, 401);
    }
    assert!(site.issuer.requests("/keys").len() < 10);
}

#[tokio::test]
async fn a_withdrawn_key_stops_working_by_itself() {
    let site = Site::new(json!({})).await;
    assert_eq!(site.status_with(json!({})).await, 200);
    site.issuer.serve("/keys", 200, json!({"keys": []}));
    skip(5 * 60).await;
    eventually(async || site.status_with(json!({})).await == 401).await;
}

#[tokio::test]
async fn known_keys_outlast_the_issuer_for_an_hour() {
    let site = Site::new(json!({})).await;
    assert_eq!(site.status_with(json!({})).await, 200);
    site.issuer.serve("/keys", 500, json!({}));
    skip(30 * 60).await;
    assert_eq!(site.status_with(json!({})).await, 200);
    skip(30 * 60).await;
    assert_eq!(site.status_with(json!({})).await, 503);
    site.issuer.serve("/keys", 200, json!({"keys": [site.key.public()]}));
    eventually(async || site.status_with(json!({})).await == 200).await;
}

#[tokio::test]
async fn metadata_that_names_another_issuer_is_not_trusted() {
    let site = Site::new(json!({})).await;
    site.issuer.publish(json!({"issuer": "https://other.example"}));
    assert_eq!(site.status_with(json!({})).await, 503);
}

#[test]
fn plain_http_is_refused_beyond_loopback() {
    let error = gateway(json!({"issuer": "http://id.example", "audience": "a"})).err().unwrap();
    assert!(error.to_string().starts_with("oidc.issuer must be an https URL"));
}

#[test]
fn the_challenge_leads_to_the_metadata() {
    let gateway = gateway(json!({"issuer": "https://id.example", "audience": "a"})).unwrap();
    let resource = "https://gw.example/mcp/files";
    assert_eq!(
        gateway.challenge(resource, None),
        "Bearer realm=\"witgate\", \
         resource_metadata=\"https://gw.example/.well-known/oauth-protected-resource/mcp/files\""
    );
    let metadata: Value = serde_json::from_str(&gateway.metadata(resource).unwrap()).unwrap();
    assert_eq!(metadata["resource"], resource);
    assert_eq!(metadata["authorization_servers"], json!(["https://id.example"]));
    assert_eq!(gateway.challenge("https://a\"b/mcp", None).matches('"').count(), 4);
}
