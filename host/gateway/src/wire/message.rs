//! One JSON-RPC message, checked once and kept as text.

use std::borrow::Cow;
use std::ops::Range;

use witgate_json::{Fault, Kind, Parser, Value, fold, folds_to_same, splice, with_member};

use super::answer::{INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR};
use super::salvage;
use crate::Limits;

/// The key of `_meta` that marks a request of the stateless era.
pub(crate) const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

/// Ids and tokens are compared with those of every waiting request, so they must be short.
const ID_LIMIT: usize = 1024;

const ENVELOPE_KEYS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
const PARAMS_KEYS: [&str; 11] = [
    "name",
    "arguments",
    "_meta",
    "task",
    "taskId",
    "cursor",
    "uri",
    "requestId",
    "requestState",
    "inputResponses",
    "notifications",
];
/// The methods that the gateway must not mistake for unknown ones.
const GUARDED_METHODS: [&str; 8] = [
    "tools/call",
    "tools/list",
    "tasks/get",
    "tasks/result",
    "tasks/cancel",
    "tasks/update",
    "tasks/list",
    "subscriptions/listen",
];

/// Who wrote a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sender {
    Client,
    Server,
}

/// A request, a notification or a response that every parser reads alike.
#[derive(Clone, Debug, Default)]
pub(crate) struct Message {
    text: String,
    index: Box<Index>,
}

/// Where a message's parts are in its text.
#[derive(Clone, Debug, Default)]
struct Index {
    method: Option<Cow<'static, str>>,
    id: Option<Range<usize>>,
    params: Option<Range<usize>>,
    result: Option<Range<usize>>,
    error: Option<Range<usize>>,
    /// Each of [`PARAMS_KEYS`], so that no lookup reads through the arguments again.
    known: [Option<Range<usize>>; PARAMS_KEYS.len()],
    version: Option<Range<usize>>,
    is_2_0: bool,
}

/// Bytes that are not such a message.
#[derive(Clone, Debug)]
pub(crate) struct Malformed {
    pub(crate) code: i32,
    /// A label for metrics.
    pub(crate) kind: &'static str,
    /// It never quotes the message, so it can be logged.
    pub(crate) why: String,
    /// The id of the client's request that this was, or answered, if that can be made out.
    pub(crate) id: Option<String>,
}

impl Malformed {
    pub(crate) fn new(code: i32, kind: &'static str, why: impl Into<String>) -> Self {
        Self { code, kind, why: why.into(), id: None }
    }
}

impl Message {
    pub(crate) fn parse(
        mut bytes: Vec<u8>,
        sender: Sender,
        limits: &Limits,
    ) -> Result<Self, Malformed> {
        if sender == Sender::Server && bytes.starts_with("\u{feff}".as_bytes()) {
            bytes.drain(..3);
        }
        let of =
            |text: &str, malformed| Malformed { id: salvage::id(text, "", sender), ..malformed };
        let text = String::from_utf8(bytes).map_err(|error| {
            of(
                &String::from_utf8_lossy(error.as_bytes()),
                Malformed::new(PARSE_ERROR, "syntax", "it is not UTF-8"),
            )
        })?;
        let parser = Parser::new().depth(limits.message_depth);
        if let Err(error) =
            if sender == Sender::Server { parser.tolerant() } else { parser }.parse(&text)
        {
            let (code, kind, limit) = match error.fault {
                Fault::Expected(_) => (PARSE_ERROR, "syntax", ""),
                Fault::TooDeep(_) => (INVALID_REQUEST, "depth", "; see the limit `message_depth`"),
                _ => (INVALID_REQUEST, "ambiguous", ""),
            };
            return Err(of(&text, Malformed::new(code, kind, format!("{error}{limit}"))));
        }
        let (message, lookalike) = Self::index(text);
        match message.check(sender, lookalike) {
            Ok(()) => Ok(message),
            Err(malformed) => Err(of(&message.text, malformed)),
        }
    }

