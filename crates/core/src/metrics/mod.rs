//! Test-then-train scores, overall and over a recent window, beside the baselines.
//!
//! Every labelled event is scored against what was served before it was learned. A repair never
//! rewrites a score, so the scorer keeps its own names for classes, apart from the model's.

mod classes;
mod labels;
mod ranking;
mod rewards;
mod structure;
mod trial;
mod values;

use serde::{Deserialize, Serialize, ser::SerializeMap};

use crate::block::Block;
use crate::model::{Cursor, Model};
use crate::spec::{Kind, Spec, Task};
pub use rewards::RewardScorer;
pub use structure::adjusted_rand;
pub use trial::{Comparison, Fallback, PROBE_SHARE, Trial};

/// How many scored events count as recent.
pub const WINDOW: usize = 1000;

/// The model, the majority or mean, the last value, and the user's rule.
const GUESSERS: usize = 4;
const CHANCE_KAPPA: f64 = 0.05;

/// For the model and then each baseline, the sum of its plainest figure so far, and of the weights.
pub type Totals = [(f64, f64); GUESSERS];

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// Named figures that keep their order in JSON.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Named<T>(pub Vec<(&'static str, T)>);

impl<T> Named<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        self.0.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }
}

impl<T: Serialize> Serialize for Named<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.len()))?;
        self.0.iter().try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        map.end()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Scores {
    pub scored: u64,
    pub metrics: Named<f64>,
    pub baselines: Named<Named<f64>>,
}

impl Scores {
    /// `figures` gives the metrics of each guesser in turn.
    fn of(
        scored: u64,
        first_baseline: &'static str,
        rule: bool,
        figures: impl Fn(usize) -> Named<f64>,
    ) -> Self {
        if scored == 0 {
            return Self::default();
        }
        let names = [first_baseline, "last", "rule"].into_iter().take(2 + usize::from(rule));
        let baselines = Named(names.zip((1..).map(&figures)).collect());
        Self { scored, metrics: figures(0), baselines }
    }

    /// The baselines that are at least as good as the model, by the task's plainest metric.
    pub fn unbeaten(&self) -> Vec<&'static str> {
        let (gains, losses) = (["accuracy", "reward", "micro_f1", "explained_variance"], ["mae", "inertia"]);
        let merit = |figures: &Named<f64>| {
            let first = |names: &[&str]| names.iter().find_map(|name| figures.get(name).copied());
            first(&gains).or(first(&losses).map(|loss| -loss))
        };
        let has_rare_classes =
            self.baselines.get("majority").is_some_and(|figures| figures.get("log_loss").is_some());
        let is_as_good = |figures: &Named<f64>| match figures.get("log_loss") {
            Some(loss) => Some(loss) <= self.metrics.get("log_loss"),
            // One that guesses no better than chance says nothing.
            None if has_rare_classes => {
                figures.get("kappa") >= self.metrics.get("kappa")
                    && figures.get("kappa") > Some(&CHANCE_KAPPA)
            }
            None => merit(figures) >= merit(&self.metrics),
        };
        let unbeaten = self.baselines.0.iter().filter(|(_, figures)| is_as_good(figures));
        unbeaten.map(|(name, _)| *name).collect()
    }
}

/// The last [`WINDOW`] items, in no particular order.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Window<T> {
    items: Vec<T>,
    oldest: usize,
}

impl<T> Default for Window<T> {
    fn default() -> Self {
        Self { items: Vec::new(), oldest: 0 }
    }
}

impl<T> Window<T> {
    #[inline(always)]
    fn push(&mut self, item: T) {
        if self.items.len() < WINDOW {
            return self.items.push(item);
        }
        self.items[self.oldest] = item;
        self.oldest = if self.oldest + 1 == WINDOW { 0 } else { self.oldest + 1 };
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scorer {
    by_task: ByTask,
    has_rule: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum ByTask {
    Classes(classes::ClassScorer),
    Values(values::ValueScorer),
    Rewards(Box<RewardScorer>),
    Labels(labels::LabelScorer),
    Structure(structure::StructureScorer),
}

/// Joins one block and one model to a scorer, so that no name is looked up per event.
pub struct Scoring<'a> {
    block: &'a Block,
    rule_column: Option<usize>,
    /// The rows are decisions that this model made, and not another policy's log.
    pub is_served: bool,
    /// The slot of the class that the next row was answered with, if that was under an earlier threshold.
    pub served: Option<usize>,
    /// The scorer's class for each of the block's labels, and for each of the model's slots.
    labels: Vec<Option<u32>>,
    slots: Vec<u32>,
}

impl<'a> Scoring<'a> {
    pub fn new(block: &'a Block) -> Self {
        let rule_column = block.layout.span(Kind::Baseline).next();
        Self {
            block,
            rule_column,
            is_served: false,
            served: None,
            labels: vec![None; block.classes.len()],
            slots: Vec::new(),
        }
    }

    #[inline(always)]
    fn rule(&self, row: usize) -> Option<&'a str> {
        str::from_utf8(self.block.word(row, self.rule_column?)).ok().filter(|word| !word.is_empty())
    }
}

impl Scorer {
    pub fn new(spec: &Spec) -> Self {
        let by_task = match spec.task {
            Task::Classify => ByTask::Classes(classes::ClassScorer::new(spec)),
            Task::Regress => ByTask::Values(values::ValueScorer::default()),
            Task::Decide => ByTask::Rewards(Box::default()),
            Task::Multilabel => ByTask::Labels(Default::default()),
            Task::Cluster | Task::Anomaly | Task::Reduce => {
                ByTask::Structure(structure::StructureScorer::new(spec.task, spec.positive.as_deref()))
            }
        };
        Self { by_task, has_rule: spec.columns_of(Kind::Baseline).next().is_some() }
    }

