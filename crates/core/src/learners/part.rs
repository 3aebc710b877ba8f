//! A learner inside another, which knows it only by name.

use std::ops::{Deref, DerefMut};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::Bytes;

use super::findings::{Finding, Glossary};
use super::{Entry, find};
use crate::learner::Boxed;
use crate::settings::Settings;
use crate::spec::{Spec, SpecError};

pub(super) struct Part {
    entry: &'static Entry,
    learner: Box<dyn Boxed>,
}

impl Part {
    /// The keys of `spec` have been checked with those of the whole.
    pub fn new(name: &str, spec: &Spec) -> Result<Self, SpecError> {
        let entry = find(name)?;
        Ok(Self { entry, learner: (entry.build)(&Settings::of_part(entry.settings, spec))? })
    }

    pub fn name(&self) -> &'static str {
        self.entry.name
    }

    /// What it has learned, under its name.
    pub fn findings(&self, glossary: &Glossary) -> impl Iterator<Item = Finding> {
        self.inspect(glossary).into_iter().map(|finding| finding.of_part(self.name()))
    }

    pub fn catch_up(&mut self, live: &Self) {
        self.learner.catch_up_boxed(&*live.learner);
    }
}

impl Deref for Part {
    type Target = dyn Boxed;

    fn deref(&self) -> &Self::Target {
        &*self.learner
    }
}

impl DerefMut for Part {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.learner
    }
}

impl Clone for Part {
    fn clone(&self) -> Self {
        Self { entry: self.entry, learner: self.learner.clone_boxed() }
    }
}

impl std::fmt::Debug for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.learner.fmt(f)
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        self.learner.write(&mut bytes);
        (self.name(), Bytes::new(&bytes)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Part {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (name, bytes): (&str, &[u8]) = Deserialize::deserialize(deserializer)?;
        let entry = find(name).map_err(D::Error::custom)?;
        Ok(Self { entry, learner: entry.restore(bytes).map_err(D::Error::custom)? })
    }
}
