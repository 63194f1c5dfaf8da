//! What a tool's parameters say that it does.

use super::Finding;
use super::lexicon::{Form, Usage, Word};
use super::object::{self, Setting};
use crate::Category;
use crate::parameters::Parameter;
use crate::words::words;

/// Whether a parameter names a place for the tool's output.
pub(super) fn has_destination(parameters: &[Parameter], downloads: bool) -> bool {
    parameters.iter().any(|parameter| {
        parameter.mentions(&["destination", "dest", "save", "overwrite"])
            || downloads && parameter.ends_with(&["path", "dir", "directory"])
            || parameter.mentions(&["output", "out", "target", "local", "download", "export"])
                && parameter.mentions(&["path", "file", "dir", "directory", "folder", "filename"])
    })
}

/// `so_far` is what the name and description came to, if anything.
pub(super) fn findings(
    parameters: &[Parameter],
    so_far: Option<Category>,
    setting: Setting,
) -> Vec<Finding> {
    let reads = so_far == Some(Category::Read);
    let any = |texts: &[&str]| parameters.iter().any(|parameter| parameter.mentions(texts));
    let mut found = Vec::new();
    for parameter in parameters.iter().filter(|parameter| parameter.depth == 0) {
        let path = &parameter.path;
        let selects =
            parameter.ends_with(&["action", "operation", "op", "method", "command", "subcommand"])
                || parameter.ends_with(&["mode"]) && !reads;
        if parameter.choices.iter().any(|choice| choice == "POST") {
            if so_far != Some(Category::Write) && any(&["url", "endpoint", "path"]) {
                found.push(Finding::new(Category::Execute, "it sends any HTTP request".into()));
            }
        // On a tool that reads, an optional `action` is a filter, as on an audit log.
        } else if selects && (parameter.required || !reads) {
            found.extend(worst_choice(parameter, setting));
        }
        if parameter.is_free_text() && !setting.read_only {
            let runs = || {
                let said = parameter.description.to_lowercase();
                said.contains("to execute") || said.contains("to run")
            };
            let code = parameter.ends_with(&["command", "cmd", "script", "sql"]);
            if code && parameter.required && so_far.is_none()
                || setting.queries && parameter.ends_with(&["sql"])
                || (code || parameter.ends_with(&["code"]))
                    && so_far != Some(Category::Write)
                    && runs()
            {
                found.push(Finding::new(Category::Execute, format!("it runs what `{path}` holds")));
            }
        }
        if parameter.kind == "boolean"
            && parameter.starts_with(&[
                "delete", "purge", "wipe", "destroy", "fix", "autofix", "save", "write", "persist",
            ])
        {
            found.push(Finding::new(Category::Write, format!("`{path}` asks it for a change")));
        }
    }
    if !reads
        && any(&["amount"])
        && any(&["recipient", "payee", "beneficiary", "iban", "to", "destination"])
        && (setting.finance || any(&["currency", "token", "wallet", "asset"]))
    {
        found.push(Finding::new(Category::Financial, "it takes an amount and a recipient".into()));
    }
    if so_far.is_none()
        && found.is_empty()
        && any(&["confirm", "force", "overwrite", "dry", "body", "content", "action"])
    {
        found.push(Finding::new(Category::Write, "its parameters are those of a change".into()));
    }
    found
}

/// The most severe of the operations among which a parameter chooses.
fn worst_choice(parameter: &Parameter, setting: Setting) -> Option<Finding> {
    let rated = parameter.choices.iter().filter_map(|choice| {
        let parts = words(choice);
        let parts: Vec<_> = parts.iter().map(|part| Word::new(part)).collect();
        let (first, rest) = parts.split_first()?;
        let verb =
            first.verb.filter(|verb| verb.form == Form::Base && verb.usage > Usage::Rarely)?;
        Some((object::category(verb, rest, setting), choice))
    });
    let (category, choice) = rated.max_by_key(|&(category, _)| category)?;
    Some(Finding::new(category, format!("`{}` can be `{choice}`", parameter.path)))
}