    /// Scores the prediction that `model` left in `cursor`, if the row has a target or needs none.
    #[inline]
    pub fn score(&mut self, scoring: &mut Scoring, row: usize, model: &Model, cursor: &Cursor) {
        let weight = scoring.block.weight(row);
        match (&mut self.by_task, scoring.block.target(row)) {
            _ if weight == 0.0 => {}
            (ByTask::Classes(scorer), Some(label)) => {
                scorer.score(scoring, row, label as usize, weight, model, cursor)
            }
            (ByTask::Values(scorer), Some(target)) => {
                let rule = scoring.rule(row).and_then(|word| word.parse().ok());
                scorer.score(target, weight, cursor.prediction.value, rule);
            }
            (ByTask::Rewards(scorer), Some(_)) => scorer.score(scoring, row, weight, cursor),
            (ByTask::Labels(scorer), _) => {
                scorer.score(scoring.block.labels(row), weight, &cursor.prediction.probabilities)
            }
            (ByTask::Structure(scorer), _) => scorer.score(scoring, row, weight, &cursor.prediction),
            (_, None) => {}
        }
    }

    /// Call it when the spec's threshold or positive class has changed.
    pub fn follow(&mut self, spec: &Spec) {
        if let ByTask::Classes(scorer) = &mut self.by_task {
            scorer.cutoff = crate::cutoff::Cutoff::of(spec);
        }
    }

    /// How many events have been scored.
    pub fn scored(&self) -> u64 {
        self.overall().scored
    }

    pub fn overall(&self) -> Scores {
        match &self.by_task {
            ByTask::Classes(scorer) => scorer.overall(self.has_rule),
            ByTask::Values(scorer) => scorer.overall(self.has_rule),
            ByTask::Rewards(scorer) => scorer.overall(),
            ByTask::Labels(scorer) => scorer.overall(),
            ByTask::Structure(scorer) => scorer.overall(),
        }
    }

    pub fn recent(&self) -> Scores {
        match &self.by_task {
            ByTask::Classes(scorer) => scorer.recent(self.has_rule),
            ByTask::Values(scorer) => scorer.recent(self.has_rule),
            ByTask::Rewards(scorer) => scorer.recent(),
            ByTask::Labels(scorer) => scorer.recent(),
            ByTask::Structure(scorer) => scorer.recent(),
        }
    }

    /// The difference between two of these scores the events between them. A baseline that there is not has no weight.
    pub fn totals(&self) -> Totals {
        let mut totals = match &self.by_task {
            ByTask::Classes(scorer) => scorer.totals(),
            ByTask::Values(scorer) => scorer.totals(),
            ByTask::Rewards(scorer) => return scorer.totals(),
            ByTask::Labels(scorer) => scorer.totals(),
            ByTask::Structure(scorer) => scorer.totals(),
        };
        if !self.has_rule {
            totals[GUESSERS - 1] = (0.0, 0.0);
        }
        totals
    }

    /// The class that precision, recall and PR-AUC are about, where they are given.
    pub fn positive(&self) -> Option<&str> {
        match &self.by_task {
            ByTask::Classes(scorer) => scorer.positive_label(),
            ByTask::Structure(scorer) => scorer.positive().map(|(label, _)| label),
            _ => None,
        }
    }

    pub fn of_rewards(&self) -> Option<&RewardScorer> {
        if let ByTask::Rewards(scorer) = &self.by_task { Some(scorer) } else { None }
    }

    pub fn trial_mut(&mut self) -> Option<&mut Trial> {
        if let ByTask::Rewards(scorer) = &mut self.by_task { Some(&mut scorer.trial) } else { None }
    }
}
