//! Scores for many labels at once.

use serde::{Deserialize, Serialize};

use super::{Named, Scores, Totals, Window, ratio};

/// The model, each label's commoner value, and its last.
const GUESSERS: usize = 3;

/// One row, for each guesser.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Counts {
    /// Labels that were there and guessed; labels that were guessed wrongly either way; rows with no such.
    found: [f64; GUESSERS],
    wrong: [f64; GUESSERS],
    exact: [f64; GUESSERS],
    labels: f64,
    weight: f64,
    events: u64,
}

impl Counts {
    fn add(&mut self, row: &Self) {
        let sum =
            |left: [f64; GUESSERS], right: [f64; GUESSERS]| std::array::from_fn(|at| left[at] + right[at]);
        *self = Self {
            found: sum(self.found, row.found),
            wrong: sum(self.wrong, row.wrong),
            exact: sum(self.exact, row.exact),
            labels: self.labels + row.labels,
            weight: self.weight + row.weight,
            events: self.events + row.events,
        };
    }

    fn scores(&self) -> Scores {
        Scores::of(self.events, "majority", false, |guesser| {
            let (found, wrong) = (self.found[guesser], self.wrong[guesser]);
            Named(vec![
                ("micro_f1", ratio(2.0 * found, 2.0 * found + wrong)),
                ("hamming_loss", wrong / self.labels),
                ("exact_match", self.exact[guesser] / self.weight),
            ])
        })
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LabelScorer {
    total: Counts,
    /// For each label: the weight with it less the weight without, and its last value.
    habits: Vec<(f64, bool)>,
    window: Window<Counts>,
}

impl LabelScorer {
    /// A label that is NaN was not given, and is not scored.
    pub fn score(&mut self, truths: &[f64], weight: f64, chances: &[f64]) {
        self.habits.resize(truths.len(), (0.0, false));
        let mut row = Counts { weight, events: 1, exact: [weight; GUESSERS], ..Counts::default() };
        for (label, (truth, habit)) in
            truths.iter().zip(&mut self.habits).enumerate().filter(|(_, (it, _))| !it.is_nan())
        {
            let (truth, served) = (*truth == 1.0, chances.get(label).is_some_and(|&chance| chance > 0.5));
            for (guesser, guess) in [served, habit.0 > 0.0, habit.1].into_iter().enumerate() {
                row.found[guesser] += weight * f64::from(u8::from(guess && truth));
                row.wrong[guesser] += weight * f64::from(u8::from(guess != truth));
                row.exact[guesser] *= f64::from(u8::from(guess == truth));
            }
            row.labels += weight;
            *habit = (habit.0 + if truth { weight } else { -weight }, truth);
        }
        if row.labels > 0.0 {
            self.total.add(&row);
            self.window.push(row);
        }
    }

    pub fn totals(&self) -> Totals {
        let Counts { wrong, labels, .. } = self.total;
        std::array::from_fn(|guesser| wrong.get(guesser).map_or((0.0, 0.0), |&wrong| (wrong, labels)))
    }

    pub fn overall(&self) -> Scores {
        self.total.scores()
    }

    pub fn recent(&self) -> Scores {
        let mut total = Counts::default();
        self.window.items.iter().for_each(|row| total.add(row));
        total.scores()
    }
}
