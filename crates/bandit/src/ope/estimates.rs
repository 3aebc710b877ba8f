//! From sums over a log to estimates, their intervals, and whether the log supports them.

use eddy_core::metrics::Named;
use eddy_core::offers::LEAST_PROBABILITY;
use eddy_stream::text::{count, counted, figure, table};
use serde::Serialize;

use super::Policy;

/// Below these a mean is too far from normal for its interval to hold.
const FEWEST_EFFECTIVE: f64 = 100.0;
const FEWEST_EFFECTIVE_REWARDS: f64 = 10.0;
/// The most of a policy's choices that may be ones which the log never makes.
const MOST_UNSEEN: f64 = 0.05;
/// In standard errors.
const BEYOND_CHANCE: f64 = 4.0;
const NORMAL_95: f64 = 1.96;

/// A decision's terms: the ratio of probabilities; that times the reward, and times the reward's
/// surprise; the reward that the policy expects; and the logged reward. The first three grow with the ratio.
type Terms = [f64; 5];

#[derive(Debug, Clone, Default)]
pub struct Sums {
    /// Of the rows' weights, and of their squares.
    weight: [f64; 2],
    /// Of the terms, with each of those.
    terms: [Terms; 2],
    /// Of each pair's product, with squared weights.
    products: [Terms; 5],
    /// Of the sizes of the weighted rewards.
    sizes: f64,
}

impl Sums {
    pub fn add(&mut self, weight: f64, terms: Terms) {
        let square = weight * weight;
        self.weight = [self.weight[0] + weight, self.weight[1] + square];
        self.sizes += weight * terms[1].abs();
        for (i, term) in terms.into_iter().enumerate() {
            self.terms[0][i] += weight * term;
            self.terms[1][i] += square * term;
            self.products[i].iter_mut().zip(terms).for_each(|(sum, other)| *sum += square * term * other);
        }
    }

    /// Adds `other`, whose ratios are to be multiplied by `factor`.
    pub fn merge(&mut self, other: &Self, factor: f64) {
        let scale = [factor, factor, factor, 1.0, 1.0];
        self.weight = [self.weight[0] + other.weight[0], self.weight[1] + other.weight[1]];
        self.sizes += factor * other.sizes;
        for i in 0..5 {
            (0..2).for_each(|power| self.terms[power][i] += scale[i] * other.terms[power][i]);
            (0..5).for_each(|j| self.products[i][j] += scale[i] * scale[j] * other.products[i][j]);
        }
    }

