//! An online learner as a fit: it starts afresh, and goes over the same rows several times.

use super::design::{Design, Frame};
use crate::features::{Features, GROUP, Token};
use crate::learner::Prediction;
use crate::learners::Part;
use crate::random::Random;
use crate::spec::Task;

/// Lays a row's numbers out as a model would, but on the fit's scales and with only its columns.
fn lay_out(frame: &Frame, numbers: &[f64], entries: &[Token], (raw, scaled): (&mut Vec<f64>, &mut Vec<f32>)) {
    let columns = frame.columns.len();
    raw.clear();
    raw.extend(numbers.iter().take(columns));
    raw.resize(columns.next_multiple_of(GROUP), f64::NAN);
    scaled.clear();
    scaled.extend(entries[..columns].iter().map(|entry| entry.value.clamp(-100.0, 100.0)));
    scaled.resize(raw.len(), 0.0);
}

/// When the number of passes is not given, one row in this many is held back to choose it.
const HELD_BACK: usize = 8;
const FEWEST_TO_HOLD_BACK: usize = 500;
const MOST_PASSES: usize = 200;
/// Passes end after this many that have not lowered the error on those rows.
const PATIENCE: usize = 20;
/// The learners after this many last passes then answer together, which evens out the noise of single steps.
const AVERAGED: usize = 6;

struct Teacher<'a> {
    design: &'a Design<'a>,
    task: Task,
    shuffler: Option<Random>,
    raw: Vec<f64>,
    scaled: Vec<f32>,
    served: Prediction,
}

impl Teacher<'_> {
    fn with_row(&mut self, row: usize, work: impl FnOnce(&Features, &mut Prediction)) {
        let source = self.design.source[row];
        lay_out(&self.design.frame, source.raw, self.design.row(row), (&mut self.raw, &mut self.scaled));
        work(&Features { raw: &self.raw, scaled: &self.scaled, tokens: source.tokens }, &mut self.served);
    }

    /// Shuffles only afterwards, since a first pass has to bring the classes in their order.
    fn pass(&mut self, learner: &mut Part, rows: &mut [usize]) {
        for &row in &*rows {
            let (target, weight) = (self.design.target(row, self.task), self.design.weights[row]);
            self.with_row(row, |features, served| learner.learn(features, target, weight, served));
        }
        self.shuffler.iter_mut().for_each(|random| random.shuffle(rows));
    }

    /// The squared error, of a value or of the probabilities.
    fn error(&mut self, learner: &Part, row: usize) -> f64 {
        self.with_row(row, |features, served| learner.predict(features, served));
        let (Prediction { value, probabilities, .. }, label) = (&self.served, self.design.labels[row]);
        let error = match self.task {
            Task::Classify => {
                probabilities.iter().map(|it| it * it).sum::<f64>() - 2.0 * probabilities[label as usize]
            }
            _ => {
                let gap = self.design.frame.target.standard(*value) - label;
                gap * gap
            }
        };
        self.design.weights[row] * error
    }

    /// The learner after the pass that suited the held-back rows best.
    fn until_it_overfits(&mut self, mut learner: Part) -> Part {
        let mut classes = 0;
        let (mut taught, held): (Vec<_>, Vec<_>) = (0..self.design.rows()).partition(|&row| {
            let is_new = self.task == Task::Classify && self.design.labels[row] as usize == classes;
            classes += usize::from(is_new);
            // A hash, since rows may come in a cycle.
            is_new || Random::new(row as u64).below(HELD_BACK) > 0
        });
        let mut best = (f64::MAX, 0, learner.clone());
        for pass in 1..=MOST_PASSES {
            self.pass(&mut learner, &mut taught);
            let error = held.iter().map(|&row| self.error(&learner, row)).sum();
            if error < best.0 || pass == 1 {
                best = (error, pass, learner.clone());
            } else if pass >= best.1 + PATIENCE {
                break;
            }
        }
        best.2
    }
}

/// With `shuffler`, each pass has an order of its own.
pub fn fit(
    design: &Design,
    mut learner: Part,
    task: Task,
    passes: Option<usize>,
    shuffler: Option<Random>,
) -> Vec<Part> {
    let (raw, scaled, served) = Default::default();
    let (mut teacher, mut rows) =
        (Teacher { design, task, shuffler, raw, scaled, served }, Vec::from_iter(0..design.rows()));
    if passes.is_some() || rows.len() < FEWEST_TO_HOLD_BACK {
        (0..passes.unwrap_or(MOST_PASSES / 2)).for_each(|_| teacher.pass(&mut learner, &mut rows));
        return vec![learner];
    }
    learner = teacher.until_it_overfits(learner);
    teacher.shuffler.iter_mut().for_each(|random| random.shuffle(&mut rows));
    let last = (0..AVERAGED).map(|_| {
        teacher.pass(&mut learner, &mut rows);
        learner.clone()
    });
    last.collect()
}

/// The row's entries are in the working space of `prediction`.
pub fn predict(learners: &[Part], frame: &Frame, features: &Features, prediction: &mut Prediction) {
    prediction.with_stage(|prediction, answer| {
        let work = &mut prediction.work;
        lay_out(frame, features.raw, &work.entries, (&mut work.raw, &mut work.scaled));
        let count = learners.len() as f64;
        prediction.value = 0.0;
        prediction.steady.truncate(frame.classes.len());
        for learner in learners {
            learner.predict(&Features { raw: &work.raw, scaled: &work.scaled, ..*features }, answer);
            prediction.value += answer.value / count;
            prediction
                .steady
                .iter_mut()
                .zip(&answer.probabilities)
                .for_each(|(sum, chance)| *sum += chance / count);
        }
    });
}
