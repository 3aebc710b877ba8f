//! The policy against the user's rule, on the decisions that were really served.
//!
//! Each gives a doubly robust estimate (Dudík, Langford and Li, 2011) of how much more the policy would
//! have earned than the rule. Old decisions fade, since the policy is not what it was.

use serde::{Deserialize, Serialize};

use crate::block::Block;

/// The most that the policy gets while the rule has taken over. With none it could never earn its way back.
pub const PROBE_SHARE: f64 = 0.05;
/// In standard errors. The evidence is looked at after every decision, so the first is stricter than the interval.
const FALLS_BACK: f64 = 3.0;
const RESUMES: f64 = 2.0;
/// Nothing is concluded before the policy and the rule have each had about this many decisions.
const FEWEST: f64 = 30.0;
/// Evidence is remembered for a third of its own age, within these.
const MEMORY: (f64, f64) = (1000.0, 50_000.0);

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Evidence {
    decisions: u64,
    /// Weighted sums: of 1, of the rule's reward, of the gain, and of the squared error of an estimate.
    weight: f64,
    rule: f64,
    gain: f64,
    errors: f64,
    /// With squared weights: of 1, of the gain, of its square, and of its variance per unit of squared error.
    squared: [f64; 4],
    /// How many draws each of the two has had.
    draws: [f64; 2],
}

/// Rewards are per decision, after costs, and the interval is of 95%.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub policy: f64,
    pub rule: f64,
    pub gain: f64,
    pub low: f64,
    pub high: f64,
    pub decisions: u64,
}

/// When the rule took over, by the count of rewards, and on what evidence.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Fallback {
    pub after_rewards: u64,
    #[serde(rename = "evidence")]
    pub comparison: Comparison,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Trial {
    evidence: Evidence,
    pub fallback: Option<Fallback>,
    pub fallbacks: u64,
}

impl Evidence {
    fn add(&mut self, share: f64, [rule, gain, error, leverage]: [f64; 4], policy_draws_rule: f64) {
        self.decisions += 1;
        let keep = 1.0 - 1.0 / (self.decisions as f64 / 3.0).clamp(MEMORY.0, MEMORY.1);
        // An even split says the most. The weight must not depend on the context, or it would favour some.
        let weight = share * (1.0 - share) + 0.005;
        let sums = [&mut self.weight, &mut self.rule, &mut self.gain, &mut self.errors];
        for (sum, term) in sums.into_iter().zip([1.0, rule, gain, error * error]) {
            *sum = keep * *sum + weight * term;
        }
        for (sum, term) in self.squared.iter_mut().zip([1.0, gain, gain * gain, leverage]) {
            *sum = keep * keep * *sum + weight * weight * term;
        }
        self.draws = [self.draws[0] + share, self.draws[1] + 1.0 - share + share * policy_draws_rule];
    }

    /// The mean gain and its standard error.
    fn gain(&self) -> Option<(f64, f64)> {
        let ([ones, gains, squares, leverage], gain) = (self.squared, self.gain / self.weight);
        let found = squares - 2.0 * gain * gains + gain * gain * ones;
        // Until a rare draw has come the sample looks steadier than it is, so the odds have their say too.
        let foreseen = leverage * self.errors / self.weight;
        let error = found.max(foreseen).sqrt() / self.weight;
        (self.draws[0].min(self.draws[1]) >= FEWEST && error.is_finite()).then_some((gain, error))
    }
}

impl Trial {
    /// `estimates` are the rewards that were expected of the row's actions.
    pub(super) fn observe(&mut self, block: &Block, row: usize, estimates: &[f64], rewards: u64) {
        let (decision, actions) = (block.offers.decision(row), block.offers.actions_of(row));
        let (Some(shown), Some(rule), Some(share), Some(reward)) = (
            decision.shown,
            decision.baseline,
            decision.rollout.filter(|&share| share > 0.0),
            block.target(row),
        ) else {
            return;
        };
        let (mut terms, mut policy_draws_rule) = ([0.0; 4], 0.0);
        for (place, (action, estimate)) in (0..).zip(actions.iter().zip(estimates)) {
            let Some(logged) = action.chance.filter(|&chance| chance > 0.0) else { continue };
            let of_rule = f64::from(u8::from(place == rule));
            let of_policy = (logged - (1.0 - share) * of_rule) / share;
            let error = if place == shown { reward - estimate } else { 0.0 };
            let value = estimate - action.cost.unwrap_or(0.0) + error / logged;
            let lead = of_policy - of_rule;
            let more = [of_rule * value, lead * value, error, lead * lead / logged];
            terms = std::array::from_fn(|term| terms[term] + more[term]);
            policy_draws_rule += of_rule * of_policy;
        }
        self.evidence.add(share, terms, policy_draws_rule);
        match (self.fallback, self.evidence.gain()) {
            (None, Some((gain, error))) if gain < -FALLS_BACK * error => {
                self.fallback =
                    self.comparison().map(|comparison| Fallback { after_rewards: rewards, comparison });
                (self.evidence, self.fallbacks) = (Evidence::default(), self.fallbacks + 1);
            }
            (Some(_), Some((gain, error))) if gain > RESUMES * error => self.fallback = None,
            _ => {}
        }
    }

    /// Since the rule last took over, if it has. There is none until both have had their share.
    pub fn comparison(&self) -> Option<Comparison> {
        let (Evidence { decisions, weight, rule, .. }, (gain, error)) =
            (self.evidence, self.evidence.gain()?);
        let (low, high) = (gain - 1.96 * error, gain + 1.96 * error);
        Some(Comparison { policy: rule / weight + gain, rule: rule / weight, gain, low, high, decisions })
    }

    /// The share that the policy gets now, of the one that was asked for.
    pub fn share(&self, rollout: f64) -> f64 {
        if self.fallback.is_some() { rollout.min(PROBE_SHARE) } else { rollout }
    }

    /// Gives the policy another chance.
    pub fn overrule(&mut self) {
        if self.fallback.take().is_some() {
            self.evidence = Evidence::default();
        }
    }
}
