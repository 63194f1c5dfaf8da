//! Each property on its fuzzing seeds, and on a fixed series of changes to them.

mod findings;

use std::cell::Cell;
use std::fs;
use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const CASES: u32 = 2000;

fn holds(target: &str, property: fn(&[u8]) -> bool) {
    let fuzz = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz");
    let files = fs::read_dir(fuzz.join("seeds").join(target)).unwrap();
    let mut seeds = Vec::from_iter(files.map(|file| fs::read(file.unwrap().path()).unwrap()));
    seeds.sort();
    seeds.iter().for_each(|seed| _ = property(seed));

    let words = fs::read_to_string(fuzz.join("words.dict")).unwrap();
    let words = Vec::from_iter(words.lines().filter_map(word));
    let edits = vec((any::<Index>(), 0..4_u8, select(words), any::<Index>(), 1..12_usize), 1..4);
    let inputs = (select(seeds), edits).prop_map(|(mut input, edits)| {
        for (at, kind, word, from, length) in edits {
            let span = |at: Index| {
                let start = at.index(input.len() + 1);
                start..input.len().min(start + length)
            };
            let (span, copy) = (span(at), input[span(from)].to_vec());
            match kind {
                0 => drop(input.splice(span.start..span.start, word)),
                1 => drop(input.splice(span.start..span.start, copy)),
                2 => drop(input.splice(span, word)),
                _ => drop(input.drain(span)),
            }
        }
        Input(input)
    });

    let (rng_seed, deep) = (RngSeed::Fixed(8), Cell::new(0));
    let config = Config { cases: CASES, rng_seed, failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&inputs, |Input(input)| {
        deep.set(deep.get() + u32::from(property(&input)));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(deep.get() > CASES / 50, "only {} inputs were accepted", deep.get());
}

struct Input(Vec<u8>);

impl std::fmt::Debug for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "b\"{}\"", self.0.escape_ascii())
    }
}

/// Reads a line of libFuzzer's dictionary, whose only escapes here are `\xNN`.
fn word(line: &str) -> Option<Vec<u8>> {
    let mut pieces = line.strip_prefix('"')?.strip_suffix('"')?.split("\\x");
    let mut word = Vec::from(pieces.next()?);
    for piece in pieces {
        word.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        word.extend(piece[2..].bytes());
    }
    Some(word)
}

#[test]
fn json_is_accepted_exactly_when_every_parser_reads_it_alike() {
    holds("json", witgate_properties::json);
}

#[test]
fn a_message_is_read_rightly_or_refused_under_its_own_id() {
    holds("message", witgate_properties::message);
}

#[test]
fn what_is_forwarded_means_to_other_parsers_what_was_judged() {
    holds("forwarded", witgate_properties::forwarded);
}

#[test]
fn lines_are_the_same_however_they_arrive() {
    holds("lines", witgate_properties::lines);
}

#[test]
fn events_are_the_standard_s_however_they_arrive() {
    holds("sse", witgate_properties::sse);
}

#[test]
fn a_response_on_a_shared_connection_ends_where_hyper_ends_it() {
    holds("response", witgate_properties::response);
}

#[test]
fn a_mirrored_header_says_only_what_the_body_does() {
    holds("headers", witgate_properties::headers);
}

#[test]
fn a_document_means_the_same_in_yaml_and_json_or_is_refused() {
    holds("document", witgate_properties::document);
}

#[test]
fn a_patched_document_says_what_was_wanted() {
    holds("patch", witgate_properties::patch);
}
