//! When a model learns.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The most rows that one fit sees. They are held in memory.
pub const MOST_ROWS: usize = 10_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Update {
    #[default]
    Online,
    /// One fit, on this many rows.
    Frozen(usize),
    /// A fit from scratch after every so many rows.
    Refit(usize),
}

impl Update {
    /// How many rows come before the first fit.
    pub fn rows(self) -> Option<usize> {
        match self {
            Update::Online => None,
            Update::Frozen(rows) | Update::Refit(rows) => Some(rows),
        }
    }
}

impl FromStr for Update {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, rows) = text.split_once(':').unzip();
        match (kind.unwrap_or(text), rows.map(str::parse)) {
            ("online", None) => Ok(Update::Online),
            ("frozen", Some(Ok(rows @ 1..=MOST_ROWS))) => Ok(Update::Frozen(rows)),
            ("refit", Some(Ok(rows @ 1..=MOST_ROWS))) => Ok(Update::Refit(rows)),
            _ => Err(format!("expected online, frozen:N or refit:N, with N from 1 to {MOST_ROWS}")),
        }
    }
}

impl fmt::Display for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Update::Online => write!(f, "online"),
            Update::Frozen(rows) => write!(f, "frozen:{rows}"),
            Update::Refit(rows) => write!(f, "refit:{rows}"),
        }
    }
}

impl TryFrom<String> for Update {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Update> for String {
    fn from(update: Update) -> Self {
        update.to_string()
    }
}