    /// Wraps text that the gateway wrote itself.
    pub(crate) fn trusted(text: String) -> Self {
        Self::index(text).0
    }

    /// Finds the members of the envelope and of `params`, and a known key that another resembles.
    fn index(text: String) -> (Self, Option<&'static str>) {
        let (mut index, mut resembled) = (Box::<Index>::default(), None);
        let span = |value: Value<'_>| {
            let start = value.text().as_ptr().addr() - text.as_ptr().addr();
            Some(start..start + value.text().len())
        };
        let mut params = None;
        for (key, value) in Value::trusted(&text).members() {
            match &*key {
                "jsonrpc" => index.is_2_0 = value.as_str().is_some_and(|version| version == "2.0"),
                "id" => index.id = span(value),
                "method" => {
                    let method = value.as_str().unwrap_or_default();
                    let guarded = GUARDED_METHODS.into_iter().find(|known| *known == method);
                    index.method =
                        Some(guarded.map_or_else(|| method.into_owned().into(), Cow::Borrowed));
                }
                "params" => (index.params, params) = (span(value), Some(value)),
                "result" => index.result = span(value),
                "error" => index.error = span(value),
                other => resembled = resembled.or(lookalike(other, &ENVELOPE_KEYS)),
            }
        }
        for (key, value) in params.into_iter().flat_map(Value::members) {
            match PARAMS_KEYS.iter().zip(&mut index.known).find(|(known, _)| **known == key) {
                Some((_, place)) => *place = span(value),
                None => resembled = resembled.or(lookalike(&key, &PARAMS_KEYS)),
            }
            if key == "_meta" {
                index.version = value.get(VERSION_KEY).and_then(span);
            }
        }
        (Self { text, index }, resembled)
    }

    fn check(&self, sender: Sender, resembled: Option<&'static str>) -> Result<(), Malformed> {
        let invalid = |kind, why: &str| Err(Malformed::new(INVALID_REQUEST, kind, why));
        match self.root().kind() {
            Kind::Object => {}
            Kind::Array => {
                return invalid("batch", "batches are not accepted; send one message at a time");
            }
            _ => return invalid("envelope", "it is not a JSON object"),
        }
        if let Some(known) = resembled {
            return invalid("ambiguous", &format!("a key differs from `{known}` only in case"));
        }
        let Some(method) = self.method() else {
            // Some servers write both, one as null.
            return match (self.result(), self.error()) {
                (Some(_), Some(_)) => invalid("ambiguous", "it has both `result` and `error`"),
                (_, Some(error)) if error.kind() != Kind::Object => {
                    invalid("envelope", "`error` is not an object")
                }
                (None, None) if self.index.result.is_none() => {
                    invalid("envelope", "it has no `method`, `result` or `error`")
                }
                _ => Ok(()),
            };
        };
        if self.index.result.is_some() || self.index.error.is_some() {
            return invalid("ambiguous", "it is both a request and a response");
        }
        if method.is_empty() {
            return invalid("envelope", "`method` is not a name");
        }
        if sender == Sender::Server {
            return Ok(());
        }
        if !self.index.is_2_0 {
            return invalid("envelope", r#"`jsonrpc` is not "2.0""#);
        }
        if self
            .member(&self.index.id)
            .is_some_and(|id| !matches!(id.kind(), Kind::String | Kind::Number))
        {
            return invalid("envelope", "`id` is neither a string nor a number");
        }
        if self.params().is_some_and(|params| params.kind() != Kind::Object) {
            return Err(Malformed::new(INVALID_PARAMS, "envelope", "`params` is not an object"));
        }
        let names =
            [self.id(), self.param(&["requestId"]), self.param(&["_meta", "progressToken"])];
        if names.into_iter().flatten().any(|name| name.text().len() > ID_LIMIT) {
            return invalid(
                "envelope",
                &format!("an id or a progress token is longer than {ID_LIMIT} bytes"),
            );
        }
        if GUARDED_METHODS.contains(&method) {
            return self.id().map_or_else(
                || invalid("envelope", &format!("`{method}` has no `id`")),
                |_| Ok(()),
            );
        }
        match GUARDED_METHODS.iter().find(|known| skeleton(known).eq(skeleton(method))) {
            Some(known) => {
                invalid("ambiguous", &format!("the method could be taken for `{known}`"))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn into_text(self) -> String {
        self.text
    }

    pub(crate) fn root(&self) -> Value<'_> {
        Value::trusted(&self.text)
    }

    /// `None` for a response.
    pub(crate) fn method(&self) -> Option<&str> {
        self.index.method.as_deref()
    }

    pub(crate) fn id(&self) -> Option<Value<'_>> {
        self.present(&self.index.id)
    }

    pub(crate) fn params(&self) -> Option<Value<'_>> {
        self.present(&self.index.params)
    }

    pub(crate) fn result(&self) -> Option<Value<'_>> {
        self.present(&self.index.result)
    }

    pub(crate) fn error(&self) -> Option<Value<'_>> {
        self.present(&self.index.error)
    }

    /// The id, if this is a request.
    pub(crate) fn request_id(&self) -> Option<Value<'_>> {
        self.id().filter(|_| self.index.method.is_some())
    }

    /// The value under these keys of `params`, unless it is null.
    pub(crate) fn param(&self, path: &[&str]) -> Option<Value<'_>> {
        let (key, rest) = path.split_first()?;
        let value = match PARAMS_KEYS.iter().zip(&self.index.known).find(|(known, _)| *known == key)
        {
            Some((_, span)) => self.member(span),
            None => self.params()?.get(key),
        };
        value?.at(rest).filter(|value| value.kind() != Kind::Null)
    }

    /// The protocol version that a request of the stateless era carries.
    pub(crate) fn version(&self) -> Option<Cow<'_, str>> {
        self.member(&self.index.version)?.as_str()
    }

    /// The message with JSON text under these keys, and every other byte as it was.
    pub(crate) fn with(&self, path: &[&str], new: &str) -> Self {
        Self::trusted(set(self.root(), path, new))
    }

    fn member(&self, span: &Option<Range<usize>>) -> Option<Value<'_>> {
        self.text.get(span.clone()?).map(Value::trusted)
    }

    fn present(&self, span: &Option<Range<usize>>) -> Option<Value<'_>> {
        self.member(span).filter(|value| value.kind() != Kind::Null)
    }
}

