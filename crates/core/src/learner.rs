//! The one trait that every learner implements.
//!
//! A learner's result may depend only on its settings and on the examples given so far. All of its
//! state is serialised, and those bytes are its share of the fingerprint. `tests/conformance.rs`
//! holds every registered learner to this.

use std::any::Any;
use std::fmt::Debug;

use serde::{Serialize, de::DeserializeOwned};

use crate::codec;
use crate::features::{Features, Token};
use crate::spec::Task;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Target {
    /// Classes are numbered in the order that they were first learned, without gaps.
    Class(usize),
    Value(f64),
}

/// A reusable buffer for one answer.
#[derive(Debug, Clone, Default)]
pub struct Prediction {
    /// The answer of a regressor.
    pub value: f64,
    /// The answer of a classifier: one for each class learned so far, summing to 1.
    pub probabilities: Vec<f64>,
    /// The same from the part of the learner that adapts slowly, if it has one: the value alone, or
    /// the probabilities. Bad labels take longer to sway it.
    pub steady: Vec<f64>,
    /// The answer of a bandit: what it expects each action to bring, before its cost. `probabilities`
    /// are then those of choosing each, and `value` is what it expects of the one that was shown.
    pub rewards: Vec<f64>,
    /// Working space, so that predicting needs neither `&mut` on the learner nor an allocation.
    pub(crate) scratch: Vec<[f32; 4]>,
}

impl Prediction {
    /// The value alone, or the probabilities.
    #[inline]
    pub fn answer(&self, task: Task) -> &[f64] {
        match task {
            Task::Classify => &self.probabilities,
            _ => std::slice::from_ref(&self.value),
        }
    }

    /// [`steady`](Self::steady), or the ordinary answer of a learner with no such part.
    #[inline]
    pub fn steady_answer(&self, task: Task) -> &[f64] {
        if self.steady.is_empty() { self.answer(task) } else { &self.steady }
    }

    /// The most probable class, and the earliest of equals.
    #[inline]
    pub fn class(&self) -> Option<usize> {
        let probabilities = self.probabilities.as_slice();
        match probabilities {
            [first, second] => Some(usize::from(second > first)),
            _ => (0..probabilities.len())
                .reduce(|best, class| if probabilities[class] > probabilities[best] { class } else { best }),
        }
    }
}

pub trait Learner: Debug + Send + Sync + Any {
    fn predict(&self, features: &Features, prediction: &mut Prediction);

    /// Learns one example whose `weight` is positive, leaving in `served` what
    /// [`predict`](Self::predict) would have said just before. Most updates need that anyway.
    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction);

    /// Answers from now on with its [`steady`](Prediction::steady) part. It will not learn again.
    fn settle(&mut self) {}

    /// A hint that these tokens come next.
    fn prefetch(&self, _tokens: &[Token]) {}

    /// Makes `self`, an earlier clone of `live` that has not learned since, equal to it again.
    /// A learner with large state overrides this to copy only what changed.
    fn catch_up(&mut self, live: &Self)
    where
        Self: Clone,
    {
        self.clone_from(live);
    }
}

/// What a model needs of a learner whose type it does not know. It comes with [`Learner`].
pub(crate) trait Boxed: Learner {
    fn clone_boxed(&self) -> Box<dyn Boxed>;
    fn catch_up_boxed(&mut self, live: &dyn Boxed);
    fn write(&self, sink: &mut Vec<u8>);
}

impl<L: Learner + Clone + Serialize + DeserializeOwned> Boxed for L {
    fn clone_boxed(&self) -> Box<dyn Boxed> {
        Box::new(self.clone())
    }

    fn catch_up_boxed(&mut self, live: &dyn Boxed) {
        self.catch_up((live as &dyn Any).downcast_ref().expect("a clone has its original's type"));
    }

    fn write(&self, sink: &mut Vec<u8>) {
        codec::write(sink, self);
    }
}
