//! JSON with comments and trailing commas.

use witgate_json::{Fault, Number};

use super::{Broken, DEEPEST, Member, Node, Value};

/// What the first tokens of a file say of its syntax.
pub(super) enum Opening {
    Json,
    /// A bracket, but no quote after it: it may be YAML's flow style.
    Either,
    Other,
}

pub(super) fn opening(source: &str) -> Opening {
    if source.trim_start().starts_with("//") || source.trim_start().starts_with("/*") {
        return Opening::Json;
    }
    let mut reader = Reader { source, at: 0 };
    let mut opening = Opening::Other;
    while let Ok(Some('{' | '[')) = reader.peek() {
        reader.at += 1;
        opening = Opening::Either;
    }
    match (&opening, reader.peek()) {
        (Opening::Either, Ok(Some('"' | '“') | None) | Err(_)) => Opening::Json,
        _ => opening,
    }
}

pub(super) fn parse(source: &str) -> Result<Node, Broken> {
    let mut reader = Reader { source, at: 0 };
    reader.peek()?.ok_or_else(Broken::empty)?;
    let root = reader.value(0)?;
    match reader.peek()? {
        None => Ok(root),
        Some(_) => Err(reader.expected("the end of the file")),
    }
}

struct Reader<'a> {
    source: &'a str,
    at: usize,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a str {
        self.source.get(self.at..).unwrap_or_default()
    }

    /// The next character that is neither white space nor in a comment.
    fn peek(&mut self) -> Result<Option<char>, Broken> {
        loop {
            // Text pasted from a web page is often indented with no-break spaces.
            let rest = self.rest().trim_start();
            self.at = self.source.len() - rest.len();
            if rest.starts_with("//") || rest.starts_with('#') {
                self.at += rest.find(['\n', '\r']).unwrap_or(rest.len());
            } else if let Some(comment) = rest.strip_prefix("/*") {
                let open = || Broken::new(self.at..self.at + 2, "unclosed comment", "add `*/`");
                self.at += comment.find("*/").ok_or_else(open)? + 4;
            } else {
                return Ok(rest.chars().next());
            }
        }
    }

    fn eat(&mut self, token: char) -> Result<bool, Broken> {
        let found = self.peek()? == Some(token);
        self.at += usize::from(found);
        Ok(found)
    }

    fn expected(&self, what: &str) -> Broken {
        let Some(found) = self.rest().chars().next() else {
            let end = self.source.trim_end().len();
            let title = format!("the file ends where JSON needs {what}");
            return Broken::new(end..end, title, "was it only partly saved?");
        };
        let fix = match found {
            '\'' | '‘' | '’' | '“' | '”' => "use straight double quotes",
            '"' | '{' | '[' if what.contains("`,`") => "is a comma missing before this?",
            _ if found.is_alphabetic() => "text goes in double quotes",
            _ => "",
        };
        let title = format!("invalid JSON: expected {what}, found `{found}`");
        Broken::new(self.at..self.at + found.len_utf8(), title, fix)
    }

    fn value(&mut self, depth: usize) -> Result<Node, Broken> {
        let first = self.peek()?;
        let start = self.at;
        let value = match first {
            Some('{' | '[') if depth == DEEPEST => return Err(Broken::too_deep(start..start + 1)),
            Some('{') => Value::Map(self.items('}', |reader| reader.member(depth + 1))?),
            Some('[') => Value::List(self.items(']', |reader| reader.value(depth + 1))?),
            Some('"') => Value::Text(self.string()?),
            _ => self.literal()?,
        };
        Ok(Node { span: start..self.at, value })
    }

    fn items<T>(
        &mut self,
        close: char,
        item: impl Fn(&mut Self) -> Result<T, Broken>,
    ) -> Result<Vec<T>, Broken> {
        self.at += 1;
        // Most lists and maps hold one item, and a large document has many.
        let mut items = Vec::with_capacity(1);
        while !self.eat(close)? {
            items.push(item(self)?);
            if !self.eat(',')? && self.peek()? != Some(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn member(&mut self, depth: usize) -> Result<Member, Broken> {
        if self.peek()? != Some('"') {
            return Err(self.expected("a key"));
        }
        let start = self.at;
        let key = self.string()?;
        let span = start..self.at;
        if !self.eat(':')? {
            return Err(self.expected("`:`"));
        }
        Ok(Member { key, span, node: self.value(depth)? })
    }

    fn string(&mut self) -> Result<String, Broken> {
        let (start, rest) = (self.at, self.rest());
        let mut escaped = true;
        let end = rest.bytes().position(|byte| {
            let closes = !escaped && byte == b'"';
            escaped = !escaped && byte == b'\\';
            closes || byte == b'\n'
        });
        let Some(token) = end.and_then(|end| rest.get(..=end)).filter(|it| it.ends_with('"'))
        else {
            return Err(Broken::new(start..start + 1, "unclosed string", "add the closing quote"));
        };
        self.at += token.len();
        let string = witgate_json::parse(token).map_err(|error| {
            let at = start + error.offset;
            let (title, fix) = match error.fault {
                Fault::LoneSurrogate => ("half of a surrogate pair", "write the character itself"),
                _ if self.source.as_bytes().get(at) == Some(&b'\\') => {
                    ("invalid escape in a string", r"a backslash is written `\\` in JSON")
                }
                _ => ("control character in a string", r"write it as an escape, such as `\t`"),
            };
            Broken::new(at..at + 2, title, fix)
        })?;
        Ok(string.as_str().unwrap_or_default().into_owned())
    }

    fn literal(&mut self) -> Result<Value, Broken> {
        let ends = |it: char| !it.is_ascii_alphanumeric() && !"+-._".contains(it);
        let word = self.rest().split(ends).next().unwrap_or_default();
        let value = match word {
            "null" => Value::Null,
            "true" => Value::Bool(true),
            "false" => Value::Bool(false),
            _ if Number::parse(word).is_some() => Value::Number(word.into()),
            "" => return Err(self.expected("a value")),
            _ => {
                let fix = "text goes in double quotes; numbers look like 12 or 0.5; \
                           true, false and null are in lower case";
                let title = format!("invalid JSON: `{word}` is not a value");
                return Err(Broken::new(self.at..self.at + word.len(), title, fix));
            }
        };
        self.at += word.len();
        Ok(value)
    }
}
