//! The settings of a learner or an explorer, with their defaults, checked as they are read.

use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::features::Inputs;
use crate::learners::table;
use crate::spec::{Spec, SpecError};

#[derive(Clone, Copy, PartialEq)]
pub struct SettingInfo {
    pub key: &'static str,
    pub default: &'static str,
    pub help: &'static str,
}

pub(crate) const fn setting(key: &'static str, default: &'static str, help: &'static str) -> SettingInfo {
    SettingInfo { key, default, help }
}

pub(crate) const BITS: SettingInfo =
    SettingInfo { key: "bits", default: "18", help: "categories and words share 2^bits hashed weights" };

pub(crate) const TOKENS: SettingInfo = SettingInfo {
    key: "tokens",
    default: "256",
    help: "how many of the commonest categories and words it takes as inputs",
};

pub(crate) fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

pub(crate) struct Settings<'a> {
    known: &'a [SettingInfo],
    pub spec: &'a Spec,
}

impl<'a> Settings<'a> {
    /// Refuses a spec that sets anything but what `owner` knows.
    pub fn of(owner: &str, known: &'a [SettingInfo], spec: &'a Spec) -> Result<Self, SpecError> {
        let keys = || known.iter().map(|setting| setting.key);
        match spec.settings.keys().find(|key| !keys().any(|known| known == *key)) {
            Some(key) => Err(SpecError::UnknownSetting {
                learner: owner.into(),
                key: key.clone(),
                known: listed(keys()),
            }),
            None => Ok(Self { known, spec }),
        }
    }

    /// For a part of a learner, whose keys were checked with those of the whole.
    pub fn of_part(known: &'a [SettingInfo], spec: &'a Spec) -> Self {
        Self { known, spec }
    }

    pub fn checked<T: FromStr>(
        &self,
        key: &str,
        wanted: &str,
        valid: impl Fn(&T) -> bool,
    ) -> Result<T, SpecError> {
        let info = self.known.iter().find(|info| info.key == key).expect("a declared setting");
        let text = self.spec.settings.get(key).map_or(info.default, String::as_str);
        let refusal = || SpecError::BadValue { key: key.into(), value: text.into(), wanted: wanted.into() };
        text.parse().ok().filter(valid).ok_or_else(refusal)
    }

    pub fn within<T>(&self, key: &str, range: RangeInclusive<T>) -> Result<T, SpecError>
    where
        T: FromStr + PartialOrd + std::fmt::Display,
    {
        self.checked(key, &format!("from {} to {}", range.start(), range.end()), |value| {
            range.contains(value)
        })
    }

    /// The same, or none for `auto`.
    pub fn or_auto<T>(&self, key: &str, range: RangeInclusive<T>) -> Result<Option<T>, SpecError>
    where
        T: FromStr + PartialOrd + std::fmt::Display,
    {
        match self.checked(key, "", |text: &String| text == "auto") {
            Ok(_) => Ok(None),
            Err(_) => self.within(key, range).map(Some),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.known.iter().any(|info| info.key == key)
    }

    pub fn flag(&self, key: &str) -> Result<bool, SpecError> {
        self.checked(key, "true or false", |_| true)
    }

    pub fn inputs(&self) -> Result<Inputs, SpecError> {
        Ok(Inputs::new(self.within(TOKENS.key, 0..=16_384)?))
    }

    pub fn bits(&self) -> Result<u8, SpecError> {
        self.within(BITS.key, table::BITS)
    }
}
