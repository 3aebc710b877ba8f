//! Faults and drift, injected into any stream.
//!
//! A fault spoils events, and the stream without it is the truth. Drift changes the truth itself.

mod injector;
mod survey;

use std::str::FromStr;

use eddy_core::spec::Setting;
use eddy_stream::{Condition, EventSet};
use serde::{Deserialize, Deserializer};

pub use injector::{Injector, Piece};

eddy_core::named_enum! {
    pub enum Kind {
        /// Each label becomes the next class, or is mirrored about the mean.
        Flipped = "flipped",
        /// The labels change places.
        Shuffled = "shuffled",
        /// Every label is `value`, or else the commonest class or 0.
        Stuck = "stuck",
        /// A column is multiplied by `factor`.
        Unit = "unit",
        Zeroed = "zeroed",
        Missing = "missing",
        /// A column's values are a thousand to a million deviations out.
        Wild = "wild",
        /// Each row comes `copies` more times.
        Duplicates = "duplicates",
        /// A new concept from the first event on.
        Abrupt = "abrupt",
        /// It takes over, row by row, across the events, and stays.
        Gradual = "gradual",
        /// It holds for the events, and comes back after each gap as long as they are.
        Recurring = "recurring",
    }
}

impl Kind {
    pub fn is_drift(self) -> bool {
        self >= Kind::Abrupt
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub kind: Kind,
    #[serde(deserialize_with = "parsed")]
    pub events: EventSet,
    pub column: Option<String>,
    /// Only the rows with this value, as when one producer is bad.
    #[serde(rename = "where", default, deserialize_with = "some_parsed")]
    pub condition: Option<Condition>,
    /// The chance that a row is touched.
    pub share: Option<f64>,
    pub factor: Option<f64>,
    pub value: Option<Setting>,
    pub copies: Option<u32>,
}

fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: std::fmt::Display>>(text: D) -> Result<T, D::Error> {
    String::deserialize(text)?.parse().map_err(serde::de::Error::custom)
}

fn some_parsed<'de, D: Deserializer<'de>>(text: D) -> Result<Option<Condition>, D::Error> {
    parsed(text).map(Some)
}

/// Reads `KIND:EVENTS`, and then any other keys as `,KEY=VALUE`.
impl FromStr for Fault {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.split(',');
        let (kind, events) = parts
            .next()
            .and_then(|head| head.split_once(':'))
            .ok_or("expected KIND:EVENTS, such as flipped:20001-21000")?;
        let mut table =
            toml::Table::from_iter([("kind".into(), kind.into()), ("events".into(), events.into())]);
        for part in parts {
            let (key, value) = part.split_once('=').ok_or(format!("expected KEY=VALUE, not `{part}`"))?;
            let number = value.parse().map(toml::Value::Integer).or(value.parse().map(toml::Value::Float));
            table.insert(key.into(), number.ok().filter(|_| key != "column").unwrap_or(value.into()));
        }
        table.try_into().map_err(|error: toml::de::Error| error.message().into())
    }
}

impl Fault {
    /// Its first and last events.
    pub fn span(&self) -> (u64, u64) {
        self.events.span().unwrap_or((1, 0))
    }

    /// Whether it has nothing but a kind and events.
    pub fn is_plain(&self) -> bool {
        let Self { column, condition, share, factor, value, copies, .. } = self;
        (column, condition, share, factor, value, copies) == (&None, &None, &None, &None, &None, &None)
    }

    /// What is wrong with it, whatever the stream.
    fn flaw(&self) -> Option<&'static str> {
        use Kind::*;
        let needs_column = matches!(self.kind, Unit | Zeroed | Missing | Wild);
        let flaws = [
            (needs_column && self.column.is_none(), "needs a `column`"),
            (!needs_column && !self.kind.is_drift() && self.column.is_some(), "takes no `column`"),
            (self.kind != Unit && self.factor.is_some(), "takes no `factor`"),
            (self.kind != Stuck && self.value.is_some(), "takes no `value`"),
            (self.kind != Duplicates && self.copies.is_some(), "takes no `copies`"),
            (
                self.share.is_some_and(|share| !(share > 0.0 && share <= 1.0)),
                "needs a `share` above 0 and at most 1",
            ),
            (self.factor.is_some_and(|factor| !factor.is_finite()), "needs a finite `factor`"),
            (
                self.copies.is_some_and(|copies| !(1..=10_000).contains(&copies)),
                "needs from 1 to 10000 `copies`",
            ),
            (matches!(self.kind, Gradual | Recurring) && self.span().1 == u64::MAX, "needs a last event"),
        ];
        flaws.into_iter().find(|(is_so, _)| *is_so).map(|(_, flaw)| flaw)
    }

    /// The chance that it touches an event.
    fn chance(&self, event: u64) -> f64 {
        let (first, last) = self.span();
        let reach = match self.kind {
            _ if event < first => 0.0,
            Kind::Abrupt => 1.0,
            Kind::Gradual => ((event + 1 - first) as f64 / (last + 1 - first) as f64).min(1.0),
            Kind::Recurring => f64::from(u8::from(((event - first) / (last + 1 - first)).is_multiple_of(2))),
            _ => f64::from(u8::from(self.events.contains(event))),
        };
        reach * self.share.unwrap_or(if self.kind == Kind::Wild { 0.25 } else { 1.0 })
    }
}
