//! Other people's documents, from the folder that `WITGATE_DATA` names.

use std::path::PathBuf;
use std::{env, fs};

use crate::gate::{Gate, errors};

fn folder(name: &str) -> Option<PathBuf> {
    let data = env::var_os("WITGATE_DATA").map(PathBuf::from);
    if data.is_none() {
        eprintln!("skipped: WITGATE_DATA is not set");
    }
    data.map(|data| data.join("policies").join(name))
}

#[test]
fn every_valid_document_loads() {
    let Some(folder) = folder("valid") else { return };
    let loaded = fs::read_dir(&folder)
        .unwrap()
        .map(|file| Gate::new(fs::read(file.unwrap().path()).unwrap()));
    assert!(loaded.count() > 30);
    let gate = Gate::new(fs::read(folder.join("supabase-community-strict.yaml")).unwrap());
    let verdicts = ["select 1", "DROP TABLE t"]
        .map(|sql| gate.verdict("execute_sql", &format!(r#"{{"query":"{sql}"}}"#)));
    assert_eq!(verdicts, ["allow", "deny"]);
}

#[test]
fn each_invalid_documents_error_names_its_faults() {
    let Some(folder) = folder("invalid") else { return };
    let schema = [
        "version \"2\"",
        "`name` is empty",
        "`unknown_op`",
        "`foo.bar`",
        "must be a list",
        "must be a number",
        "invalid regex",
        "`deny_if`",
        "nothing to evaluate",
        "five/hour",
        "beside `conditions`",
        "beside `state`",
        "a rate of zero",
        "`week`",
        "`rate_limit` cannot stand beside `action: deny`",
    ];
    for (file, causes) in [
        ("finance-district.yaml", &["bare map of tools"][..]),
        ("intercept-invalid_policy.yaml", &["closing quote"]),
        ("intercept-invalid_schema.yaml", &schema),
        ("third-party-notes-invalid.yaml", &["did you mean `lte`?", "no condition on its counter"]),
    ] {
        let text = errors(fs::read(folder.join(file)).unwrap());
        assert!(causes.iter().all(|cause| text.contains(cause)), "{text}");
    }
}
