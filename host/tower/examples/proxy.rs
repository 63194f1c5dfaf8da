//! A reverse proxy on hyper that guards a Streamable HTTP server.
//!
//!     proxy policy.yaml 127.0.0.1:8080 http://127.0.0.1:3000/mcp [LIMIT=VALUE...]
//!
//! It believes the header `X-Agent`, so put whatever authenticates callers and sets that in front.

use anyhow::{Context, bail};
use http::{Request, Uri};
use hyper::server::conn::http1;
use hyper::service::Service as _;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tower_layer::Layer;
use witgate_tower::{GuardLayer, Identity};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [policy, address, upstream, limits @ ..] = arguments.as_slice() else {
        bail!("usage: proxy POLICY ADDRESS UPSTREAM_URL [LIMIT=VALUE...]");
    };
    let upstream: Uri = upstream.parse()?;

    let mut guard = GuardLayer::builder("upstream").policy(policy).caller(|request| {
        let agent = request.headers.get("x-agent").map_or(Ok("local"), |name| name.to_str());
        agent.ok().map(Identity::new)
    });
    for limit in limits {
        let (key, value) = limit.split_once('=').context("a limit is written KEY=VALUE")?;
        guard = guard.limit(key, value.parse()?);
    }
    let client = Client::builder(TokioExecutor::new()).build_http();
    let guarded = TowerToHyperService::new(guard.build()?.layer(client));
    // `Host` and `Origin` go on as they came, for the server to check.
    let proxy = hyper::service::service_fn(move |mut request: Request<_>| {
        *request.uri_mut() = upstream.clone();
        guarded.call(request)
    });

    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), proxy.clone()));
    }
}
