//! `witgate new`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::embedded::{self, File};
use super::language::{Language, module_name};
use super::{build, say};

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write. Its name becomes the policy's
    dir: PathBuf,
    /// The language to write it in
    #[arg(long, required_unless_present = "update_sdk")]
    lang: Option<Language>,
    /// Only replace an existing module's copy of the SDK with this witgate's
    #[arg(long, conflicts_with = "lang")]
    update_sdk: bool,
}

pub fn run(args: &Args) -> Result<()> {
    match args.lang {
        Some(language) => create(&args.dir, language),
        None => update_sdk(&args.dir),
    }
}

fn create(dir: &Path, language: Language) -> Result<()> {
    let name = module_name(dir);
    let files = [template(language, &name), embedded::sdk(language)?].concat();
    let paths = files.iter().map(|(path, _)| path.as_str());
    let mut paths = Language::found_in(dir).map(|it| it.marker()).chain(paths);
    if let Some(taken) = paths.find(|path| dir.join(path).symlink_metadata().is_ok()) {
        bail!("{} exists already, so nothing was written", dir.join(taken).display());
    }
    embedded::write(dir, &files)?;
    if language == Language::Js {
        build::js::supply_sdk(dir)?;
    }
    let source = dir.join(source(language));
    let dir = shell_word(&dir.to_string_lossy());
    say(&format!(
        "Wrote the policy `{name}`. Its rule is in {}. Next:\n\n  \
         witgate test {dir}\n  \
         witgate build {dir} -o {name}.wasm\n  \
         witgate run -p {name}.wasm -- YOUR-SERVER",
        source.display()
    ));
    Ok(())
}

fn update_sdk(dir: &Path) -> Result<()> {
    let language = Language::of(dir)?;
    let files = embedded::sdk(language)?;
    let folders = embedded::sdk_folders(language).iter().map(|folder| dir.join(folder));
    let folders: Vec<_> = folders.collect();
    if let Some(missing) = folders.iter().find(|folder| !folder.is_dir()) {
        bail!("there is no copy of the SDK at {}", missing.display());
    }
    for folder in folders {
        std::fs::remove_dir_all(&folder)
            .with_context(|| format!("cannot replace {}", folder.display()))?;
    }
    embedded::write(dir, &files)?;
    say(&format!("{} now has the SDK of witgate {}", dir.display(), env!("CARGO_PKG_VERSION")));
    Ok(())
}

fn source(language: Language) -> &'static str {
    if language == Language::Rust { "src/lib.rs" } else { language.marker() }
}

fn template(language: Language, name: &str) -> Vec<File> {
    let (folder, native, sdk) = match language {
        Language::Rust => ("rust/", "cargo test", "vendor/"),
        Language::Python => ("python/", "python3 -m unittest", "witgate_guest/"),
        Language::Js => ("js/", "node --test", "vendor/"),
    };
    let fill = |(path, text): File| {
        let path = if path.contains('/') { path.strip_prefix(folder)? } else { &path };
        // Under their real names, cargo and git would act on these two in witgate's own tree.
        let path = path.replace("Cargo.toml.in", "Cargo.toml").replace("gitignore", ".gitignore");
        let text = text
            .replace("{{name}}", name)
            .replace("{{crate}}", &name.replace('-', "_"))
            .replace("{{source}}", source(language))
            .replace("{{native}}", native)
            .replace("{{sdk}}", sdk);
        Some((path, text))
    };
    embedded::folder("host/cli/templates", "").into_iter().filter_map(fill).collect()
}

/// A path as it can be pasted into a shell.
fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
