//! From estimates to probabilities.

use serde::{Deserialize, Serialize};

use crate::settings::{BITS, SettingInfo, Settings};
use crate::spec::SpecError;

crate::named_enum! {
    pub enum Explorer {
        SquareCb = "squarecb",
        Epsilon = "epsilon",
        Softmax = "softmax",
        Ucb = "ucb",
        Thompson = "thompson",
        Gradient = "gradient",
    }
}

/// SquareCB stops growing surer after this many decisions, so that it can still follow a change.
const HORIZON: f64 = 20_000.0;
/// Thompson's probabilities are integrated over this many stretches.
const STRETCHES: usize = 24;

const fn setting(key: &'static str, default: &'static str, help: &'static str) -> SettingInfo {
    SettingInfo { key, default, help }
}

const FLOOR: SettingInfo =
    setting("floor", "0.01", "the share of decisions that is spread evenly, whatever has been learned");
const DISCOUNT: SettingInfo =
    setting("discount", "0.9", "in an episode, what the next step's value counts for");

impl Explorer {
    pub fn summary(self) -> &'static str {
        match self {
            Self::SquareCb => "Tries an action less the worse it looks, and the more is known",
            Self::Epsilon => "The best action, but for a share of decisions that is spread evenly",
            Self::Softmax => "Odds that grow exponentially with the expected reward",
            Self::Ucb => "LinUCB: the action with the highest upper confidence bound",
            Self::Thompson => "Each action with the probability that it is the best",
            Self::Gradient => "A softmax policy of its own, trained by policy gradient",
        }
    }

    pub fn settings(self) -> Vec<SettingInfo> {
        let own: &[_] = match self {
            Self::SquareCb => &[setting("gamma", "4", "higher explores less")],
            Self::Epsilon => &[
                setting("epsilon", "0.1", "the share that is spread evenly"),
                setting(
                    "anneal",
                    "0",
                    "if not 0, the share falls towards the floor, and is half after so many",
                ),
                setting("first", "0", "so many decisions are learned before any but even draws are made"),
            ],
            Self::Softmax => {
                &[setting("temperature", "0.1", "in deviations of the reward; higher explores more")]
            }
            Self::Ucb => &[setting("alpha", "1", "how many standard errors the bound is above the estimate")],
            Self::Thompson => &[setting("alpha", "1", "multiplies the standard errors")],
            Self::Gradient => &[setting("rate", "3", "multiplies the size of the policy's steps")],
        };
        [own, &[FLOOR, DISCOUNT, BITS]].concat()
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Method {
    /// Foster and Rakhlin, 2020.
    SquareCb {
        gamma: f64,
    },
    Epsilon {
        epsilon: f64,
        anneal: u64,
        first: u64,
    },
    Softmax {
        temperature: f64,
    },
    Ucb {
        alpha: f64,
    },
    Thompson {
        alpha: f64,
    },
    Gradient {
        rate: f64,
    },
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Exploring {
    pub method: Method,
    pub floor: f64,
}

fn highest(scores: &[f64]) -> f64 {
    scores.iter().fold(f64::MIN, |highest, &score| if score > highest { score } else { highest })
}

fn normalise(odds: &mut [f64]) {
    let total: f64 = odds.iter().sum();
    odds.iter_mut().for_each(|odds| *odds /= total);
}

/// Equals share.
fn greedy(scores: &mut [f64]) {
    let best = highest(scores);
    scores.iter_mut().for_each(|score| *score = f64::from(u8::from(*score == best)));
    normalise(scores);
}

pub fn softmax(scores: &mut [f64], temperature: f64) {
    let best = highest(scores);
    scores.iter_mut().for_each(|score| *score = libm::exp((*score - best) / temperature));
    normalise(scores);
}

fn inverse_gaps(scores: &mut [f64], gamma: f64) {
    let (best, count) = (highest(scores), scores.len() as f64);
    let leader = scores.iter().position(|&score| score == best).unwrap_or(0);
    scores.iter_mut().for_each(|score| *score = 1.0 / (count + gamma * (best - *score)));
    // Those level with the leader share what the others leave.
    let level = scores[leader];
    let (spare, equals) =
        (1.0 - scores.iter().sum::<f64>(), scores.iter().filter(|&&one| one == level).count());
    let share = spare / equals as f64;
    scores.iter_mut().for_each(|chance| *chance += if *chance == level { share } else { 0.0 });
}

/// The chance that each of some independent normal variables is the largest.
fn chances_of_being_best(means: &mut [f64], errors: &[f64], alpha: f64) {
    let edge = |sign: f64| {
        let edges = means.iter().zip(errors).map(|(mean, error)| mean + sign * 4.0 * alpha * error);
        edges.fold(f64::MIN, f64::max)
    };
    let (low, high) = (edge(-1.0), edge(1.0));
    let below = |level: f64| {
        let scaled = means.iter().zip(errors).map(move |(mean, error)| (mean - level) / (alpha * error));
        scaled.map(|distance| 0.5 * libm::erfc(distance * std::f64::consts::FRAC_1_SQRT_2))
    };
    let (mut chances, mut before) = (vec![0.0; means.len()], below(low).collect::<Vec<_>>());
    for stretch in 1..=STRETCHES {
        // The stretches are finest at the low end, where a well-known leader lies.
        let part = stretch as f64 / STRETCHES as f64;
        let after: Vec<_> = below(low + (high - low) * part * part).collect();
        // The chance that the largest lies in this stretch goes to each by how fast its own share grows.
        let gained = after.iter().product::<f64>() - before.iter().product::<f64>();
        let claims =
            after.iter().zip(&before).map(|(after, before)| libm::log((after + 1e-300) / (before + 1e-300)));
        let total = claims.clone().sum::<f64>().max(1e-300);
        chances
            .iter_mut()
            .zip(claims)
            .for_each(|(chance, claim)| *chance += (gained * claim / total).max(0.0));
        before = after;
    }
    if chances.iter().sum::<f64>() > 0.5 {
        means.copy_from_slice(&chances);
        normalise(means);
    } else {
        // The errors are too small beside the means for a float to tell.
        greedy(means);
    }
}

impl Exploring {
    pub fn new(explorer: Explorer, settings: &Settings) -> Result<Self, SpecError> {
        let positive = |key| settings.within(key, 1e-6..=1e6);
        let count = |key| settings.checked(key, "a whole number", |_| true);
        let method = match explorer {
            Explorer::SquareCb => Method::SquareCb { gamma: positive("gamma")? },
            Explorer::Epsilon => Method::Epsilon {
                epsilon: settings.within("epsilon", 0.0..=1.0)?,
                anneal: count("anneal")?,
                first: count("first")?,
            },
            Explorer::Softmax => Method::Softmax { temperature: positive("temperature")? },
            Explorer::Ucb => Method::Ucb { alpha: positive("alpha")? },
            Explorer::Thompson => Method::Thompson { alpha: positive("alpha")? },
            Explorer::Gradient => Method::Gradient { rate: settings.within("rate", 1e-6..=100.0)? },
        };
        Ok(Self { method, floor: settings.within("floor", 1e-6..=1.0)? })
    }

    pub fn needs_widths(&self) -> bool {
        matches!(self.method, Method::Ucb { .. } | Method::Thompson { .. })
    }

    /// Turns scores, in deviations of the reward, into probabilities. `lessons` is how many decisions
    /// have taught the model something.
    #[inline]
    pub fn distribute(&self, scores: &mut [f64], widths: &[f64], lessons: u64) {
        let (count, mut even) = (scores.len() as f64, self.floor);
        match self.method {
            _ if lessons == 0 => return scores.fill(1.0 / count),
            Method::SquareCb { gamma } => {
                inverse_gaps(scores, gamma * (count * (lessons as f64).min(HORIZON)).sqrt())
            }
            Method::Epsilon { first, .. } if lessons < first => return scores.fill(1.0 / count),
            Method::Epsilon { epsilon, anneal, .. } => {
                let left = if anneal == 0 { 1.0 } else { anneal as f64 / (anneal as f64 + lessons as f64) };
                even = even.max(epsilon * left);
                greedy(scores);
            }
            Method::Softmax { temperature } => softmax(scores, temperature),
            Method::Ucb { alpha } => {
                scores.iter_mut().zip(widths).for_each(|(score, width)| *score += alpha * width);
                greedy(scores);
            }
            Method::Thompson { alpha } => chances_of_being_best(scores, widths, alpha),
            Method::Gradient { .. } => softmax(scores, 1.0),
        }
        let least = even / count;
        scores.iter_mut().for_each(|chance| *chance = ((1.0 - even) * *chance + least).min(1.0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chance_of_being_best_is_the_normal_distributions() {
        for (gap, errors) in [(0.0, [1.0, 1.0]), (1.0, [0.6, 0.8]), (0.5, [0.01, 1.0]), (-2.0, [1.0, 0.001])]
        {
            let mut chances = [gap, 0.0];
            chances_of_being_best(&mut chances, &errors, 1.0);
            let exact = 0.5 * libm::erfc(-gap / libm::hypot(errors[0], errors[1]) / 2f64.sqrt());
            assert!((chances[0] - exact).abs() < 0.01, "{gap} {errors:?}: {chances:?} against {exact}");
        }
    }
}
