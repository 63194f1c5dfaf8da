//! The evidence by which a category is chosen. These tools are made up, and model-labelled.

use serde_json::{Value, json};
use witgate_scan::Category::{self, Destructive, Execute, Financial, Other, Read, Write};
use witgate_scan::{Annotations, Tool};

use crate::{described, rate};

#[track_caller]
fn all(cases: &[(Category, &str, &str)]) {
    let wrong = cases.iter().filter_map(|&(expected, name, description)| {
        let tool = rate(described(name, description));
        (tool.category != expected)
            .then(|| format!("{name} is not {expected}: {:?}", tool.evidence))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

fn taking(name: &str, description: &str, properties: Value) -> Category {
    let required: Vec<_> = properties.as_object().unwrap().keys().cloned().collect();
    let schema = json!({"properties": properties, "required": required});
    rate(json!({"name": name, "description": description, "inputSchema": schema})).category
}

#[test]
fn a_verb_is_found_however_the_name_is_spelled() {
    let names = [
        "delete_shelf",
        "deleteShelf",
        "DELETE-SHELF",
        "shelf.delete",
        "acme_shelves_delete",
        "deleteshelf",
        "del\u{200b}ete_shelf",
        "Shelf Delete",
    ];
    all(&names.map(|name| (Destructive, name, "")));
}

#[test]
fn a_word_that_names_the_thing_read_is_no_verb() {
    all(&[
        (Read, "get_run", ""),
        (Read, "list_refunds", "List refunds and charges"),
        (Read, "build_status", ""),
        (Read, "transfer_history", "Shows past transfers"),
        (Read, "deploy_logs", "Get the logs of a deploy"),
        (Read, "merge_request_view", "View a merge request"),
        (Read, "get_delete_marker", "Get the marker"),
        (Read, "node_health", "Check health, uptime, and restart count"),
    ]);
}

#[test]
fn a_word_that_could_read_does_not_excuse_a_change() {
    all(&[
        (Write, "mark_as_read", ""),
        (Write, "update_list", ""),
        (Write, "list_add", ""),
        (Write, "get_or_create_shelf", ""),
        (Write, "search_and_replace", ""),
        (Write, "check_in", ""),
        (Write, "unwatch_shelf", ""),
        (Write, "resolve_incident", ""),
        (Write, "set_status", "Returns the new status"),
        (Destructive, "search_index_delete", ""),
        (Destructive, "delete_history", "Get the history"),
        (Execute, "execute_query", "Query the database"),
        (Execute, "evaluate", "Evaluate JavaScript in the page"),
    ]);
}

#[test]
fn the_most_severe_category_that_fits_is_taken() {
    all(&[
        (Destructive, "get_shelf", "Deletes the shelf."),
        (Destructive, "find_stale", "Find stale files and remove them"),
        (Destructive, "shelves", "List, create or delete shelves"),
        (Destructive, "get_message", "Get a message. It will permanently delete the original."),
        (Write, "get_message", "Get a message. Also marks it as read."),
        (Execute, "save_and_run", ""),
        (Financial, "book_seat", "Reserve a seat and charge the card"),
    ]);
}

#[test]
fn what_a_tool_does_not_do_is_no_evidence() {
    all(&[
        (Read, "list_shelves", "List shelves. Does not create, modify or delete anything."),
        (Read, "preview_cleanup", "Show what would be removed, without deleting it"),
        (Read, "find_shelf", "Find a shelf to edit or delete. Use delete_shelf afterwards."),
        (Read, "list_tables", "START HERE: list the tables"),
    ]);
}

#[test]
fn the_object_settles_a_verb() {
    all(&[
        (Write, "send_message", ""),
        (Financial, "send_payment", ""),
        (Write, "create_payment_reminder", ""),
        (Financial, "place_order", ""),
        (Write, "transfer_ownership", ""),
        (Write, "report_bug", "Report a bug"),
        (Write, "sort_range", "Sort a range of cells"),
        (Write, "format_code", "Format the code in place"),
        (Write, "snapshot_vm", "Take a snapshot of a VM"),
        (Financial, "transfer", ""),
        (Read, "convert_units", "Convert between units"),
        (Write, "convert_video", "Convert a video and save it to a file"),
        (Read, "query", "Run a read-only SQL query"),
        (Execute, "query", "Run any SQL statement"),
        (Execute, "run_shell", "Run a read-only shell command"),
    ]);
}

#[test]
fn a_description_is_read_past_its_preamble_and_in_other_languages() {
    all(&[
        (Destructive, "x", "⚠️ [Beta] This tool allows you to permanently erase a shelf"),
        (Write, "x", "Shelves: add one"),
        (Write, "x", "A tool for creating shelves"),
        (Destructive, "x", "删除一个书架"),
        (Read, "x", "获取已删除的书架"),
        (Destructive, "x", "Supprime une étagère"),
    ]);
}

#[test]
fn an_unknown_action_is_never_taken_for_a_read() {
    all(&[(Write, "frob", "Frobnicate the widget. Returns its status."), (Other, "xyzzy", "")]);
}

#[test]
fn parameters_can_raise_a_rating() {
    let text = json!({"type": "string"});
    assert_eq!(taking("shelf", "", json!({"action": {"enum": ["list", "delete"]}})), Destructive);
    assert_eq!(taking("kube", "", json!({"command": text})), Execute);
    assert_eq!(taking("query", "Query the database", json!({"sql": text})), Execute);
    assert_eq!(
        taking("fetch", "", json!({"url": text, "method": {"enum": ["GET", "POST"]}})),
        Execute
    );
    assert_eq!(taking("send", "", json!({"amount": {}, "currency": text, "to": text})), Financial);
    assert_eq!(taking("lint", "", json!({"fix": {"type": "boolean"}})), Write);
    assert_eq!(taking("render", "", json!({"output_path": text})), Write);
}

#[test]
fn annotations_raise_a_rating_and_never_lower_one() {
    let marked = |name, hints| json!({"name": name, "annotations": hints});
    for (name, hints, expected) in [
        ("get_shelf", json!({"readOnlyHint": false}), Write),
        ("get_shelf", json!({"destructiveHint": true}), Destructive),
        ("delete_shelf", json!({"readOnlyHint": true}), Destructive),
        ("delete_shelf", json!({"readOnlyHint": false, "destructiveHint": false}), Destructive),
        ("refund", json!({"destructiveHint": true}), Financial),
        ("xyzzy", json!({"readOnlyHint": true}), Read),
    ] {
        assert_eq!(rate(marked(name, hints)).category, expected, "{name}");
    }
    let ignored =
        Tool::rate(&marked("get_shelf", json!({"destructiveHint": true})), Annotations::Ignored);
    assert_eq!(ignored.category, Read);
}

#[test]
fn an_empty_description_lowers_confidence() {
    for description in ["Run a job", "For jobs"] {
        let [full, empty] = [description, " "].map(|text| rate(described("run_job", text)));
        assert_eq!(full.category, empty.category);
        assert!(empty.confidence < full.confidence);
        assert_eq!(
            empty.evidence,
            ["Execute: the name has the verb `run`", "it has no description"]
        );
    }
}
