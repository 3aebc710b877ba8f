//! Scores for regression.

use serde::{Deserialize, Serialize};

use super::{GUESSERS, Named, Scores, Totals, Window};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Scored {
    truth: f64,
    weight: f64,
    guesses: [f64; GUESSERS],
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Tally {
    events: u64,
    weight: f64,
    mean: f64,
    /// Squared distances from the mean, by Welford's method.
    spread: f64,
    absolute: [f64; GUESSERS],
    squared: [f64; GUESSERS],
}

impl Tally {
    #[inline(always)]
    fn add(&mut self, &Scored { truth, weight, guesses }: &Scored) {
        self.events += 1;
        self.weight += weight;
        let distance = truth - self.mean;
        self.mean += distance * (weight / self.weight);
        self.spread += weight * distance * (truth - self.mean);
        for (guesser, guess) in guesses.into_iter().enumerate() {
            let error = (guess - truth).abs();
            self.absolute[guesser] += weight * error;
            self.squared[guesser] += weight * error * error;
        }
    }

    fn scores(&self, rule: bool) -> Scores {
        Scores::of(self.events, "mean", rule, |guesser| {
            let squared = self.squared[guesser];
            Named(vec![
                ("mae", self.absolute[guesser] / self.weight),
                ("rmse", (squared / self.weight).sqrt()),
                ("r2", if self.spread > 0.0 { 1.0 - squared / self.spread } else { 0.0 }),
            ])
        })
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ValueScorer {
    tally: Tally,
    last: f64,
    window: Window<Scored>,
}

impl ValueScorer {
    /// Where the user's rule has no answer, it is given the mean.
    #[inline]
    pub fn score(&mut self, truth: f64, weight: f64, served: f64, rule: Option<f64>) {
        let mean = self.tally.mean;
        let scored = Scored { truth, weight, guesses: [served, mean, self.last, rule.unwrap_or(mean)] };
        self.tally.add(&scored);
        self.window.push(scored);
        self.last = truth;
    }

    pub fn totals(&self) -> Totals {
        self.tally.absolute.map(|error| (error, self.tally.weight))
    }

    pub fn overall(&self, rule: bool) -> Scores {
        self.tally.scores(rule)
    }

    pub fn recent(&self, rule: bool) -> Scores {
        let mut tally = Tally::default();
        self.window.items.iter().for_each(|scored| tally.add(scored));
        tally.scores(rule)
    }
}
