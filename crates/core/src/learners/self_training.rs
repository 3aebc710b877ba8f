//! `self-training`: a classifier that takes its own confident answers for labels.

use serde::{Deserialize, Serialize};

use super::part::Part;
use crate::features::{Features, Token};
use crate::findings::{Finding, Glossary};
use crate::learner::{Learner, Prediction, Target};
use crate::random::Random;
use crate::settings::Settings;
use crate::spec::SpecError;

/// The classifier, when none is named.
pub const USUAL_BASE: &str = "linear";
/// It guesses nothing until it has had this many labels for each class.
const FEWEST_LABELS: u64 = 5;
/// How far a class's share of the guesses may run ahead of its share of the labels.
const LEAD: f64 = 1.25;

/// Learns an unlabelled row as the class that it is sure of (Yarowsky, 1995), with half of the row's tokens
/// hidden (after Xie and others, 2020). So it does not just confirm itself: the words that it knew teach it
/// the others. Guesses are kept near the classes' true shares, so that no class can swallow the rest.
///
/// An unlabelled row costs a prediction, and if it is taken an update. Choose it when labels are few and each
/// row says the same thing several ways, as text does. It can harm when the classes overlap.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SelfTraining {
    own: Own,
    learner: Part,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Own {
    confidence: f64,
    trust: f64,
    /// For each class, how many labels and how many guesses it has learned; and their totals.
    counts: Vec<[u64; 2]>,
    totals: [u64; 2],
    random: Random,
}

impl Own {
    fn count(&mut self, class: usize, is_guess: bool) {
        self.counts.resize(self.counts.len().max(class + 1), [0; 2]);
        self.counts[class][usize::from(is_guess)] += 1;
        self.totals[usize::from(is_guess)] += 1;
    }

    fn guess(&self, served: &Prediction) -> Option<usize> {
        let (class, classes) = (served.class()?, self.counts.len() as u64);
        let [labels, guesses] =
            [0, 1].map(|kind| self.counts[class][kind] as f64 / (self.totals[kind] + 1) as f64);
        let is_ready = classes > 1 && self.totals[0] >= FEWEST_LABELS * classes;
        (is_ready && served.probabilities[class] >= self.confidence && guesses <= LEAD * labels)
            .then_some(class)
    }
}

impl SelfTraining {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        Self::over(settings, Part::new(USUAL_BASE, settings.spec)?)
    }

    pub(super) fn over(settings: &Settings, learner: Part) -> Result<Self, SpecError> {
        let (confidence, trust) =
            (settings.within("confidence", 0.0..=1.0)?, settings.within("trust", 1e-3..=1.0)?);
        let random = Random::new(settings.spec.seed);
        Ok(Self { own: Own { confidence, trust, counts: Vec::new(), totals: [0; 2], random }, learner })
    }
}

impl Learner for SelfTraining {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        self.learner.predict(features, prediction);
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        self.learner.offer(features, target, weight, served);
        if let Target::Class(class) = target {
            self.own.count(class, false);
        } else if let Some(class) = self.own.guess(served) {
            self.own.count(class, true);
            served.with_stage(|served, unserved| {
                let tokens = &mut served.work.entries;
                tokens.clear();
                tokens.extend(features.tokens.iter().filter(|_| self.own.random.chance(0.5)));
                let weight = (weight * self.own.trust).max(f64::MIN_POSITIVE);
                self.learner.learn(&Features { tokens, ..*features }, Target::Class(class), weight, unserved);
            });
        }
    }

    fn learns_unlabelled(&self) -> bool {
        true
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let classes = glossary.classes.iter().zip(&self.own.counts);
        let rows = classes.map(|(class, &[labels, guesses])| {
            [class.as_str().into(), (labels as usize).into(), (guesses as usize).into()]
        });
        let counts = Finding::new(
            "labels",
            "How many rows it was told of, and guessed",
            ["class", "labels", "guesses"],
            rows,
        );
        [counts].into_iter().chain(self.learner.findings(glossary)).collect()
    }

    fn settle(&mut self) {
        self.learner.settle();
    }

    fn prefetch(&self, tokens: &[Token]) {
        self.learner.prefetch(tokens);
    }

    fn catch_up(&mut self, live: &Self) {
        self.own.clone_from(&live.own);
        self.learner.catch_up(&live.learner);
    }
}
