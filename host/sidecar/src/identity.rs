//! Who is calling, on the proxy's word, unless the request could steer the proxy.

use http::{HeaderMap, StatusCode};
use witgate_runtime::Caller;

use crate::Sidecar;
use crate::answer::Problem;

const LONGEST: usize = 256;
/// Envoy obeys these from a client that it takes for internal.
const REPEATING: [&str; 3] =
    ["x-envoy-retry-on", "x-envoy-retry-grpc-on", "x-envoy-hedge-on-per-try-timeout"];

impl Sidecar {
    pub(crate) fn caller(&self, headers: &HeaderMap) -> Result<Caller, Problem> {
        if let Some(name) = REPEATING.iter().find(|name| headers.contains_key(**name)) {
            let why = format!("the header `{name}` could make Envoy send a call more than once");
            return Err(Problem::bad_request(&why));
        }
        let Some(header) = &self.identity_header else {
            return Ok(Caller::new(self.core.server(), Caller::LOCAL));
        };
        let refuse = |fault: &str| {
            let why = format!("the header `{header}`, which names the caller, {fault}");
            Err(Problem::new(StatusCode::FORBIDDEN, why))
        };
        let mut values = headers.get_all(header).iter();
        let Some(value) = values.next() else { return refuse("is missing") };
        // Proxies join repeats with a comma, and then the client may have chosen one of them.
        if values.next().is_some() || value.as_bytes().contains(&b',') {
            return refuse("is repeated or has a comma");
        }
        match str::from_utf8(value.as_bytes()) {
            Ok(name) if is_usable(name) => Ok(Caller::new(self.core.server(), name)),
            _ => refuse(&format!("must be 1 to {LONGEST} bytes of printable UTF-8")),
        }
    }
}

fn is_usable(name: &str) -> bool {
    (1..=LONGEST).contains(&name.len())
        && name.trim() == name
        && !name.contains(char::is_control)
        && witgate_json::printable(name) == name
}
