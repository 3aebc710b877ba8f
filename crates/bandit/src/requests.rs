//! What an application asks and reports. The keys are those of the HTTP bodies.
//!
//! `J` is any type that serialises as JSON.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An id, which JSON may write as a whole number.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Name(pub String);

impl<T: Into<String>> From<T> for Name {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Name::default())
    }
}

impl serde::de::Visitor<'_> for Name {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an id: a string or a whole number")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(text.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self, E> {
        Ok(number.to_string().into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self, E> {
        Ok(number.to_string().into())
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ask<J = Value> {
    pub context: Option<J>,
    /// Each is `{"id", "features"?, "cost"?}`, or an id alone.
    pub actions: Vec<J>,
    /// The same id gets the same answer. One is made if there is none.
    pub id: Option<Name>,
    /// What the user's own rule would choose.
    pub baseline_action: Option<Name>,
    /// How many actions to rank.
    pub top: Option<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reward<J = Value> {
    pub id: Name,
    pub reward: f64,
    /// Which of a ranked list's actions it is for: by its place from 0, or by its id. Otherwise the first.
    pub slot: Option<usize>,
    pub action: Option<Name>,
    /// In an episode that goes on, what the action led to.
    pub next: Option<Next<J>>,
    /// Where rewards are summed, a retry with the same one is added once.
    pub reward_id: Option<Name>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Next<J = Value> {
    pub context: J,
    /// Without them, the decision's own are on offer again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actions: Option<Vec<J>>,
}

/// "`better` was better than `worse`", each as an action is in an [`Ask`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preference<J = Value> {
    pub context: Option<J>,
    pub better: J,
    pub worse: J,
    /// Over HTTP, a retry with the same id is learned once.
    pub id: Option<Name>,
}

impl Reward {
    pub fn new(id: &str, reward: f64) -> Self {
        Self { id: id.into(), reward, slot: None, action: None, next: None, reward_id: None }
    }
}
