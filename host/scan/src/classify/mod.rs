//! Rates a tool by the verbs of its name and description, its parameters and its annotations.

mod description;
mod inputs;
mod lexicon;
mod name;
mod object;
mod unspaced;

use serde_json::Value;

use self::description::Description;
use self::lexicon::{Form, Sense, Trait, Usage, Word, join_phrases};
use self::object::Setting;
use crate::Category::{self, Destructive, Other, Read, Write};
use crate::parameters::Parameter;
use crate::words::{is_invisible, words};

/// Each word of a name is weighed against the others, and no client shows a name this long.
const MOST_NAME_WORDS: usize = 256;

/// One piece of evidence.
struct Finding {
    category: Category,
    reason: String,
    /// Whether the word could hardly have been a noun.
    strong: bool,
}

impl Finding {
    fn new(category: Category, reason: String) -> Self {
        Self { category, reason, strong: false }
    }
}

pub(crate) struct Rating {
    pub category: Category,
    pub confidence: f64,
    pub evidence: Vec<String>,
    /// Whether the server's annotations made the category more severe.
    pub raised: bool,
}

pub(crate) fn classify(
    name: &str,
    description: &str,
    parameters: &[Parameter],
    annotations: Option<&Value>,
) -> Rating {
    let mut name_words = words(name);
    name_words.truncate(MOST_NAME_WORDS);
    let mut name = name::unglue(&name_words);
    join_phrases(&mut name);
    let mut lower = description.to_lowercase();
    lower.retain(|character| !is_invisible(character));
    let prose = Description::new(&lower);
    let setting = setting(&name, &prose, parameters);

    let actions = prose.main_actions();
    let lead = actions.first().map(|it| (object::category(it.verb, it.object, setting), it.verb));
    let named = name::findings(&name, lead, setting);
    let named_as = worst(&named);
    let mut described = Vec::new();
    for (index, action) in actions.iter().enumerate() {
        let mut finding = action.finding(setting, if index == 0 { "leads with" } else { "adds" });
        // `get_report` may well "generate a report", and `search` may "run a query".
        let only_returns = action.verb.sense == Sense::Produce && !setting.keeps
            || object::is_light_read(action.verb, action.object, setting)
            || index == 0
                && action.verb.usage == Usage::Rarely
                && named.iter().any(|it| it.strong)
                && !action.object.first().is_some_and(|word| word.is(Trait::Determiner));
        if named_as == Some(Read) && only_returns {
            finding.category = Read;
        }
        // `Create a branch and start it` is still about creating, so a vague verb does not raise.
        let vague = matches!(
            action.verb.stem,
            "perform"
                | "conduct"
                | "initiate"
                | "begin"
                | "start"
                | "build"
                | "call"
                | "trigger"
                | "simulate"
        );
        if vague && named_as == Some(Write) && finding.category == Category::Execute {
            finding.category = Write;
        }
        described.push(finding);
    }
    described.extend(unspaced::finding(&lower));
    if actions.is_empty() && named_as <= Some(Read) {
        described.extend(unknown_verb(&name, prose.opening()));
    }
    let stated = named_as.max(worst(&described));
    let agreed = named_as.is_some() && named_as == worst(&described);

    let mut findings = named;
    findings.append(&mut described);
    findings.extend(side_effects(&prose, stated, setting));
    findings.extend(inputs::findings(parameters, stated, setting));
    if findings.is_empty() {
        findings.push(without_verbs(&name, &prose));
    }
    let category = worst(&findings).unwrap_or(Other);
    let mut percent = match stated {
        _ if category == Other => 20,
        Some(stated) if stated == category && agreed => 90,
        Some(stated) if stated == category => 70,
        Some(_) => 55,
        None => 45,
    };
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.category));
    let mut evidence: Vec<_> =
        findings.iter().map(|it| format!("{}: {}", it.category, it.reason)).collect();
    evidence.dedup();
    if description.trim().is_empty() {
        percent = percent * 2 / 3;
        evidence.push("it has no description".to_owned());
    }
    let rating =
        Rating { category, confidence: f64::from(percent) / 100.0, evidence, raised: false };
    match annotations {
        Some(annotations) => annotated(rating, annotations),
        None => rating,
    }
}

fn worst(findings: &[Finding]) -> Option<Category> {
    findings.iter().map(|finding| finding.category).max()
}

