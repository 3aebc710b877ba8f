//! The registry of learners. Adding an entry enrols it in the conformance suite and in every command.

pub(crate) mod lanes;
mod linear;
mod sgd;
pub(crate) mod table;

use serde::{Serialize, de::DeserializeOwned};

use crate::codec::{self, CodecError};
use crate::learner::{Boxed, Learner};
use crate::settings::{BITS, SettingInfo, Settings, listed};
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

pub fn find(name: &str) -> Result<&'static Entry, SpecError> {
    REGISTRY.iter().find(|entry| entry.name == name).ok_or_else(|| SpecError::UnknownLearner {
        name: name.into(),
        known: listed(REGISTRY.iter().map(|entry| entry.name)),
    })
}

impl Entry {
    pub(crate) fn build(&'static self, spec: &Spec) -> Result<Box<dyn Boxed>, SpecError> {
        (self.build)(&Settings::of(self.name, self.settings, spec)?)
    }

    pub(crate) fn restore(&self, bytes: &[u8]) -> Result<Box<dyn Boxed>, CodecError> {
        (self.restore)(bytes)
    }
}