    /// The mean of a mix of the terms, and its standard error.
    fn mean(&self, mix: Terms) -> (f64, f64) {
        let mixed = |sums: &Terms| sums.iter().zip(mix).map(|(sum, part)| sum * part).sum::<f64>();
        let (mean, squares) =
            (mixed(&self.terms[0]) / self.weight[0], mixed(&self.products.map(|row| mixed(&row))));
        let spread = squares - 2.0 * mean * mixed(&self.terms[1]) + mean * mean * self.weight[1];
        (mean, spread.max(0.0).sqrt() / self.weight[0])
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Counts {
    /// With a reward, and on which the policy has a choice.
    pub decisions: u64,
    pub not_applicable: u64,
    pub without_probability: u64,
    pub clipped: u64,
    #[serde(skip)]
    pub direct: f64,
    #[serde(skip)]
    pub barred: f64,
    /// The lowest and the highest reward.
    #[serde(skip)]
    pub range: Option<(f64, f64)>,
}

/// A mean reward, with its 95% interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl From<(f64, f64)> for Estimate {
    fn from((value, error): (f64, f64)) -> Self {
        Self { value, low: Some(value - NORMAL_95 * error), high: Some(value + NORMAL_95 * error) }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Evaluation {
    pub policy: String,
    #[serde(flatten)]
    pub counts: Counts,
    /// `ips`, `snips`, `direct` and `doubly_robust`.
    pub estimates: Named<Estimate>,
    pub logged: Option<Estimate>,
    /// The doubly robust estimate, less the logged reward.
    pub gain: Option<Estimate>,
    pub effective_sample_size: f64,
    /// It is near 1 if the probabilities are true, and the log tries all that the policy would.
    pub mean_weight: Option<f64>,
    /// Whether there are no `doubts`.
    pub supported: bool,
    pub doubts: Vec<String>,
    pub verdict: String,
}

fn doubts(sums: &Sums, counts: &Counts, effective: f64) -> Vec<String> {
    let (weight, error) = sums.mean([1.0, 0.0, 0.0, 0.0, 0.0]);
    let (barred, rewards) =
        (counts.barred / counts.decisions as f64, sums.sizes * sums.sizes / sums.products[1][1]);
    let rewards = if rewards.is_nan() { 0.0 } else { rewards };
    let doubts = [
        (effective < FEWEST_EFFECTIVE).then(|| {
            format!("the log is worth only {effective:.0} of this policy's decisions, and it takes {FEWEST_EFFECTIVE}")
        }),
        (effective >= FEWEST_EFFECTIVE && rewards < FEWEST_EFFECTIVE_REWARDS)
            .then(|| format!("the estimates rest on about {rewards:.0} rewards that are not zero")),
        (barred > MOST_UNSEEN)
            .then(|| format!("{:.0}% of the policy's choices had no chance of being shown", 100.0 * barred)),
        (barred <= MOST_UNSEEN && (weight - 1.0).abs() > MOST_UNSEEN.max(BEYOND_CHANCE * error)).then(|| {
            format!("the weights average {weight:.2} and not 1, so the probabilities are wrong or the log never tries what the policy would")
        }),
        (counts.clipped > 0).then(|| {
            format!("{} had a probability below {LEAST_PROBABILITY:e}, which was clipped to that", counted(counts.clipped, "decision"))
        }),
        (counts.without_probability * 20 > counts.decisions)
            .then(|| format!("{} had no probability, and could not be weighed", counted(counts.without_probability, "decision"))),
    ];
    doubts.into_iter().flatten().collect()
}

impl Evaluation {
    pub(super) fn of(policy: &Policy, sums: &Sums, counts: Counts) -> Self {
        let mut evaluation = Self {
            policy: policy.to_string(),
            counts,
            estimates: Named(Vec::new()),
            logged: None,
            gain: None,
            effective_sample_size: 0.0,
            mean_weight: None,
            supported: false,
            doubts: Vec::new(),
            verdict: String::new(),
        };
        if counts.decisions == 0 {
            evaluation
                .doubts
                .push("it has no decision with a reward on which this policy has a choice".into());
        } else if sums.weight[0] == 0.0 {
            let direct = Estimate { value: counts.direct / counts.decisions as f64, low: None, high: None };
            evaluation.estimates.0.push(("direct", direct));
            let reason = "it has no probabilities, so the weighted estimates are refused and the direct one cannot be checked";
            evaluation.doubts.push(reason.into());
        } else {
            evaluation.weigh(sums);
        }
        evaluation.supported = evaluation.doubts.is_empty();
        evaluation.verdict = match evaluation.gain.filter(|_| evaluation.supported) {
            None => format!("The log cannot support a conclusion: {}.", evaluation.doubts.join("; ")),
            Some(Estimate { low: Some(low), .. }) if low > 0.0 => {
                "The policy is better than the one that made the log.".into()
            }
            Some(Estimate { high: Some(..0.0), .. }) => {
                "The policy is worse than the one that made the log.".into()
            }
            Some(_) => "The log cannot tell this policy from the one that made it.".into(),
        };
        evaluation
    }

    fn weigh(&mut self, sums: &Sums) {
        let ((weight, error), ips) =
            (sums.mean([1.0, 0.0, 0.0, 0.0, 0.0]), sums.mean([0.0, 1.0, 0.0, 0.0, 0.0]));
        // What the log never tries could have brought any reward.
        let shortfall = if 1.0 - weight > BEYOND_CHANCE * error { 1.0 - weight } else { 0.0 };
        let (unseen, (low, high)) = (
            shortfall.max(self.counts.barred / self.counts.decisions as f64),
            self.counts.range.unwrap_or_default(),
        );
        let widened =
            |(value, error): (f64, f64)| Estimate::from((value, error + unseen * (high - low) / NORMAL_95));
        let (robust, (direct, _)) =
            (widened(sums.mean([0.0, 0.0, 1.0, 1.0, 0.0])), sums.mean([0.0, 0.0, 0.0, 1.0, 0.0]));
        let normalised = ips.0 / weight;
        let snips = (weight > 0.0)
            .then(|| widened((normalised, sums.mean([-normalised, 1.0, 0.0, 0.0, 0.0]).1 / weight)));
        // A model's own spread says nothing of its bias, which only the weighted estimates can show.
        let direct = Estimate {
            value: direct,
            low: robust.low.map(|low| low.min(direct)),
            high: robust.high.map(|high| high.max(direct)),
        };
        let all = [
            ("ips", Some(widened(ips))),
            ("snips", snips),
            ("direct", Some(direct)),
            ("doubly_robust", Some(robust)),
        ];
        self.estimates =
            Named(all.into_iter().filter_map(|(name, estimate)| Some((name, estimate?))).collect());
        self.logged = Some(sums.mean([0.0, 0.0, 0.0, 0.0, 1.0]).into());
        self.gain = Some(widened(sums.mean([0.0, 0.0, 1.0, 1.0, -1.0])));
        self.effective_sample_size =
            if weight > 0.0 { sums.terms[0][0] * sums.terms[0][0] / sums.products[0][0] } else { 0.0 };
        self.mean_weight = Some(weight);
        self.doubts = doubts(sums, &self.counts, self.effective_sample_size);
    }

    pub fn text(&self) -> Vec<String> {
        let others = [("the log's own", self.logged), ("gain over it", self.gain)].into_iter();
        let all =
            self.estimates.0.iter().copied().chain(others.filter_map(|(name, found)| Some((name, found?))));
        let row = |(name, Estimate { value, low, high }): (&str, Estimate)| {
            let figures = [Some(value), low, high].map(|found| found.map_or(String::new(), figure));
            [name.replace('_', " ")].into_iter().chain(figures).collect()
        };
        let head = ["", "reward", "95% low", "high"].map(String::from).to_vec();
        let Counts { decisions, not_applicable, without_probability, .. } = self.counts;
        let mut lines = vec![format!(
            "policy {}, on {}; effective sample size {}",
            self.policy,
            counted(decisions, "decision"),
            count(self.effective_sample_size.round() as u64)
        )];
        for (left_out, why) in [
            (not_applicable, "the policy has no choice there"),
            (without_probability, "they have no probability"),
        ] {
            lines.extend((left_out > 0).then(|| format!("{} not weighed, since {why}", count(left_out))));
        }
        let rows = table(&[head].into_iter().chain(all.map(row)).collect::<Vec<_>>(), |column| column > 0);
        [lines, vec![String::new()], rows, vec![String::new(), self.verdict.clone()]].concat()
    }
}
