//! Scores for decisions: the reward that was earned or, on another policy's log, that would have been.
//!
//! A logged reward counts by how much likelier a policy was than the log's to show that action, and the
//! weights are normalised (Swaminathan and Joachims, 2015).

use serde::{Deserialize, Serialize};

use super::trial::Trial;
use super::{Named, Scores, Scoring, Totals, Window};
use crate::model::Cursor;
use crate::offers::LEAST_PROBABILITY;

/// After the model's own policy.
const BASELINES: [&str; 3] = ["logged", "uniform", "rule"];

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Scored {
    reward: f64,
    weights: [f64; 1 + BASELINES.len()],
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Tally {
    events: u64,
    /// For each policy, the sums of its weights and of its weighted rewards.
    sums: [(f64, f64); 1 + BASELINES.len()],
    /// Of the model's own weights.
    squares: f64,
}

impl Tally {
    #[inline(always)]
    fn add(&mut self, &Scored { reward, weights }: &Scored) {
        self.events += 1;
        self.squares += weights[0] * weights[0];
        for (sums, weight) in self.sums.iter_mut().zip(weights) {
            *sums = (sums.0 + weight, sums.1 + weight * reward);
        }
    }

    fn scores(&self) -> Scores {
        let [own, others @ ..] =
            self.sums.map(|(weight, total)| (weight > 0.0).then(|| Named(vec![("reward", total / weight)])));
        let mut metrics = own.unwrap_or_default();
        let baselines =
            BASELINES.into_iter().zip(others).filter_map(|(name, figures)| Some((name, figures?)));
        if self.sums[0].0 > 0.0 && self.sums[1].0 > 0.0 {
            metrics.0.push(("effective_events", self.sums[0].0 * (self.sums[0].0 / self.squares)));
        }
        Scores { scored: self.events, metrics, baselines: Named(baselines.collect()) }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RewardScorer {
    tally: Tally,
    window: Window<Scored>,
    pub trial: Trial,
    /// How many logged rewards had no probability, and how many had one that was raised to the least.
    pub unweighted: u64,
    pub clipped: u64,
}

impl RewardScorer {
    #[inline]
    pub fn score(&mut self, at: &Scoring, row: usize, weight: f64, cursor: &Cursor) {
        let (block, decision) = (at.block, at.block.offers.decision(row));
        let (Some(reward), logged) = (block.net_reward(row), block.probability(row)) else { return };
        self.unweighted += u64::from(logged.is_none());
        self.clipped += u64::from(logged.is_some_and(|logged| logged < LEAST_PROBABILITY));
        let inverse = logged.map_or(0.0, |logged| 1.0 / logged.max(LEAST_PROBABILITY));
        let chance = cursor.shown().and_then(|shown| cursor.prediction.probabilities.get(shown));
        let is_rules = match decision.baseline {
            None => {
                at.rule_column.is_some()
                    && block.baseline_action(row).is_some_and(|rule| block.action(row) == Some(rule))
            }
            baseline => baseline == decision.shown,
        };
        // While the rule gets every decision, nothing can be said of any other action.
        let explored = if decision.rollout == Some(0.0) { 0.0 } else { inverse };
        let weights = [
            if at.is_served { 1.0 } else { chance.unwrap_or(&0.0) * explored },
            if at.is_served { 0.0 } else { 1.0 },
            explored / decision.actions.len().max(1) as f64,
            if is_rules { inverse } else { 0.0 },
        ];
        let scored = Scored { reward, weights: weights.map(|share| share * weight) };
        self.tally.add(&scored);
        self.window.push(scored);
        if at.is_served {
            self.trial.observe(block, row, &cursor.prediction.rewards, self.tally.events);
        }
    }

    pub fn totals(&self) -> Totals {
        self.tally.sums.map(|(weight, reward)| (reward, weight))
    }

    pub fn overall(&self) -> Scores {
        self.tally.scores()
    }

    pub fn recent(&self) -> Scores {
        let mut tally = Tally::default();
        self.window.items.iter().for_each(|scored| tally.add(scored));
        tally.scores()
    }
}