fn set(object: Value<'_>, path: &[&str], new: &str) -> String {
    let [key, rest @ ..] = path else { return new.into() };
    let old = object.get(key);
    let new = set(old.unwrap_or(Value::trusted("{}")), rest, new);
    old.and_then(|old| splice(object.text(), [(old, &new)]))
        .unwrap_or_else(|| with_member(object, key, &new))
}

/// The known key that a lenient parser could take `key` for. C parsers end a key at a NUL.
fn lookalike(key: &str, known: &[&'static str]) -> Option<&'static str> {
    let before_nul = key.split('\0').next().unwrap_or_default();
    known.iter().copied().find(|known| *known != key && folds_to_same(known, before_nul))
}

/// What is left of a method to a server that ignores case, padding and punctuation.
fn skeleton(method: &str) -> impl Iterator<Item = char> {
    fold(method)
        .take_while(|character| *character != '\0')
        .filter(|character| character.is_alphanumeric())
}

/// A JSON object with these members.
pub(crate) fn object<'a>(members: impl Iterator<Item = (Cow<'a, str>, Value<'a>)>) -> String {
    let members =
        members.map(|(key, value)| format!("{}:{}", witgate_json::quote(&key), value.text()));
    format!("{{{}}}", Vec::from_iter(members).join(","))
}
