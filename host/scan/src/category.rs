//! What a tool lets an agent do, and how much that matters.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

/// What a tool does. The order is by severity, so the greatest of several is the one to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub enum Category {
    /// Returns information and changes nothing.
    Read,
    /// Gives no sign of what it does.
    Other,
    /// Creates or changes something.
    Write,
    /// Runs code, commands, jobs or a browser.
    Execute,
    /// Removes something, or cannot be undone.
    Destructive,
    /// Moves or commits money.
    Financial,
}

/// How much harm a call can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

impl Category {
    /// Every category, from the least severe.
    pub const ALL: [Self; 6] =
        [Self::Read, Self::Other, Self::Write, Self::Execute, Self::Destructive, Self::Financial];

    /// The severity of every tool in the category.
    pub fn severity(self) -> Severity {
        match self {
            Self::Read | Self::Other => Severity::Low,
            Self::Write => Severity::Medium,
            Self::Execute => Severity::High,
            Self::Destructive | Self::Financial => Severity::Critical,
        }
    }

    /// Whether the category's tools are known to change something.
    pub fn mutates(self) -> bool {
        self >= Self::Write
    }
}

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A word that names no [`Category`].
#[derive(Debug, thiserror::Error)]
#[error("expected Read, Other, Write, Execute, Destructive or Financial")]
#[non_exhaustive]
pub struct UnknownCategory;

impl FromStr for Category {
    type Err = UnknownCategory;

    fn from_str(word: &str) -> Result<Self, UnknownCategory> {
        let named = |category: &Self| category.to_string().eq_ignore_ascii_case(word);
        Self::ALL.into_iter().find(named).ok_or(UnknownCategory)
    }
}
