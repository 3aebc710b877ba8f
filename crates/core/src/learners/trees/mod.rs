//! Learners that split the rows by one test at a time: `tree`, `forest` and `rule`.
//!
//! A [`survey`] finds the best test, a [`leaf`] answers for the rows that reach it, and a [`hoeffding`]
//! tree decides when to split. A [`Teacher`] does for each event what all trees have in common.

mod forest;
mod hoeffding;
mod leaf;
mod rule;
mod survey;
mod tree;

pub use forest::Forest;
pub use rule::Rule;
use serde::{Deserialize, Serialize};
pub use tree::Tree;

use super::weigher::Weigher;
use crate::features::{Features, Inputs, Standard, Token};
use crate::learner::Target;
use crate::settings::Settings;
use crate::spec::{SpecError, Task};

/// How many deviations from the mean a target may count for.
const REACH: f64 = 10.0;

/// A row as trees read it: its tokens are [`Inputs`].
#[derive(Clone, Copy)]
struct Question<'a> {
    task: Task,
    features: Features<'a>,
    /// How many classes there were before this row.
    classes: usize,
}

#[derive(Clone, Copy)]
struct Lesson<'a> {
    question: Question<'a>,
    key: Key<'a>,
}

/// What a row teaches.
#[derive(Clone, Copy)]
struct Key<'a> {
    target: Target<'a>,
    /// The class, or the value pulled in to within [`REACH`].
    label: f64,
    /// That of the values so far.
    deviation: f64,
    /// Against the average.
    weight: f32,
    columns: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Teacher {
    task: Task,
    classes: usize,
    inputs: Inputs,
    target: Standard,
    weigher: Weigher,
}

impl Teacher {
    fn new(settings: &Settings) -> Result<Self, SpecError> {
        let (task, inputs) = (settings.spec.task, settings.inputs()?);
        Ok(Self { task, classes: 0, inputs, target: Standard::default(), weigher: Weigher::default() })
    }

    #[inline]
    fn question<'a>(&self, features: &Features<'a>, tokens: &'a mut Vec<Token>) -> Question<'a> {
        tokens.clear();
        self.inputs.add_tokens(features, tokens);
        Question { task: self.task, features: Features { tokens, ..*features }, classes: self.classes }
    }

    #[inline]
    fn lesson<'a>(
        &mut self,
        features: &Features<'a>,
        target: Target<'a>,
        weight: f64,
        tokens: &'a mut Vec<Token>,
    ) -> Lesson<'a> {
        let question = self.question(features, tokens);
        self.inputs.observe(features);
        let (label, deviation) = match target {
            Target::Class(class) => {
                self.classes = self.classes.max(class + 1);
                (class as f64, 1.0)
            }
            Target::Value(value) => {
                self.target.observe(value);
                let (mean, deviation) = self.target.mean_and_deviation();
                (value.clamp(mean - REACH * deviation, mean + REACH * deviation), deviation)
            }
            _ => unreachable!("a model gives its learner targets of its own task"),
        };
        let (weight, columns) = (self.weigher.relative(weight), self.inputs.columns());
        Lesson { question, key: Key { target, label, deviation, weight, columns } }
    }
}
