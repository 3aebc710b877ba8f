//! `tree`: one Hoeffding tree.

use serde::{Deserialize, Serialize};

use super::Teacher;
use super::hoeffding::{Growth, Hoeffding};
use crate::features::Features;
use crate::findings::{Finding, Glossary};
use crate::learner::{Learner, Prediction, Target};
use crate::random::Random;
use crate::settings::Settings;
use crate::spec::SpecError;

/// Splits on thresholds, categories and gaps as the evidence for them comes, and fits a linear model in each leaf.
///
/// An event costs time in proportion to the depth, plus its features times the classes. Choose it when the
/// target follows rules, or when you want to read them. It never takes a split back: for drift choose `forest`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tree {
    teacher: Teacher,
    growth: Growth,
    tree: Hoeffding,
    random: Random,
}

impl Tree {
    pub(crate) fn new(settings: &Settings) -> Result<Self, SpecError> {
        let (tree, random) = (Hoeffding::new(settings.spec.task), Random::new(settings.spec.seed));
        Ok(Self { teacher: Teacher::new(settings)?, growth: Growth::new(settings)?, tree, random })
    }
}

impl Learner for Tree {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        let mut tokens = std::mem::take(&mut prediction.work.entries);
        self.tree.predict(&self.teacher.question(features, &mut tokens), prediction);
        prediction.work.entries = tokens;
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        let mut tokens = std::mem::take(&mut served.work.entries);
        let lesson = self.teacher.lesson(features, target, weight, &mut tokens);
        self.tree.learn(&self.growth, &lesson, lesson.key.weight, &mut self.random, served);
        served.work.entries = tokens;
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        vec![self.tree.rules(self.teacher.task, &self.teacher.inputs, glossary)]
    }

    fn settle(&mut self) {
        self.tree.settle();
    }

    fn catch_up(&mut self, live: &Self) {
        (self.teacher, self.random) = (live.teacher.clone(), live.random.clone());
        self.tree.catch_up(&live.tree);
    }
}
