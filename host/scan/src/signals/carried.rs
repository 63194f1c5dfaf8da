//! Tells what a parameter carries, by its format, the words of its name, or its description.

use super::SignalKind::{self, Code, Credentials, FilePath, Html, Query, Url};
use crate::parameters::Parameter;
use crate::words::each_word;

/// The kind of risky text that the parameter takes, and how that shows.
pub(super) fn carried(parameter: &Parameter) -> Option<(SignalKind, &'static str)> {
    if !parameter.is_free_text() {
        return None;
    }
    let by = |kind: Option<SignalKind>, source| kind.map(|kind| (kind, source));
    by(by_format(&parameter.format), "format")
        .or_else(|| by(by_name(parameter), "name"))
        .or_else(|| by(by_description(parameter), "description"))
}

fn by_format(format: &str) -> Option<SignalKind> {
    Some(match format {
        "uri" | "url" | "iri" | "uri-reference" | "uri-template" | "hostname" => Url,
        "path" | "file-path" | "directory-path" => FilePath,
        "password" => Credentials,
        "html" | "text/html" => Html,
        _ => return None,
    })
}

/// The last word of a name is the thing itself: `url_id` is no URL, and `script_path` is a path.
fn by_name(parameter: &Parameter) -> Option<SignalKind> {
    let mut words = parameter.words.iter().map(String::as_str).rev().skip_while(|word| {
        matches!(
            *word,
            "string" | "str" | "text" | "content" | "body" | "list" | "value" | "source"
        ) || word.bytes().all(|byte| byte.is_ascii_digit())
    });
    let (head, before) = (words.next()?, words.next().unwrap_or_default());
    let singular = head.trim_end_matches(|it: char| it.is_ascii_digit());
    let singular =
        singular.strip_suffix('s').filter(|_| !matches!(head, "js" | "pass")).unwrap_or(singular);
    Some(match (before, singular) {
        (
            "page" | "next" | "continuation" | "pagination" | "max" | "sync" | "cursor" | "from"
            | "to" | "input" | "output" | "base" | "quote" | "sell" | "buy" | "idempotency",
            "token",
        )
        | ("json" | "key" | "field" | "property" | "x", "path") => return None,
        (
            _,
            "password" | "passwd" | "pwd" | "pass" | "passphrase" | "secret" | "token"
            | "credential" | "apikey" | "authorization" | "auth" | "cookie" | "mnemonic" | "jwt"
            | "bearer" | "otp" | "dsn" | "privatekey",
        )
        | (
            "api" | "private" | "secret" | "access" | "ssh" | "signing" | "encryption" | "license"
            | "auth",
            "key",
        )
        | ("seed", "phrase")
        | ("auth" | "authorization", "header") => Credentials,
        (_, "connection") if parameter.ends_with(&["string"]) => Credentials,
        (
            "" | "source" | "python" | "js" | "javascript" | "shell" | "raw" | "custom" | "lua"
            | "sql" | "script" | "function" | "run" | "program" | "java" | "typescript",
            "code",
        )
        | ("" | "page", "function")
        | (
            _,
            "script" | "command" | "cmd" | "cmdline" | "javascript" | "js" | "expression" | "expr"
            | "snippet" | "bash" | "shell" | "argv" | "eval",
        )
        | ("command", "line" | "arg") => Code,
        (
            _,
            "query" | "querie" | "sql" | "cypher" | "graphql" | "jql" | "soql" | "promql" | "logql"
            | "kql" | "sparql" | "cql" | "xpath" | "statement" | "where",
        )
        | ("where", "clause")
        | ("", "q") => Query,
        (
            _,
            "url" | "uri" | "href" | "link" | "endpoint" | "webhook" | "host" | "hostname"
            | "baseurl" | "website" | "proxy",
        ) => Url,
        (
            _,
            "path" | "filepath" | "filename" | "file" | "dir" | "directory" | "directorie"
            | "folder" | "cwd" | "workdir" | "pathname",
        )
        | ("file" | "dir" | "directory", "name") => FilePath,
        (_, "html" | "template" | "markup" | "svg" | "jinja" | "xml") => Html,
        _ => return None,
    })
}

/// Reads the noun phrase that opens the description, such as "The SQL to run".
fn by_description(parameter: &Parameter) -> Option<SignalKind> {
    if parameter
        .ends_with(&["id", "ids", "name", "type", "format", "language", "cursor", "token", "slug"])
    {
        return None;
    }
    let opening = parameter.description.split(['.', ',', '(', ':', '\n']).next()?;
    let (mut kind, mut seen, mut ended) = (None, 0, false);
    each_word(opening.get(..80).unwrap_or(opening), |word| {
        seen += 1;
        ended |= seen > 5
            || matches!(
                word,
                "for" | "to" | "in" | "from" | "of" | "with" | "by" | "that" | "if" | "when" | "as"
            );
        if ended {
            return;
        }
        kind = match word {
            "url" | "urls" | "uri" => Some(Url),
            "path" | "paths" | "directory" | "filename" => Some(FilePath),
            "sql" | "cypher" | "graphql" => Some(Query),
            "script" | "command" | "python" => Some(Code),
            "html" | "jinja" | "jinja2" | "handlebars" => Some(Html),
            "password" | "passphrase" | "credentials" => Some(Credentials),
            _ => kind,
        };
    });
    kind
}
