//! Scores for classification.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ranking::Ranking;
use super::{GUESSERS, Named, Scores, Scoring, Totals, Window, ratio};
use crate::cutoff::Cutoff;
use crate::model::{Cursor, Model};
use crate::spec::{MAX_CLASSES, Spec};

/// The guess of a guesser that has none. It is always wrong.
const NO_CLASS: u32 = 0;
/// The class whose probability is ranked: the positive one if it was named, else the first seen.
const RANKED: u32 = 1;
/// Labels beyond this many, which only repairs can bring about, are scored as one class.
const MOST_LABELS: usize = 4 * MAX_CLASSES;
/// The guesser that names the commonest class, and the share from which it is judged by its log loss.
const MAJORITY: usize = 1;
const NEARLY_ALL: f64 = 0.95;
/// Keeps log loss finite.
const LEAST_PROBABILITY: f64 = 1e-15;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Scored {
    truth: u32,
    guesses: [u32; GUESSERS],
    weight: f64,
    truth_probability: f64,
    ranked_probability: f64,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Counts {
    actual: f64,
    /// For each guesser, the weight of its wrong and of its right guesses of this class.
    guessed: [[f64; 2]; GUESSERS],
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Tally {
    events: u64,
    classes: Vec<Counts>,
    loss: f64,
    /// The product of probabilities not yet in `loss`, which saves a logarithm per event.
    likelihood: f64,
    ranking: Ranking,
}

impl Tally {
    fn new(classes: usize) -> Self {
        let classes = vec![Counts::default(); classes];
        Self { events: 0, classes, loss: 0.0, likelihood: 1.0, ranking: Ranking::default() }
    }

    #[inline(always)]
    fn add(&mut self, scored: &Scored) {
        let &Scored { truth, guesses, weight, truth_probability, ranked_probability } = scored;
        self.events += 1;
        self.classes[truth as usize].actual += weight;
        for (guesser, guess) in guesses.into_iter().enumerate() {
            self.classes[guess as usize].guessed[guesser][usize::from(guess == truth)] += weight;
        }
        if weight == 1.0 && self.likelihood > 1e-280 {
            self.likelihood *= truth_probability;
        } else {
            self.loss -= weight * libm::log(truth_probability) + libm::log(self.likelihood);
            self.likelihood = 1.0;
        }
        self.ranking.add(ranked_probability, truth == RANKED, weight);
    }

    fn figures(&self, guesser: usize, positive: Option<u32>) -> Named<f64> {
        let sum = |term: &dyn Fn(f64, f64, f64) -> f64| -> f64 {
            let terms = self.classes[1..].iter().map(|counts| {
                let [wrong, right] = counts.guessed[guesser];
                term(counts.actual, wrong + right, right)
            });
            terms.sum()
        };
        let total = sum(&|actual, _, _| actual);
        let accuracy = sum(&|_, _, right| right) / total;
        let chance = sum(&|actual, guessed, _| (actual / total) * (guessed / total));
        let present = sum(&|actual, guessed, _| f64::from(u8::from(actual + guessed > 0.0)));

        let mut figures = vec![("accuracy", accuracy)];
        let areas = positive.filter(|_| guesser == 0).and_then(|class| self.ranking.areas(class != RANKED));
        if guesser == 0 {
            figures.push(("log_loss", (self.loss - libm::log(self.likelihood)) / total));
        }
        // Accuracy cannot tell a good model from none when one class is rare.
        let commonest = self.classes.iter().map(|counts| counts.actual).fold(0.0, f64::max);
        if guesser == MAJORITY && commonest > NEARLY_ALL * total && commonest < total {
            let surprise =
                |actual: f64, _, _| if actual > 0.0 { -actual * libm::log(actual / total) } else { 0.0 };
            figures.push(("log_loss", sum(&surprise) / total));
        }
        figures.extend(areas.map(|(roc, _)| ("roc_auc", roc)));
        figures.push((
            "macro_f1",
            sum(&|actual, guessed, right| ratio(2.0 * right, actual + guessed)) / present,
        ));
        figures.push(("kappa", ratio(accuracy - chance, 1.0 - chance)));
        if let Some(counts) = positive.map(|class| self.classes[class as usize]) {
            let [wrong, right] = counts.guessed[guesser];
            figures.extend([
                ("precision", ratio(right, wrong + right)),
                ("recall", ratio(right, counts.actual)),
            ]);
        }
        figures.extend(areas.map(|(_, precision)| ("pr_auc", precision)));
        if let Some(class) = positive.filter(|_| areas.is_some()) {
            let (ratio, error) = self.ranking.calibration(class != RANKED);
            figures.extend([("calibration", ratio), ("calibration_error", error)]);
        }
        Named(figures)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClassScorer {
    labels: BTreeMap<String, u32>,
    positive_is_named: bool,
    pub cutoff: Cutoff,
    majority: u32,
    last: u32,
    tally: Tally,
    window: Window<Scored>,
}

impl ClassScorer {
    pub fn new(spec: &Spec) -> Self {
        let positive = spec.positive.as_deref();
        let mut scorer = Self {
            cutoff: Cutoff::of(spec),
            labels: BTreeMap::new(),
            positive_is_named: positive.is_some(),
            majority: NO_CLASS,
            last: NO_CLASS,
            tally: Tally::new(1),
            window: Window::default(),
        };
        if let Some(label) = positive {
            scorer.class_of(label);
        }
        scorer
    }

    #[cold]
    fn class_of(&mut self, label: &str) -> u32 {
        if let Some(&class) = self.labels.get(label) {
            return class;
        }
        if self.labels.len() < MOST_LABELS {
            self.tally.classes.push(Counts::default());
            self.labels.insert(label.into(), self.labels.len() as u32 + 1);
        }
        self.labels.len() as u32
    }

    #[inline]
    pub fn score(
        &mut self,
        at: &mut Scoring,
        row: usize,
        label: usize,
        weight: f64,
        model: &Model,
        cursor: &Cursor,
    ) {
        let probabilities = cursor.prediction.probabilities.as_slice();
        while let Some(label) = model.classes()[..probabilities.len()].get(at.slots.len()) {
            at.slots.push(self.class_of(label));
        }
        let truth = *at.labels[label].get_or_insert_with(|| self.class_of(&at.block.classes[label]));
        let probability = |slot: Option<usize>| probabilities.get(slot?).copied();
        // A class that the model has not met has the chance that the rule of succession gives it.
        let unmet = || 1.0 / (self.tally.events + 2) as f64;
        let ranked = probability(at.slots.iter().position(|&class| class == RANKED));
        let rule = at.rule(row).and_then(|label| self.labels.get(label).copied());
        let served = at.served.take().or_else(|| self.cutoff.class(&cursor.prediction, model.classes()));
        let served = served.map(|slot| at.slots[slot]);

        let scored = Scored {
            truth,
            guesses: [served.unwrap_or(NO_CLASS), self.majority, self.last, rule.unwrap_or(NO_CLASS)],
            weight,
            truth_probability: probability(cursor.class_slot(label))
                .unwrap_or_else(unmet)
                .max(LEAST_PROBABILITY),
            ranked_probability: match (probabilities.len(), ranked) {
                (0, _) => 0.5,
                (1, Some(_)) => 1.0 - unmet(),
                (1, None) => unmet(),
                _ => ranked.unwrap_or(0.0),
            },
        };
        self.tally.add(&scored);
        self.window.push(scored);
        self.last = truth;
        let actual = |class: u32| self.tally.classes[class as usize].actual;
        if actual(truth) > actual(self.majority) {
            self.majority = truth;
        }
    }

    /// The one that the spec points to, or else the rarer of two.
    fn positive(&self) -> Option<(&str, u32)> {
        let mut classes = self.labels.iter().map(|(label, &class)| (label.as_str(), class));
        if self.positive_is_named {
            return classes.find(|&(_, class)| class == RANKED);
        }
        let found = match self.cutoff.positive(self.labels.keys().map(String::as_str)) {
            Some(place) => classes.nth(place),
            None => classes.min_by_key(|&(_, class)| self.tally.classes[class as usize].actual.to_bits()),
        };
        found.filter(|_| self.labels.len() == 2)
    }

    pub fn positive_label(&self) -> Option<&str> {
        self.positive().map(|(label, _)| label)
    }

    fn scores(&self, tally: &Tally, rule: bool) -> Scores {
        let positive = self.positive().map(|(_, class)| class);
        Scores::of(tally.events, "majority", rule, |guesser| tally.figures(guesser, positive))
    }

    pub fn totals(&self) -> Totals {
        std::array::from_fn(|guesser| {
            let guessed = self.tally.classes.iter().map(|counts| counts.guessed[guesser]);
            guessed.fold((0.0, 0.0), |(errors, all), [wrong, right]| (errors + wrong, all + wrong + right))
        })
    }

    pub fn overall(&self, rule: bool) -> Scores {
        self.scores(&self.tally, rule)
    }

    pub fn recent(&self, rule: bool) -> Scores {
        let mut tally = Tally::new(self.tally.classes.len());
        self.window.items.iter().for_each(|scored| tally.add(scored));
        self.scores(&tally, rule)
    }
}
