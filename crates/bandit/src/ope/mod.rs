//! Off-policy evaluation: what another policy would have earned on a log.
//!
//! The [`Evaluator`] watches a model learn the log. So each reward is held against an estimate that
//! has not seen it, and a policy that learns is judged as it was at the time.

mod estimates;

use std::collections::BTreeSet;
use std::io;

use eddy_core::offers::LEAST_PROBABILITY;
use eddy_stream::{Observer, Served};

use estimates::Sums;
pub use estimates::{Estimate, Evaluation};

#[derive(Debug, Clone, PartialEq)]
pub enum Policy {
    /// The model's own, as it learns.
    Learned,
    Uniform,
    /// The user's rule, on the decisions that name its action.
    Baseline,
    /// On the decisions that offer it.
    Action(String),
}

impl std::fmt::Display for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Policy::Learned => f.write_str("learned"),
            Policy::Uniform => f.write_str("uniform"),
            Policy::Baseline => f.write_str("baseline"),
            Policy::Action(id) => write!(f, "action:{id}"),
        }
    }
}

pub struct Evaluator {
    policy: Policy,
    sums: Sums,
    /// For `uniform` on rows that list no actions, whose weights are known only once all actions are.
    unscaled: Sums,
    actions: BTreeSet<Vec<u8>>,
    counts: estimates::Counts,
}

impl Evaluator {
    pub fn new(policy: Policy) -> Self {
        let (sums, unscaled, actions, counts) = Default::default();
        Self { policy, sums, unscaled, actions, counts }
    }

    pub fn finish(mut self) -> Evaluation {
        self.sums.merge(&self.unscaled, 1.0 / self.actions.len().max(1) as f64);
        let is_unheard_of =
            matches!(&self.policy, Policy::Action(id) if !self.actions.contains(id.as_bytes()));
        if is_unheard_of {
            (self.counts.not_applicable, self.counts.decisions) =
                (self.counts.not_applicable + self.counts.decisions, 0);
        }
        Evaluation::of(&self.policy, &self.sums, self.counts)
    }

    fn note_action(&mut self, id: &[u8]) {
        if !self.actions.contains(id) {
            self.actions.insert(id.into());
        }
    }
}

impl Observer for Evaluator {
    fn wants_predictions(&self) -> bool {
        true
    }

    fn served(&mut self, served: Served) -> io::Result<()> {
        let Served { block, row, prediction, .. } = served;
        let (Some(prediction), Some(reward), Some(action)) =
            (prediction, block.net_reward(row), block.action(row))
        else {
            return Ok(());
        };
        let (decision, listed) = (block.offers.decision(row), block.offers.actions_of(row));
        let count = prediction.rewards.len();
        let place_of = |id: &[u8]| (0..count).find(|&place| served.action(place).as_bytes() == id);
        let cost = |place: usize| listed.get(place).and_then(|action| action.cost).unwrap_or(0.0);
        let expected = |place: usize| prediction.rewards[place] - cost(place);
        let mean = (0..count).map(expected).sum::<f64>() / count.max(1) as f64;
        let shown = served.shown();
        let is_barred =
            |place: usize| f64::from(u8::from(listed.get(place).and_then(|one| one.chance) == Some(0.0)));

        // The policy's chance of the shown action, the reward that it expects, and its chance of one that the log had none of.
        let always = |place: Option<usize>, is_shown: bool| {
            (f64::from(u8::from(is_shown)), place.map_or(mean, expected), place.map_or(0.0, is_barred))
        };
        let terms = match &self.policy {
            Policy::Learned => {
                let weighted = |of: &dyn Fn(usize) -> f64| {
                    (0..count).map(|at| prediction.probabilities[at] * of(at)).sum()
                };
                Some((
                    shown.map_or(0.0, |shown| prediction.probabilities[shown]),
                    weighted(&expected),
                    weighted(&is_barred),
                ))
            }
            Policy::Uniform => {
                let each = 1.0 / listed.len().max(1) as f64;
                Some((each, mean, (0..listed.len()).map(is_barred).sum::<f64>() * each))
            }
            Policy::Baseline => match (decision.baseline, block.baseline_action(row)) {
                (Some(rule), _) => Some(always(Some(rule as usize), decision.baseline == decision.shown)),
                (None, rule) => rule.map(|rule| always(place_of(rule), rule == action)),
            },
            Policy::Action(id) => {
                let place = place_of(id.as_bytes());
                (place.is_some() || listed.is_empty()).then(|| always(place, id.as_bytes() == action))
            }
        };
        let Some((chance, direct, barred)) = terms.filter(|_| block.weight(row) > 0.0) else {
            self.counts.not_applicable += 1;
            return Ok(());
        };
        match self.policy.clone() {
            Policy::Action(id) if !listed.is_empty() => self.note_action(id.as_bytes()),
            Policy::Action(_) | Policy::Uniform if listed.is_empty() => self.note_action(action),
            _ => {}
        }
        let counts = &mut self.counts;
        (counts.decisions, counts.direct, counts.barred) =
            (counts.decisions + 1, counts.direct + direct, counts.barred + barred);
        counts.range =
            Some(counts.range.map_or((reward, reward), |(low, high)| (low.min(reward), high.max(reward))));
        let Some(logged) = block.probability(row) else {
            counts.without_probability += 1;
            return Ok(());
        };
        counts.clipped += u64::from(logged < LEAST_PROBABILITY);
        let sums = if self.policy == Policy::Uniform && listed.is_empty() {
            &mut self.unscaled
        } else {
            &mut self.sums
        };
        let (ratio, surprise) =
            (chance / logged.max(LEAST_PROBABILITY), reward - shown.map_or(mean, expected));
        sums.add(block.weight(row), [ratio, ratio * reward, ratio * surprise, direct, reward]);
        Ok(())
    }
}
