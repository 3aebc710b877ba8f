//! What a user requires of a column. A row that breaks a rule is rejected.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::spec::Setting;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule<Value = String> {
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// Any value is allowed while this is empty.
    pub allowed: Vec<Value>,
    pub required: bool,
}

impl Rule<Setting> {
    /// Adds the parts that `other` has.
    pub fn extend(&mut self, other: Self) {
        (self.min, self.max) = (other.min.or(self.min), other.max.or(self.max));
        self.allowed.extend(other.allowed);
        self.required |= other.required;
    }
}

/// Reads `0..100`, `0..`, `..100`, `required`, values parted by `|`, or nothing, which is no rule.
impl FromStr for Rule<Setting> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bound =
            |text: &str| Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose();
        Ok(match text.split_once("..").filter(|_| !text.contains('|')) {
            Some((min, max)) => match (bound(min), bound(max)) {
                (Ok(min), Ok(max)) if min.or(max).is_some() => Self { min, max, ..Self::default() },
                _ => return Err(format!("`{text}` is not a range such as 0..100")),
            },
            None if text.is_empty() => Self::default(),
            None if text == "required" => Self { required: true, ..Self::default() },
            None if text.contains('|') => {
                let values = text.split('|').map(str::trim).filter(|value| !value.is_empty());
                Self { allowed: values.map(|value| Setting::Word(value.into())).collect(), ..Self::default() }
            }
            None => {
                return Err("expected a range such as 0..100, values such as web|app, or `required`".into());
            }
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.required.then(|| "present".into()),
            self.min.map(|min| format!("at least {min}")),
            self.max.map(|max| format!("at most {max}")),
            (!self.allowed.is_empty()).then(|| format!("one of {}", self.allowed.join(", "))),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<String>>().join(" and "))
    }
}
