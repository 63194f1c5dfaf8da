//! Storing, searching and comparing records.

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;
use witgate_scan::{Catalog, CatalogError, Category, Entry, Outcome};

use crate::{described, observe};

fn open() -> (TempDir, Catalog) {
    let folder = tempfile::tempdir().unwrap();
    let catalog = Catalog::open(&folder.path().join("catalog.db")).unwrap();
    (folder, catalog)
}

fn store(catalog: &mut Catalog, name: &str, tools: Value) -> Outcome {
    let entry = Entry::new(observe(name, tools), "source".to_owned());
    catalog.store(&[entry], Timestamp::UNIX_EPOCH).unwrap().remove(0)
}

fn search(catalog: &Catalog, words: &str, category: Option<Category>) -> Vec<String> {
    let hits = catalog.search(words, category, 10).unwrap();
    hits.into_iter().map(|hit| hit.tool.unwrap_or(hit.server)).collect()
}

#[test]
fn a_search_needs_every_word_and_puts_names_first() {
    let (_folder, mut catalog) = open();
    let tools = json!([
        described("get_log", "Get the queries of GitHub branches"),
        described("deleteBranch", "删除分支")
    ]);
    store(&mut catalog, "forge", tools);
    store(&mut catalog, "empty-one", json!([]));
    assert_eq!(search(&catalog, "Branch", None), ["deleteBranch", "get_log"]);
    assert_eq!(search(&catalog, "forge github query", None), ["get_log"]);
    assert_eq!(search(&catalog, "branch", Some(Category::Read)), ["get_log"]);
    assert_eq!(search(&catalog, "", Some(Category::Destructive)), ["deleteBranch"]);
    for words in ["分支", "deleteBranch", "delete_branch"] {
        assert_eq!(search(&catalog, words, None), ["deleteBranch"]);
    }
    assert_eq!(search(&catalog, "empty", None), ["empty-one"]);
    assert_eq!(catalog.search("branch", None, 1).unwrap().len(), 1);
}

#[test]
fn a_search_is_text_and_never_a_query() {
    let (_folder, mut catalog) = open();
    store(&mut catalog, "a'; DROP TABLE servers; --", json!([described("get_log", "")]));
    for words in ["\"", "*", "log OR nothing", "NEAR(", "' OR 1=1 --", "text:", "\0"] {
        assert_eq!(search(&catalog, words, None), [""; 0], "{words}");
    }
    assert_eq!(search(&catalog, "\"log*\"", None), ["get_log"]);
}

#[test]
fn storing_again_reports_each_change_and_keeps_it() {
    let (folder, mut catalog) = open();
    let [kept, old] = [described("get_a", ""), described("get_old", "")];
    assert_eq!(
        store(&mut catalog, "s", json!([kept, old, described("x", "Gets it")])),
        Outcome::Added
    );
    assert_eq!(
        store(&mut catalog, "s", json!([described("x", "Gets it"), old, kept])),
        Outcome::Unchanged
    );
    let outcome =
        store(&mut catalog, "s", json!([kept, described("x", "Wipes it"), described("pay", "")]));
    let Outcome::Changed(changes) = outcome else { panic!("{outcome:?}") };
    let expected = [
        "~ grade: A -> C",
        "- get_old: gone, Read",
        "+ pay: new, Financial",
        r#"~ x: description: "Gets it" -> "Wipes it""#,
        "~ x: rated category: Read -> Destructive",
    ];
    assert_eq!(changes.iter().map(ToString::to_string).collect::<Vec<_>>(), expected);

    let reopened = Catalog::open(&folder.path().join("catalog.db")).unwrap();
    assert_eq!(
        reopened.history(&reopened.get("s").unwrap().unwrap()).unwrap(),
        [(Timestamp::UNIX_EPOCH, changes)]
    );
    assert_eq!(search(&reopened, "old", None), [""; 0]);
    assert_eq!(search(&reopened, "wipe", None), ["x"]);
}

#[test]
fn a_newer_catalogue_and_another_database_are_refused() {
    let (folder, _catalog) = open();
    let run = |file: &str, sql| {
        rusqlite::Connection::open(folder.path().join(file)).unwrap().execute_batch(sql).unwrap();
        Catalog::open(&folder.path().join(file)).unwrap_err()
    };
    assert!(matches!(run("catalog.db", "PRAGMA user_version = 2"), CatalogError::Version(2)));
    assert!(matches!(run("other.db", "CREATE TABLE mine (x)"), CatalogError::Foreign));
}
