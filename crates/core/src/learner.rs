//! The one trait that every learner implements.
//!
//! A learner's result may depend only on its settings and on the examples given so far. All of its
//! state is serialised, and those bytes are its share of the fingerprint. `tests/conformance.rs`
//! holds every registered learner to this.

use std::any::Any;
use std::fmt::Debug;
use std::mem::take;

use serde::{Serialize, de::DeserializeOwned};

use crate::codec;
use crate::features::{Features, Token};
use crate::findings::{Finding, Glossary};
use crate::learners::matrix::Line;
use crate::spec::Task;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Target<'a> {
    /// Classes are numbered in the order that they were first learned, without gaps.
    Class(usize),
    Value(f64),
    /// For each label 1, 0, or NaN where it is not given.
    Labels(&'a [f64]),
    /// Only for a learner that [learns unlabelled rows](Learner::learns_unlabelled).
    Unknown,
}

#[derive(Debug, Clone, Copy)]
pub struct Example<'a> {
    pub features: Features<'a>,
    pub target: Target<'a>,
    pub weight: f64,
}

pub type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Does jobs that share nothing, in any order or at once. It is how threads reach this crate.
pub type Crew<'a> = &'a dyn Fn(Vec<Job>);

/// A reusable buffer for one answer.
#[derive(Debug, Clone, Default)]
pub struct Prediction {
    /// The answer of a regressor, an anomaly score from 0 to 1, or the number of a cluster.
    pub value: f64,
    /// The answer of a classifier: one for each class learned so far, summing to 1. With many labels,
    /// the chance of each.
    pub probabilities: Vec<f64>,
    /// The same from the part of the learner that adapts slowly, if it has one: the value alone, or
    /// the probabilities. Bad labels take longer to sway it.
    pub steady: Vec<f64>,
    /// The answer of a bandit: what it expects each action to bring, before its cost. `probabilities`
    /// are then those of choosing each, and `value` is what it expects of the one that was shown.
    pub rewards: Vec<f64>,
    /// The row in fewer dimensions.
    pub coordinates: Vec<f64>,
    /// What the other columns say that each numeric one should be, scaled and by slot.
    pub(crate) restored: Vec<f32>,
    /// The row's squared distance from its cluster's centre or its reconstruction, and from the mean.
    pub distances: [f64; 2],
    /// Working space, so that predicting needs neither `&mut` on the learner nor an allocation.
    pub(crate) scratch: Vec<[f32; 4]>,
    pub(crate) work: Work,
}

/// More working space. Nothing in it outlasts a call.
#[derive(Debug, Clone, Default)]
pub(crate) struct Work {
    pub entries: Vec<Token>,
    pub units: Vec<Token>,
    pub lines: Vec<Line>,
    pub other_lines: Vec<Line>,
    pub keys: Vec<u64>,
    pub raw: Vec<f64>,
    pub scaled: Vec<f32>,
    pub staged: Vec<f32>,
    parts: Vec<Prediction>,
    stage: Option<Box<Prediction>>,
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

    /// Lends itself, with buffers for the answers of a learner's parts and one for tokens.
    #[inline]
    pub(crate) fn with_parts(
        &mut self,
        count: usize,
        work: impl FnOnce(&mut Self, &mut [Self], &mut Vec<Token>),
    ) {
        let (mut parts, mut tokens) = (take(&mut self.work.parts), take(&mut self.work.units));
        parts.resize_with(count, Self::default);
        work(self, &mut parts, &mut tokens);
        (self.work.parts, self.work.units) = (parts, tokens);
    }

    /// Lends itself, with a buffer for another answer. It may go on to be filled by a learner with parts.
    #[inline]
    pub(crate) fn with_stage(&mut self, work: impl FnOnce(&mut Self, &mut Self)) {
        let mut stage = self.work.stage.take().unwrap_or_default();
        work(self, &mut stage);
        self.work.stage = Some(stage);
    }

    /// Empties the answer, ready to [`add`](Self::add) those of a learner's parts.
    #[inline]
    pub(crate) fn clear(&mut self, task: Task, classes: usize) {
        let (answers, steady) = if task == Task::Classify { (classes, classes) } else { (0, 1) };
        self.value = 0.0;
        for (buffer, length) in [(&mut self.probabilities, answers), (&mut self.steady, steady)] {
            buffer.clear();
            buffer.resize(length, 0.0);
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, task: Task, share: f64, answer: &[f64], steady: &[f64]) {
        let own = match task {
            Task::Classify => &mut self.probabilities[..],
            _ => std::slice::from_mut(&mut self.value),
        };
        own.iter_mut().zip(answer).for_each(|(sum, part)| *sum += share * part);
        self.steady.iter_mut().zip(steady).for_each(|(sum, part)| *sum += share * part);
    }

    /// Ends a sum whose shares came to `total`.
    #[inline]
    pub(crate) fn divide(&mut self, total: f64) {
        self.value /= total;
        self.probabilities.iter_mut().for_each(|sum| *sum = (*sum / total).min(1.0));
        self.steady.iter_mut().for_each(|sum| *sum /= total);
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

    /// Whether a row with no target teaches it anything.
    fn learns_unlabelled(&self) -> bool {
        false
    }

    /// Whether [`learn_all`](Self::learn_all) has jobs for a crew.
    fn shares_work(&self) -> bool {
        false
    }

    /// Exactly what learning each example in turn would do.
    fn learn_all(&mut self, examples: &[Example], _crew: Crew, served: &mut [Prediction]) {
        for (example, served) in examples.iter().zip(served) {
            self.learn(&example.features, example.target, example.weight, served);
        }
    }

    /// What it has learned, for a person to read.
    fn inspect(&self, glossary: &Glossary) -> Vec<Finding>;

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
