//! A learner inside another, which knows it only by name.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::Bytes;

use super::chain;
use crate::features::Features;
use crate::findings::{Finding, Glossary};
use crate::learner::{Boxed, Prediction, Target};
use crate::spec::{Spec, SpecError};

pub(crate) struct Part {
    name: Arc<str>,
    learner: Box<dyn Boxed>,
}

impl Part {
    /// The keys of `spec` have been checked with those of the whole.
    pub fn new(name: &str, spec: &Spec) -> Result<Self, SpecError> {
        Ok(Self { name: name.into(), learner: chain::assemble(name, spec)? })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Learns the row if it can, and otherwise only predicts it.
    #[inline]
    pub fn offer(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        match target {
            Target::Unknown if !self.learns_unlabelled() => self.predict(features, served),
            _ => self.learn(features, target, weight, served),
        }
    }

    /// How many coordinates its answers have.
    pub fn dimensions(&self) -> usize {
        let mut blank = Prediction::default();
        self.predict(&Features { raw: &[], scaled: &[], tokens: &[] }, &mut blank);
        blank.coordinates.len()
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
        Self { name: self.name.clone(), learner: self.learner.clone_boxed() }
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
        Ok(Self { name: name.into(), learner: chain::restore_part(name, bytes).map_err(D::Error::custom)? })
    }
}
