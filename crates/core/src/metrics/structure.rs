//! Scores for the tasks that need no labels: clusters, anomalies and fewer dimensions.
//!
//! Every row is scored. Those that do have a label also say whether the model found what it marks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ranking::Ranking;
use super::{Named, Scores, Scoring, Totals, Window, ratio};
use crate::cutoff::is_usual_positive;
use crate::learner::Prediction;
use crate::spec::{MAX_CLASSES, Task};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Scored {
    value: f64,
    distances: [f64; 2],
    label: Option<u32>,
    weight: f64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Tally {
    events: u64,
    weight: f64,
    value: f64,
    distances: [f64; 2],
    /// For each label, its weight in each cluster; for other tasks, in all.
    labels: Vec<Vec<f64>>,
    /// Of the anomaly scores, for label 0 against the others.
    ranking: Ranking,
}

/// Hubert and Arabie's adjusted Rand index: 1 if clusters and labels agree, and 0 by chance.
pub fn adjusted_rand(table: &[Vec<f64>], events: f64) -> Option<f64> {
    let total: f64 = table.iter().flatten().sum();
    // Pairs are counted in rows of average weight.
    let pairs = |weight: f64| weight * events * (weight * events - 1.0).max(0.0) / 2.0;
    let in_cluster = |cluster: usize| table.iter().filter_map(|row| row.get(cluster)).sum();
    let by_cluster: f64 = (0..table.iter().map(Vec::len).max()?).map(in_cluster).map(pairs).sum();
    let by_label: f64 = table.iter().map(|row| pairs(row.iter().sum())).sum();
    let (both, chance) =
        (table.iter().flatten().copied().map(pairs).sum::<f64>(), ratio(by_label * by_cluster, pairs(total)));
    Some(ratio(both - chance, by_label.midpoint(by_cluster) - chance))
}

impl Tally {
    #[inline(always)]
    fn add(&mut self, task: Task, &Scored { value, distances, label, weight }: &Scored) {
        self.events += 1;
        self.weight += weight;
        self.value += weight * value;
        self.distances = std::array::from_fn(|at| self.distances[at] + weight * distances[at]);
        let Some(label) = label.map(|label| label as usize) else { return };
        let cluster = if task == Task::Cluster { value as usize } else { 0 };
        if self.labels.get(label).is_none_or(|row| row.len() <= cluster) {
            self.labels.resize(self.labels.len().max(label + 1), Vec::new());
            self.labels[label].resize(cluster + 1, 0.0);
        }
        self.labels[label][cluster] += weight;
        if task == Task::Anomaly {
            self.ranking.add(value, label == 0, weight);
        }
    }

    fn scores(&self, task: Task, positive: Option<u32>) -> Scores {
        if self.events == 0 {
            return Scores::default();
        }
        let [own, mean] = self.distances.map(|sum| sum / self.weight);
        let (metrics, baseline) = match task {
            Task::Cluster => {
                let ari =
                    adjusted_rand(&self.labels, self.events as f64 / self.weight).map(|ari| ("ari", ari));
                (ari.into_iter().chain([("inertia", own)]).collect(), Some(vec![("inertia", mean)]))
            }
            Task::Reduce => {
                let figures = |error| {
                    vec![("explained_variance", ratio(mean - error, mean)), ("reconstruction_error", error)]
                };
                (figures(own), Some(figures(mean)))
            }
            _ => {
                let areas = positive.and_then(|label| self.ranking.areas_of_high_scores(label != 0));
                let areas =
                    areas.into_iter().flat_map(|(roc, precision)| [("roc_auc", roc), ("pr_auc", precision)]);
                (areas.chain([("mean_score", self.value / self.weight)]).collect(), None)
            }
        };
        let baselines = Named(baseline.map(|figures| ("mean", Named(figures))).into_iter().collect());
        Scores { scored: self.events, metrics: Named(metrics), baselines }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StructureScorer {
    task: Task,
    /// A label that was named as the anomalies' is 0. Those past the limit are scored as one.
    labels: BTreeMap<String, u32>,
    positive_is_named: bool,
    tally: Tally,
    window: Window<Scored>,
}

impl StructureScorer {
    pub fn new(task: Task, positive: Option<&str>) -> Self {
        let labels = positive.map(|label| (label.into(), 0)).into_iter().collect();
        Self {
            task,
            labels,
            positive_is_named: positive.is_some(),
            tally: Tally::default(),
            window: Window::default(),
        }
    }

    #[cold]
    fn number_of(&mut self, label: &str) -> u32 {
        let next = self.labels.len();
        match self.labels.get(label) {
            None if next == MAX_CLASSES => next as u32,
            _ => *self.labels.entry(label.into()).or_insert(next as u32),
        }
    }

    #[inline]
    pub fn score(&mut self, at: &mut Scoring, row: usize, weight: f64, prediction: &Prediction) {
        let label = at.block.target(row).map(|label| {
            *at.labels[label as usize]
                .get_or_insert_with(|| self.number_of(&at.block.classes[label as usize]))
        });
        let scored = Scored { value: prediction.value, distances: prediction.distances, label, weight };
        self.tally.add(self.task, &scored);
        self.window.push(scored);
    }

    /// The anomalies' label: the named one; or of two, the one spelled as positives usually are, else the rarer.
    pub fn positive(&self) -> Option<(&str, u32)> {
        let weight = |number: u32| {
            self.tally.labels.get(number as usize).and_then(|row| row.first()).map(|it| it.to_bits())
        };
        let order = |&(label, number): &(&str, u32)| match self.positive_is_named {
            true => (number != 0, None),
            false => (!is_usual_positive(label), weight(number)),
        };
        let labels = self.labels.iter().map(|(label, &number)| (label.as_str(), number));
        labels
            .min_by_key(order)
            .filter(|_| self.task == Task::Anomaly && (self.positive_is_named || self.labels.len() == 2))
    }

    pub fn totals(&self) -> Totals {
        let (Tally { value, distances: [own, mean], weight, .. }, none) = (&self.tally, (0.0, 0.0));
        match self.task {
            Task::Anomaly => [(*value, *weight), none, none, none],
            _ => [(*own, *weight), (*mean, *weight), none, none],
        }
    }

    pub fn overall(&self) -> Scores {
        self.tally.scores(self.task, self.positive().map(|(_, number)| number))
    }

    pub fn recent(&self) -> Scores {
        let mut tally = Tally::default();
        self.window.items.iter().for_each(|scored| tally.add(self.task, scored));
        tally.scores(self.task, self.positive().map(|(_, number)| number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_adjusted_rand_index_is_that_of_a_worked_example() {
        // Of 15 pairs, 2 agree, 6 share a label and 3 a cluster: (2 - 1.2) / (4.5 - 1.2).
        let found = adjusted_rand(&[vec![2.0, 1.0], vec![0.0, 1.0, 2.0]], 1.0).unwrap();
        assert!((found - 0.8 / 3.3).abs() < 1e-12, "{found}");
        assert_eq!(adjusted_rand(&[vec![0.0, 5.0], vec![7.0]], 1.0), Some(1.0));
    }
}
