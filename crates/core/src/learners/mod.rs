//! The registry of learners. Adding an entry enrols it in the conformance suite and in every command.

mod lanes;
mod linear;
mod sgd;
mod table;

use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Serialize, de::DeserializeOwned};

use crate::codec::{self, CodecError};
use crate::learner::{Boxed, Learner};
use crate::spec::{Spec, SpecError, Task};

type Built<E> = Result<Box<dyn Boxed>, E>;

pub struct Entry {
    pub name: &'static str,
    /// Raised when the same examples would give other bits.
    pub revision: u32,
    pub summary: &'static str,
    pub tasks: &'static [Task],
    pub settings: &'static [SettingInfo],
    build: fn(&Settings) -> Built<SpecError>,
    restore: fn(&[u8]) -> Built<CodecError>,
}

pub struct SettingInfo {
    pub key: &'static str,
    pub default: &'static str,
    pub help: &'static str,
}

const BITS: SettingInfo =
    SettingInfo { key: "bits", default: "18", help: "categories and words share 2^bits hashed weights" };

pub const REGISTRY: &[Entry] = &[
    Entry {
        name: "linear",
        revision: 1,
        summary: "Logistic, softmax or linear regression that chooses its own step size",
        tasks: &[Task::Classify, Task::Regress],
        settings: &[BITS],
        build: |settings| Ok(Box::new(linear::Linear::new(settings)?)),
        restore: restore::<linear::Linear>,
    },
    Entry {
        name: "sgd",
        revision: 1,
        summary: "The textbook gradient step of constant size",
        tasks: &[Task::Classify, Task::Regress],
        settings: &[
            SettingInfo {
                key: "rate",
                default: "0.01",
                help: "higher adapts faster, and is easier to corrupt",
            },
            SettingInfo { key: "scale", default: "true", help: "standardise numeric columns" },
            BITS,
        ],
        build: |settings| Ok(Box::new(sgd::Sgd::new(settings)?)),
        restore: restore::<sgd::Sgd>,
    },
];

fn restore<L: Learner + Clone + Serialize + DeserializeOwned>(
    bytes: &[u8],
) -> Result<Box<dyn Boxed>, CodecError> {
    Ok(Box::new(codec::read::<L>(bytes)?))
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

pub fn find(name: &str) -> Result<&'static Entry, SpecError> {
    REGISTRY.iter().find(|entry| entry.name == name).ok_or_else(|| SpecError::UnknownLearner {
        name: name.into(),
        known: listed(REGISTRY.iter().map(|entry| entry.name)),
    })
}

impl Entry {
    pub(crate) fn build(&'static self, spec: &Spec) -> Result<Box<dyn Boxed>, SpecError> {
        let known = || self.settings.iter().map(|setting| setting.key);
        if let Some(key) = spec.settings.keys().find(|key| !known().any(|known| known == *key)) {
            let (learner, key) = (self.name.into(), key.clone());
            return Err(SpecError::UnknownSetting { learner, key, known: listed(known()) });
        }
        (self.build)(&Settings { entry: self, spec })
    }

    pub(crate) fn restore(&self, bytes: &[u8]) -> Result<Box<dyn Boxed>, CodecError> {
        (self.restore)(bytes)
    }
}

/// A spec's settings, with the learner's defaults, checked as they are read.
struct Settings<'a> {
    entry: &'static Entry,
    spec: &'a Spec,
}

impl Settings<'_> {
    fn checked<T: FromStr>(
        &self,
        key: &str,
        wanted: &str,
        valid: impl Fn(&T) -> bool,
    ) -> Result<T, SpecError> {
        let info = self.entry.settings.iter().find(|info| info.key == key).expect("a declared setting");
        let text = self.spec.settings.get(key).map_or(info.default, String::as_str);
        let refusal = || SpecError::BadValue { key: key.into(), value: text.into(), wanted: wanted.into() };
        text.parse().ok().filter(valid).ok_or_else(refusal)
    }

    fn within<T>(&self, key: &str, range: RangeInclusive<T>) -> Result<T, SpecError>
    where
        T: FromStr + PartialOrd + std::fmt::Display,
    {
        self.checked(key, &format!("from {} to {}", range.start(), range.end()), |value| {
            range.contains(value)
        })
    }

    fn flag(&self, key: &str) -> Result<bool, SpecError> {
        self.checked(key, "true or false", |_| true)
    }

    fn bits(&self) -> Result<u8, SpecError> {
        self.within(BITS.key, table::BITS)
    }
}