fn setting(name: &[Word<'_>], prose: &Description<'_>, parameters: &[Parameter]) -> Setting {
    let opening = prose.opening();
    let near = || name.iter().chain(opening);
    let to_disk = |words: &[Word<'_>]| {
        let mut after = words.iter().skip_while(|word| !word.among(&["to", "into", "as"]));
        after.any(|word| word.among(&["file", "disk", "folder", "directory", "local", "path"]))
    };
    Setting {
        finance: near()
            .any(|word| word.is(Trait::Finance) || word.is(Trait::Money) && word.verb.is_none())
            || parameters.iter().any(|it| it.mentions(&["amount", "currency", "price", "wallet"])),
        keeps: inputs::has_destination(parameters, name.iter().any(|word| word.text == "download"))
            || to_disk(opening)
            || opening.windows(2).any(|pair| pair.iter().map(|word| word.text).eq(["in", "place"]))
            || near().any(|word| word.text == "snapshot")
                && near().any(|word| word.among(&["vm", "volume", "disk", "database", "instance"]))
            || prose.affirms(&["saves", "saved", "save", "writes", "written", "stores"]),
        code: near().any(|word| word.is(Trait::Code)),
        read_only: name.iter().any(|word| word.text == "readonly")
            || prose.affirms(&["readonly"])
                && !prose.affirms(&["write", "insert", "update", "default", "mode"])
            || opening.iter().any(|word| word.text == "select")
                && !prose.words().iter().any(|word| word.among(&["insert", "update", "delete"])),
        queries: name.iter().filter_map(|word| word.verb).map(|verb| verb.stem).eq(["query"]),
        drags: near().any(|word| word.text.starts_with("drag")),
    }
}

/// Verbs with which a description tells how a tool behaves, rather than what it changes.
const DESCRIPTIVE: &[&str] = &[
    "handle",
    "call",
    "apply",
    "combine",
    "follow",
    "put",
    "accept",
    "reject",
    "raise",
    "navigate",
    "connect",
    "enable",
    "allow",
    "expose",
    "respond",
    "reduce",
    "improve",
    "authenticate",
    "retry",
    "expire",
    "operate",
    "enrich",
    "organize",
    "confirm",
    "truncate",
    "scroll",
];

/// What the sentences after the first admit to.
fn side_effects(
    prose: &Description<'_>,
    stated: Option<Category>,
    setting: Setting,
) -> Vec<Finding> {
    let for_good = prose.affirms(&["permanently", "irreversible", "irreversibly"]);
    let mut found = Vec::new();
    for action in prose.later_actions().filter(|action| action.verb.mutates()) {
        let mut finding = action.finding(setting, "goes on with");
        let determined = action.object.first().is_some_and(|word| word.is(Trait::Determiner));
        let incidental = object::is_light_read(action.verb, action.object, setting)
            || DESCRIPTIVE.contains(&action.verb.stem);
        if incidental || !determined && action.verb.usage < Usage::Always {
            continue;
        }
        // Such sentences mostly tell how the work is done, so alone they show no more than a change.
        if !(finding.category == Destructive && (for_good || determined && stated <= Some(Read))) {
            finding.category = Write;
        }
        found.push(finding);
    }
    if stated == Some(Write) && prose.opening().iter().any(|word| word.text == "irreversibly") {
        found.push(Finding::new(Destructive, "the description calls it irreversible".to_owned()));
    }
    found
}

/// A leading word that stands or ends as a verb does. An unknown action is taken for a change.
fn unknown_verb(name: &[Word<'_>], opening: &[Word<'_>]) -> Option<Finding> {
    let [word, next, ..] = opening else { return None };
    let known = [Trait::Info, Trait::Filler, Trait::Aside].into_iter().any(|it| word.is(it));
    let stem = word.text.trim_end_matches('s');
    let acts =
        next.is(Trait::Determiner) || ["ize", "ify", "ifie"].iter().any(|end| stem.ends_with(end));
    let reads =
        name.iter().any(|it| it.is(Trait::Info) || it.verb.is_some_and(|verb| !verb.mutates()));
    let named = name.iter().any(|it| it.text == stem);
    let reason = || format!("the description leads with the unknown verb `{}`", word.text);
    (acts && !known && (named || !reads)).then(|| Finding::new(Write, reason()))
}

/// A tool that is named and described by nouns mostly returns the thing named.
fn without_verbs(name: &[Word<'_>], prose: &Description<'_>) -> Finding {
    let opening = prose.opening();
    let changes = |word: &&Word<'_>| {
        word.verb.is_some_and(|verb| {
            verb.mutates() && verb.usage == Usage::Always && verb.form != Form::Third
        })
    };
    let mut plain = opening.iter().take_while(|word| !word.is(Trait::Aside));
    if let Some(word) = plain.find(changes) {
        return Finding::new(Write, format!("the description mentions `{}`", word.text));
    }
    // A name that starts as its description does may be a verb and its object, and then
    // a later "returns" says nothing.
    let echoed = name.first().zip(opening.first()).is_some_and(|(a, b)| b.text.starts_with(a.text));
    let said = if echoed { opening } else { prose.words() };
    let reports = |word: &&Word<'_>| {
        word.is(Trait::Info) || word.verb.is_some_and(|verb| verb.sense == Sense::Is(Read))
    };
    match name.iter().chain(said).find(reports) {
        Some(word) => Finding::new(Read, format!("it speaks of `{}`, and of no action", word.text)),
        None => Finding::new(Other, "nothing says what it does".to_owned()),
    }
}

/// A server is believed when it says that a tool is dangerous, and not when it says the opposite.
fn annotated(mut rating: Rating, annotations: &Value) -> Rating {
    let hint = |key| annotations.get(key).and_then(Value::as_bool);
    let found = rating.category;
    let (claimed, claim) = match (hint("readOnlyHint"), hint("destructiveHint")) {
        // `destructiveHint` has no meaning on a read-only tool, and some SDKs set it by default.
        (Some(true), _) => (Read, "read-only"),
        (_, Some(true)) => (Destructive, "destructive"),
        (Some(false), _) => (Write, "not read-only"),
        (None, _) => return rating,
    };
    if claimed > found || found == Other {
        rating.category = claimed;
        rating.raised = claimed > found;
        rating.evidence.insert(0, format!("{claimed}: the server marks it {claim}"));
        rating.confidence = rating.confidence.min(0.5);
    } else if claimed == Read && found != Read {
        rating.evidence.push("the server marks it read-only, which cannot lower a rating".into());
        rating.confidence = ((rating.confidence * 75.0).round()) / 100.0;
        return rating;
    } else {
        rating.evidence.push(format!("the server marks it {claim}"));
    }
    rating.confidence = (rating.confidence * 100.0 + 5.0).round() / 100.0;
    rating
}
