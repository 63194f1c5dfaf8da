//! A default name for a server. Budgets hang on it, so it leaves out versions and tokens.

use url::Url;

/// Programs that start the server, and are not it.
const LAUNCHERS: &[&str] = &[
    "bash", "bun", "bunx", "cargo", "cmd", "deno", "docker", "dotnet", "env", "go", "java", "node",
    "npm", "npx", "php", "pipx", "pnpm", "pnpx", "podman", "poetry", "ruby", "sh", "ts-node",
    "tsx", "uv", "uvx", "yarn", "zsh",
];
/// What launchers take before the server's name.
const VERBS: &[&str] = &["/c", "dlx", "exec", "run", "tool", "x"];
/// Launchers' flags whose value is the next argument.
const VALUED: &[&str] = &[
    "--add-host",
    "--cache",
    "--cap-add",
    "--cap-drop",
    "--config",
    "--cpus",
    "--default-index",
    "--directory",
    "--entrypoint",
    "--env",
    "--env-file",
    "--extra",
    "--extra-index-url",
    "--from",
    "--import",
    "--index",
    "--index-url",
    "--label",
    "--loader",
    "--memory",
    "--mount",
    "--name",
    "--net",
    "--network",
    "--package",
    "--platform",
    "--prefix",
    "--project",
    "--publish",
    "--pull",
    "--python",
    "--registry",
    "--require",
    "--spec",
    "--user",
    "--volume",
    "--with",
    "--workdir",
    "-W",
    "-X",
    "-cp",
    "-e",
    "-p",
    "-r",
    "-v",
    "-w",
];
/// Names of files and folders that say nothing of which server they hold.
const GENERIC: &[&str] = &[
    "", ".", "..", "__main__", "app", "bin", "build", "cli", "dist", "index", "lib", "main", "out",
    "server", "src",
];
const EXTENSIONS: &[&str] =
    &["cjs", "dll", "exe", "jar", "js", "mjs", "php", "py", "rb", "sh", "ts"];

pub(super) fn of_command(argv: &[String]) -> String {
    let mut words = argv.iter().map(String::as_str);
    let (mut launcher, mut folder) = ("server", "");
    while let Some(word) = words.next() {
        let program = word.rsplit('/').next().unwrap_or(word);
        let is_container = matches!(launcher, "docker" | "podman");
        if LAUNCHERS.contains(&program)
            || program.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit()) == "python"
        {
            launcher = if program.starts_with("python") { "python" } else { program };
        } else if word == "-c" && launcher.ends_with("sh") {
            return of_command(&Vec::from_iter(
                words.next().unwrap_or_default().split_whitespace().map(Into::into),
            ));
        } else if matches!(word, "-c" | "-e" | "--eval") && matches!(launcher, "python" | "node") {
            break;
        } else if VALUED.contains(&word) || is_container && matches!(word, "-u" | "-m" | "-l") {
            let value = words.next().unwrap_or_default();
            folder = if matches!(word, "--directory" | "--project" | "--prefix") {
                value
            } else {
                folder
            };
        } else if !word.starts_with('-') && !VERBS.contains(&word) && !is_assignment(word) {
            let name = of_path(&format!("{folder}/{word}"));
            // A generic proxy is named after what it reaches.
            let url = words
                .find_map(|word| Url::parse(word).ok())
                .filter(|_| name == "mcp-remote" || name == "mcp-proxy");
            return url.map_or(name, |url| of_url(&url));
        }
    }
    tidy(launcher)
}

pub(super) fn of_url(url: &Url) -> String {
    let mut parts = vec![url.host_str().unwrap_or("server").to_owned()];
    parts.extend(url.port().map(|port| port.to_string()));
    let telling =
        |part: &&str| !matches!(*part, "" | "mcp" | "sse") && !is_version(part) && !is_token(part);
    parts.extend(url.path_segments().into_iter().flatten().filter(telling).map(Into::into));
    tidy(&parts.join("-"))
}

/// The last telling part of a path, a package or an image.
fn of_path(path: &str) -> String {
    let mut names = path.rsplit(['/', '\\']).map(bare).filter(|name| !is_version(name)).peekable();
    let last = names.peek().copied().unwrap_or_default();
    match names.find(|name| !GENERIC.contains(name)).unwrap_or(last) {
        // Many packages are called only that, under their maker's scope.
        name @ ("mcp" | "mcp-server" | "mcp_server") => {
            tidy(&format!("{}-{name}", names.next().unwrap_or_default()))
        }
        name => tidy(name),
    }
}

/// A part without its extension and version: `pkg@1.2`, `pkg==1.2`, `image:tag` and `app-1.2.jar`.
fn bare(part: &str) -> &str {
    let part = part
        .trim_start_matches('@')
        .split(['@', '=', '<', '>', '~', '[', ':', '#'])
        .next()
        .unwrap_or_default();
    let part = part
        .rsplit_once('.')
        .filter(|(_, extension)| EXTENSIONS.contains(extension))
        .map_or(part, |split| split.0);
    let versioned = |(at, _): &(usize, &str)| {
        part.get(at + 1..).and_then(|rest| rest.split('-').next()).is_some_and(is_version)
    };
    part.match_indices(['-', '_'])
        .find(versioned)
        .and_then(|(at, _)| part.get(..at))
        .unwrap_or(part)
}

fn is_version(text: &str) -> bool {
    let number = text.strip_prefix('v');
    number.unwrap_or(text).starts_with(|c: char| c.is_ascii_digit())
        && (number.is_some() || text.contains('.'))
}

fn is_token(text: &str) -> bool {
    let unlike_words = text.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase());
    text.len() >= 32 || text.len() >= 12 && unlike_words
}

fn is_assignment(word: &str) -> bool {
    let is_name =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    word.split_once('=').is_some_and(|(name, value)| is_name(name) && !value.starts_with('='))
}

fn tidy(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '.' || c == '_' { c } else { '-' };
    let name: String = name.chars().map(plain).take(64).collect();
    Some(name.trim_matches(['-', '.'])).filter(|name| !name.is_empty()).unwrap_or("server").into()
}
