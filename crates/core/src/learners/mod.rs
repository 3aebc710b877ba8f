//! The registry of learners. Adding an entry enrols it in the conformance suite and in every command.

mod auto;
mod autoencoder;
mod bayes;
mod catalogue;
mod chain;
mod half_space;
mod kmeans;
mod knn;
pub(crate) mod lanes;
mod linear;
pub(crate) mod matrix;
mod mlp;
mod normals;
mod part;
mod pca;
mod per_label;
pub(crate) mod points;
mod self_training;
mod sgd;
mod staged;
mod svm;
pub(crate) mod table;
mod trees;
mod weigher;

pub use catalogue::REGISTRY;
pub(crate) use chain::{build, restore_whole, stored_name};
pub use chain::{
    default_for, dimensions, learns_unlabelled, restores, revision, settings_of, settings_under, tasks_of,
};
pub(crate) use part::Part;
pub(crate) use pca::score_of as anomaly_score;
use serde::{Serialize, de::DeserializeOwned};

use crate::codec::{self, CodecError};
use crate::learner::{Boxed, Learner};
use crate::named_enum;
use crate::settings::{SettingInfo, Settings, listed};
use crate::spec::{SpecError, Task};

type Built<E> = Result<Box<dyn Boxed>, E>;

named_enum! {
    pub enum Supervision {
        Supervised = "supervised",
        Unsupervised = "unsupervised",
        /// It makes its own targets from the columns.
        SelfSupervised = "self-supervised",
        SemiSupervised = "semi-supervised",
    }
}

named_enum! {
    pub enum Schedule {
        Online = "online",
        Either = "online or batch",
    }
}

named_enum! {
    /// Whether it keeps rows and compares with them, or keeps only what they taught.
    pub enum Basis {
        Instance = "instance-based",
        Model = "model-based",
    }
}

pub struct Entry {
    pub name: &'static str,
    /// Raised when the same examples would give other bits.
    pub revision: u32,
    pub summary: &'static str,
    pub tasks: &'static [Task],
    pub supervision: Supervision,

    pub basis: Basis,
    pub settings: &'static [SettingInfo],
    build: fn(&Settings) -> Built<SpecError>,
    restore: fn(&[u8]) -> Built<CodecError>,
}

impl Entry {
    pub fn schedule(&self) -> Schedule {
        if crate::batch::find(self.name).is_ok() { Schedule::Either } else { Schedule::Online }
    }
}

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

/// Turns scores into probabilities.
#[inline]
pub(crate) fn softmax(scores: &mut [f64]) {
    let highest = scores.iter().fold(f64::MIN, |highest, &score| highest.max(score));
    scores.iter_mut().for_each(|score| *score = libm::exp(*score - highest));
    let total: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|odds| *odds /= total);
}
