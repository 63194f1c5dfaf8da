//! One repository of one registry: requests, deadlines, and what each failure means.

use std::error::Error;
use std::io::{Cursor, ErrorKind};
use std::time::Duration;

use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as Failure, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};

use crate::artifact::{Descriptor, MANIFEST_TYPE, digest, is_digest};
use crate::error::{OciError, excerpt};
use crate::{credentials, reference};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// For a log-in, a manifest, or a pause in a download.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
/// For a whole push or pull.
const TOTAL_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Registry {
    client: Client,
    image: Reference,
    auth: RegistryAuth,
    auth_hint: String,
}

impl Registry {
    /// Logs in and does the work. It gets a thread, because the caller's may belong to a runtime.
    pub fn with<T: Send>(
        image: &Reference,
        operation: RegistryOperation,
        work: impl AsyncFnOnce(&Registry) -> Result<T, OciError> + Send,
    ) -> Result<T, OciError> {
        let cannot_start = |error| OciError::Local(format!("cannot start the client: {error}"));
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(cannot_start)?;
            let outcome = runtime.block_on(within(TOTAL_TIMEOUT, async {
                work(&within(ANSWER_TIMEOUT, Self::open(image, operation)).await?).await
            }));
            // A name lookup or a credential helper that hangs must not outlast the deadline.
            runtime.shutdown_background();
            outcome
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, run);
            let outcome = thread.map_err(cannot_start)?.join();
            outcome.unwrap_or_else(|_| Err(OciError::Local("the registry client crashed".into())))
        })
    }

    async fn open(image: &Reference, operation: RegistryOperation) -> Result<Self, OciError> {
        let mut config = ClientConfig {
            connect_timeout: Some(CONNECT_TIMEOUT),
            // It runs until the answer's head arrives, so it would cut a slow upload short.
            read_timeout: (operation == RegistryOperation::Pull).then_some(ANSWER_TIMEOUT),
            use_monolithic_push: true,
            user_agent: concat!("witgate/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        if reference::is_loopback(image) {
            config.protocol = ClientProtocol::Http;
            // Plain HTTP must not leave the machine through $HTTP_PROXY. Naming a proxy that
            // applies to no host is the one way in which this client can be told so.
            config.http_proxy = Some(format!("http://{}", image.registry()));
            config.no_proxy = Some("*,0.0.0.0/0,::/0".into());
        }
        let client = Client::try_from(config).map_err(|error| OciError::Local(causes(&error)))?;
        let asked = image.clone();
        let (auth, auth_hint) =
            tokio::task::spawn_blocking(move || credentials::for_registry(&asked))
                .await
                .map_err(|_| OciError::Local("cannot read the registry credentials".into()))?;
        let registry = Self { client, image: image.clone(), auth, auth_hint };
        // Left to itself the client hides a failed log-in, and an outage would read as a refusal.
        let login = registry.client.auth(image, &registry.auth, operation).await;
        login.map_err(|failure| registry.explain(failure, "the repository"))?;
        Ok(registry)
    }

    pub fn image(&self) -> &Reference {
        &self.image
    }

    pub async fn manifest(&self, at: &Reference) -> Result<Vec<u8>, OciError> {
        within(ANSWER_TIMEOUT, async {
            match self.client.pull_manifest_raw(at, &self.auth, &[MANIFEST_TYPE]).await {
                Ok((bytes, _)) => Ok(bytes.into()),
                Err(failure) => Err(self.explain(failure, &format!("the manifest of {at}"))),
            }
        })
        .await
    }

    /// Downloads a blob whose stated size the caller has accepted, and not a byte more.
    pub async fn blob(&self, blob: &Descriptor, what: &str) -> Result<Vec<u8>, OciError> {
        let (true, Ok(size)) = (is_digest(&blob.digest), usize::try_from(blob.size)) else {
            return Err(OciError::Layout(format!("{what} is not named by a SHA-256 digest")));
        };
        let mut content = vec![0; size];
        let room = Cursor::new(content.as_mut_slice());
        let pulled = self.client.pull_blob(&self.image, blob.digest.as_str(), room).await;
        pulled.map_err(|failure| self.explain(failure, what))?;
        if digest(&content) == blob.digest {
            Ok(content)
        } else {
            Err(OciError::Tampered(what.into()))
        }
    }

    pub async fn put_blob(&self, content: Vec<u8>) -> Result<(), OciError> {
        let name = digest(&content);
        let pushed = self.client.push_blob(&self.image, content, &name).await;
        pushed.map(drop).map_err(|failure| self.explain(failure, "the repository"))
    }

    pub async fn put_manifest(&self, at: &Reference, manifest: Vec<u8>) -> Result<(), OciError> {
        let media_type = http::HeaderValue::from_static(MANIFEST_TYPE);
        let pushed = self.client.push_manifest_raw(at, manifest, media_type).await;
        pushed.map(drop).map_err(|failure| self.explain(failure, "the repository"))
    }

    /// Only [`OciError::Unreachable`] lets a cached copy serve, so all that is unknown is a refusal.
    fn explain(&self, failure: Failure, what: &str) -> OciError {
        use OciErrorCode::{BlobUnknown, ManifestUnknown, NameUnknown, NotFound, Toomanyrequests};
        match failure {
            Failure::RequestError(error) => OciError::Unreachable(causes(&error.without_url())),
            Failure::ServerError { code: code @ (429 | 500..), .. } => {
                OciError::Unreachable(format!("it answered with status {code}"))
            }
            Failure::ServerError { code: 404, .. } => OciError::NotFound(what.into()),
            Failure::ServerError { code: 401, .. }
            | Failure::UnauthorizedError { .. }
            | Failure::AuthenticationFailure(_) => {
                OciError::Refused(format!("not authorized: {}", self.auth_hint))
            }
            Failure::RegistryError { envelope, .. } => {
                match envelope.errors.first().map(|error| &error.code) {
                    Some(BlobUnknown | ManifestUnknown | NameUnknown | NotFound) => {
                        OciError::NotFound(what.into())
                    }
                    Some(Toomanyrequests) => OciError::Unreachable("too many requests".into()),
                    _ => OciError::Refused(excerpt(&envelope.to_string())),
                }
            }
            Failure::DigestError(_) => OciError::Tampered(what.into()),
            // The blob is longer than its manifest says.
            Failure::IoError(error) if error.kind() == ErrorKind::WriteZero => {
                OciError::Tampered(what.into())
            }
            other => OciError::Refused(excerpt(&other.to_string())),
        }
    }
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, OciError>>,
) -> Result<T, OciError> {
    let late = |_| OciError::Unreachable(format!("no answer in {} s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

fn causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    let mut source = error.source();
    while let Some(cause) = source {
        text = format!("{text}: {cause}");
        source = cause.source();
    }
    excerpt(&text)
}
