//! Which class a classifier answers with. No model learns from this, so it may change at any time.

use serde::{Deserialize, Serialize};

use crate::learner::Prediction;
use crate::spec::Spec;

const USUAL_POSITIVES: [&str; 5] = ["1", "true", "yes", "y", "positive"];

pub fn is_usual_positive(label: &str) -> bool {
    USUAL_POSITIVES.iter().any(|usual| usual.eq_ignore_ascii_case(label))
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cutoff {
    threshold: Option<f64>,
    positive: Option<String>,
    default_target: Option<String>,
}

impl Cutoff {
    pub fn of(Spec { threshold, positive, default_target, .. }: &Spec) -> Self {
        Self { threshold: *threshold, positive: positive.clone(), default_target: default_target.clone() }
    }

    /// The class that was named; or of two, the one that is not the default, or is spelled as positives usually are.
    pub fn positive<'a>(&self, mut classes: impl ExactSizeIterator<Item = &'a str>) -> Option<usize> {
        match (&self.positive, &self.default_target) {
            (Some(named), _) => classes.position(|class| class == named),
            _ if classes.len() != 2 => None,
            (None, Some(default)) => classes.position(|class| class == default).map(|at| 1 - at),
            (None, None) => classes.position(is_usual_positive),
        }
    }

    /// The positive class if its chance reaches the threshold, and otherwise the likeliest of the others.
    #[inline(always)]
    pub fn class(&self, prediction: &Prediction, classes: &[String]) -> Option<usize> {
        let by_threshold =
            self.threshold.and_then(|level| self.by_threshold(level, &prediction.probabilities, classes));
        by_threshold.or_else(|| prediction.class())
    }

    #[inline(never)]
    fn by_threshold(&self, level: f64, chances: &[f64], classes: &[String]) -> Option<usize> {
        let positive = self.positive(classes.iter().take(chances.len()).map(String::as_str))?;
        let likelier = |best: usize, class: usize| if chances[class] > chances[best] { class } else { best };
        if chances[positive] >= level {
            Some(positive)
        } else {
            (0..chances.len()).filter(|&class| class != positive).reduce(likelier)
        }
    }
}
