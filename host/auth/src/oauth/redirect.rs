//! The loopback address that a browser is sent back to (RFC 8252).

use std::collections::HashMap;
use std::net::Ipv4Addr;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::AuthError;

const MAX_REQUEST: u64 = 64 * 1024;

pub(super) struct Redirect {
    listener: TcpListener,
    pub(super) uri: String,
}

/// The browser's visit, waiting to be told how the login went.
pub(super) struct Visit {
    pub(super) query: HashMap<String, String>,
    stream: TcpStream,
}

impl Redirect {
    /// Port 0 takes any free one.
    pub(super) async fn listen(port: u16) -> Result<Self, AuthError> {
        let failed = |error| AuthError::Setting(format!("cannot listen on port {port}: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(failed)?;
        let uri = format!("http://{}/callback", listener.local_addr().map_err(failed)?);
        Ok(Self { listener, uri })
    }

    /// Waits for a visit that bears `state`. Any web page can make other visits, so they are
    /// turned away and change nothing.
    pub(super) async fn visit(&self, state: &str) -> Result<Visit, AuthError> {
        // Browsers open connections that they never use, so each is read on its own.
        let mut reading = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    let (stream, _) = accepted.map_err(|e| AuthError::Unavailable(e.to_string()))?;
                    reading.spawn(Visit::read(stream));
                }
                Some(read) = reading.join_next() => {
                    let Ok(Some(visit)) = read else { continue };
                    if visit.query.get("state").is_some_and(|given| given == state) {
                        return Ok(visit);
                    }
                    visit.answer("400 Bad Request", "This is not the login that was started.").await;
                }
            }
        }
    }
}

impl Visit {
    async fn read(mut stream: TcpStream) -> Option<Self> {
        let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST)).lines();
        let first = lines.next_line().await.ok()??;
        while !lines.next_line().await.ok()??.is_empty() {}
        let target = first.split(' ').nth(1)?;
        let query = target.strip_prefix("/callback?").unwrap_or_default();
        let query = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        Some(Self { query, stream })
    }

    pub(super) async fn answer(mut self, status: &str, text: &'static str) {
        let response = format!(
            "HTTP/1.1 {status}\r\ncontent-type: text/plain; charset=utf-8\r\n\
             content-length: {}\r\ncache-control: no-store\r\nconnection: close\r\n\r\n{text}",
            text.len()
        );
        // A closed tab does not undo the login.
        let _ = self.stream.write_all(response.as_bytes()).await;
    }
}
