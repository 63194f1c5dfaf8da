//! The access token for one upstream, kept fresh.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use witgate_ledger::Store;

use super::config::{Flow, Upstream};
use super::token::{AccessToken, Client, ClientAuth};
use super::{Login, OAuthConfig, signed_in};
use crate::AuthError;
use crate::fetch::{ServerMetadata, endpoint};

/// After a failure, callers get the same error for this long, which spares the issuer.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// A server that rejects every token gets this many at once, then one for each [`RETRY_AFTER`].
const REJECTION_BURST: u32 = 10;

/// Gets and renews the OAuth access token for one upstream.
pub struct Credentials {
    shared: Arc<Shared>,
    /// Held during a renewal, so that there is one at a time.
    renewal: Arc<tokio::sync::Mutex<Renewal>>,
}

struct Shared {
    upstream: Upstream,
    cached: Mutex<Option<Cached>>,
}

struct Cached {
    token: AccessToken,
    rejected: bool,
}

#[derive(Default)]
struct Renewal {
    failure: Option<(Instant, String)>,
    /// When the tokens issued after rejections will all have been paid off.
    rested: Option<Instant>,
}

impl Credentials {
    /// Checks the settings and reads the secret. Nothing is fetched yet.
    ///
    /// `http` must not follow redirects, which would carry secrets to another address.
    pub fn new(
        config: &OAuthConfig,
        base_dir: &Path,
        server_name: &str,
        server_url: &str,
        http: reqwest::Client,
        store: Arc<dyn Store>,
    ) -> Result<Self, AuthError> {
        let upstream = Upstream::new(config, base_dir, server_name, server_url, http, store)?;
        let shared = Arc::new(Shared { upstream, cached: Mutex::default() });
        Ok(Self { shared, renewal: Arc::default() })
    }

    /// A valid access token, without the word `Bearer`.
    ///
    /// One that is about to expire is renewed in the background, and no caller waits for that.
    pub async fn bearer(&self) -> Result<String, AuthError> {
        // A renewal is a task of its own: cut short, it could lose a rotated refresh token.
        let renew = |mut renewal: tokio::sync::OwnedMutexGuard<Renewal>| {
            let shared = self.shared.clone();
            tokio::spawn(async move { shared.renew(&mut renewal).await })
        };
        if let Some(token) = self.shared.valid() {
            if !token.is_fresh()
                && let Ok(renewal) = self.renewal.clone().try_lock_owned()
            {
                renew(renewal);
            }
            return Ok(token.value);
        }
        let renewed = renew(self.renewal.clone().lock_owned().await).await;
        renewed.map_err(|error| AuthError::Unavailable(error.to_string()))?
    }

    /// Notes that the upstream answered 401 to this token, so that the next one is new.
    pub fn rejected(&self, token: &str) {
        if let Some(cached) = &mut *self.shared.cached.lock() {
            cached.rejected |= cached.token.value == token;
        }
    }

    /// Starts to sign a person in: finds the authorization server and registers with it.
    pub async fn login(&self) -> Result<Login<'_>, AuthError> {
        Login::begin(&self.shared.upstream).await
    }

    /// Erases the stored login, and tells whether there was one.
    pub async fn forget(&self) -> Result<bool, AuthError> {
        self.shared.cached.lock().take();
        signed_in::forget(&self.shared.upstream).await
    }
}

impl Shared {
    fn valid(&self) -> Option<AccessToken> {
        let cached = self.cached.lock();
        cached.as_ref().filter(|c| !c.rejected && c.token.is_valid()).map(|c| c.token.clone())
    }

    async fn renew(&self, renewal: &mut Renewal) -> Result<String, AuthError> {
        if let Some(token) = self.valid().filter(AccessToken::is_fresh) {
            return Ok(token.value);
        }
        if let Some((_, error)) = renewal.failure.as_ref().filter(|f| f.0.elapsed() < RETRY_AFTER) {
            return Err(AuthError::Unavailable(error.clone()));
        }
        let (spent, rejected) =
            self.cached.lock().as_ref().map(|c| (c.token.value.clone(), c.rejected)).unzip();
        let now = Instant::now();
        let rested = renewal.rested.map_or(now, |rested| rested.max(now)) + RETRY_AFTER;
        let rested = Some(rested).filter(|_| rejected == Some(true));
        if rested.is_some_and(|rested| rested > now + RETRY_AFTER * REJECTION_BURST) {
            return Err(AuthError::Unavailable("the server keeps rejecting new tokens".into()));
        }
        let renewed = match self.upstream.flow {
            Flow::ClientCredentials => client_credentials(&self.upstream).await,
            Flow::Login => signed_in::token(&self.upstream, spent.as_deref()).await,
        };
        let token = renewed.inspect_err(|error| {
            // Not remembered, so that a login takes effect with the very next call.
            if !matches!(error, AuthError::LoginNeeded { .. }) {
                tracing::warn!("no new access token for {}: {error}", self.upstream.name);
                renewal.failure = Some((Instant::now(), error.to_string()));
            }
        })?;
        renewal.rested = rested.or(renewal.rested);
        let value = token.value.clone();
        *self.cached.lock() = Some(Cached { token, rejected: false });
        Ok(value)
    }
}

async fn client_credentials(upstream: &Upstream) -> Result<AccessToken, AuthError> {
    let (token_url, auth) = match (&upstream.token_url, &upstream.issuer) {
        (Some(url), _) => (url.clone(), ClientAuth::Basic),
        (None, Some(issuer)) => {
            let metadata = ServerMetadata::discover(&upstream.http, issuer).await?;
            let url = endpoint(issuer, "token_endpoint", metadata.token_endpoint.as_deref())?;
            (url, ClientAuth::supported_by(&metadata))
        }
        (None, None) => return Err(AuthError::Setting("`token_url` is missing".into())),
    };
    let client = Client {
        id: upstream.client_id.clone().unwrap_or_default(),
        secret: upstream.client_secret.clone(),
        auth: upstream.config.client_auth.unwrap_or(auth),
        token_url: token_url.into(),
        resource: upstream.resource(None),
    };
    let scope = upstream.config.scopes.join(" ");
    let mut fields = vec![("grant_type", "client_credentials")];
    fields.extend((!scope.is_empty()).then_some(("scope", scope.as_str())));
    fields.extend(upstream.config.audience.as_deref().map(|audience| ("audience", audience)));
    Ok(client.request(&upstream.http, &fields).await?.access)
}
