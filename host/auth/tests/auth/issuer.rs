//! An authorization server on loopback whose every answer a test can set.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub const METADATA: &str = "/.well-known/openid-configuration";

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub authorization: Option<String>,
    pub form: HashMap<String, String>,
}

type Handler = Box<dyn FnMut(&Request) -> (u16, Value) + Send>;

#[derive(Clone)]
pub struct Issuer {
    pub url: String,
    routes: Arc<Mutex<HashMap<String, Handler>>>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Issuer {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let issuer = Self { url, routes: Arc::default(), requests: Arc::default() };
        issuer.publish(json!({}));
        let server = issuer.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(server.clone().answer(stream));
            }
        });
        issuer
    }

    /// Serves its metadata, with these fields changed.
    pub fn publish(&self, changes: Value) {
        let url = &self.url;
        let metadata = json!({
            "issuer": url,
            "jwks_uri": format!("{url}/keys"),
            "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"),
            "registration_endpoint": format!("{url}/register"),
            "code_challenge_methods_supported": ["S256"],
        });
        self.serve(METADATA, 200, merged(metadata, changes));
    }

    pub fn serve(&self, path: &str, status: u16, body: Value) {
        self.on(path, move |_| (status, body.clone()));
    }

    pub fn on(&self, path: &str, handler: impl FnMut(&Request) -> (u16, Value) + Send + 'static) {
        self.routes.lock().insert(path.into(), Box::new(handler));
    }

    pub fn requests(&self, path: &str) -> Vec<Request> {
        self.requests.lock().iter().filter(|request| request.path == path).cloned().collect()
    }

    async fn answer(self, stream: TcpStream) -> std::io::Result<()> {
        let mut stream = BufReader::new(stream);
        let mut head = String::new();
        while stream.read_line(&mut head).await? > 2 {}
        let header = |name| head.lines().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ").map_or(0, |n| n.parse().unwrap())];
        stream.read_exact(&mut body).await?;
        let request = Request {
            path: head.split(' ').nth(1).unwrap_or_default().into(),
            authorization: header("authorization: ").map(String::from),
            form: url::form_urlencoded::parse(&body).into_owned().collect(),
        };
        let answer = self.routes.lock().get_mut(&request.path).map(|handler| handler(&request));
        self.requests.lock().push(request);
        let (status, body) = answer.unwrap_or((404, Value::Null));
        stream.write_all(format!("HTTP/1.0 {status} -\r\n\r\n{body}").as_bytes()).await
    }
}

/// `base` with the fields of `changes`, where null removes one.
pub fn merged(mut base: Value, changes: Value) -> Value {
    let fields = base.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    base
}

pub fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}
