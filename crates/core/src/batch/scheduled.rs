//! The learner behind `frozen:N` and `refit:N`: it keeps rows, and answers from its last fit.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cart::Limits;
use super::catalogue::{self, Method, SCALE, WINDOW};
use super::design::{Design, Frame};
use super::forest::Forest;
use super::linear::Linear;
use super::machine::Machine;
use super::neighbours::Neighbours;
use super::structure::{Centres, Directions};
use super::window::Window;
use super::{Update, passes};
use crate::features::Features;
use crate::findings::{Finding, Glossary};
use crate::learner::{Learner, Prediction, Target};
use crate::learners::Part;
use crate::random::Random;
use crate::settings::{Settings, TOKENS};
use crate::spec::{Spec, SpecError, Task};

/// This much probability is spread over all classes, so that a sure answer's loss is finite.
const DOUBT: f64 = 1e-4;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scheduled {
    task: Task,
    update: Update,
    method: Arc<Method>,
    most_tokens: usize,
    scales: bool,
    seed: u64,
    window: Window,
    seen: u64,
    /// The weight of each class so far, or of all rows, and the mean target. They answer until the first fit.
    weights: Vec<f64>,
    mean: f64,
    fitted: Option<Arc<Fitted>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Fitted {
    frame: Frame,
    fit: Fit,
    rows: usize,
    /// How many rows had been seen.
    after: u64,
}

#[derive(Debug, Serialize, Deserialize)]
enum Fit {
    Linear(Linear),
    Forest(Forest),
    Neighbours(Neighbours),
    Machine(Machine),
    Centres(Centres),
    Directions(Directions),
    Passes(Vec<Part>),
}

fn window_size(settings: &Settings, most: usize) -> Result<usize, SpecError> {
    let update = settings.spec.update;
    let Update::Refit(period) = update else {
        let wanted = format!("of at most {most} rows for `{}`", settings.spec.learner);
        let refusal = || SpecError::BadValue { key: "update".into(), value: update.to_string(), wanted };
        return update.rows().filter(|&rows| rows <= most).ok_or_else(refusal);
    };
    let size = |text: &String| match text.strip_suffix('N') {
        Some(times) => times.parse::<usize>().ok().map(|times| times.saturating_mul(period).min(most)),
        None => text.parse().ok(),
    };
    let wanted = format!("from 1 to {most} rows, or a multiple such as 4N");
    let text = settings
        .checked(WINDOW.key, &wanted, |text| size(text).is_some_and(|size| (1..=most).contains(&size)))?;
    Ok(size(&text).unwrap_or(period))
}

impl Scheduled {
    pub fn new(spec: &Spec) -> Result<Self, SpecError> {
        let entry = catalogue::find(&spec.learner)?;
        let known = entry.settings();
        let settings = Settings::of_part(&known, spec);
        Ok(Self {
            task: spec.task,
            update: spec.update,
            method: Arc::new((entry.method)(&settings)?),
            most_tokens: if entry.numbers_tokens() { settings.within(TOKENS.key, 0..=16_384)? } else { 0 },
            scales: !settings.has(SCALE.key) || settings.flag(SCALE.key)?,
            seed: spec.seed,
            window: Window::new(window_size(&settings, entry.most_rows)?),
            seen: 0,
            weights: Vec::new(),
            mean: 0.0,
            fitted: None,
        })
    }

    #[inline(never)]
    fn fit(&self) -> Fitted {
        let rows = self.window.rows();
        let (design, mut random) =
            (Design::new(&rows, self.task, self.most_tokens, self.scales), Random::new(self.seed));
        let fit = match *self.method {
            Method::Linear { penalty } => Fit::Linear(Linear::fit(&design, penalty)),
            Method::Trees { trees, limits, columns } => {
                let width = design.frame.width() as f64;
                let inputs = columns.map_or(width.sqrt(), |share| (share * width).round()).max(1.0) as usize;
                Fit::Forest(Forest::fit(&design, trees, Limits { inputs, ..limits }, &mut random))
            }
            Method::Neighbours { k } => Fit::Neighbours(Neighbours::fit(&design, k)),
            Method::Machine { cost, gamma } => Fit::Machine(Machine::fit(&design, cost, gamma)),
            Method::Centres { k, starts } => Fit::Centres(Centres::fit(&design, k, starts, &mut random)),
            Method::Directions { components } => Fit::Directions(Directions::fit(&design, components)),
            Method::Passes { ref learner, passes, shuffles } => Fit::Passes(passes::fit(
                &design,
                learner.clone(),
                self.task,
                passes,
                shuffles.then_some(random),
            )),
        };
        Fitted { frame: design.frame, fit, rows: rows.len(), after: self.seen }
    }

    fn predict_unfitted(&self, prediction: &mut Prediction) {
        let total: f64 = self.weights.iter().sum();
        (prediction.value, prediction.distances) = (self.mean, [0.0; 2]);
        prediction.probabilities.clear();
        let classes = self.weights.iter().filter(|_| self.task == Task::Classify);
        prediction.probabilities.extend(classes.map(|weight| weight / total));
        prediction.coordinates.clear();
        if let Method::Directions { components } = *self.method {
            prediction.coordinates.resize(components, 0.0);
        }
    }
}

impl Learner for Scheduled {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        let Some(Fitted { frame, fit, .. }) = self.fitted.as_deref() else {
            return self.predict_unfitted(prediction);
        };
        // The fit's own answer, in its own classes or units, is worked out where a steady one would be.
        let Prediction { steady: answer, work, .. } = prediction;
        work.entries.clear();
        frame.read(features.raw.iter().copied(), features.tokens, &mut work.entries);
        answer.clear();
        answer.resize(frame.classes.len().max(1), 0.0);
        match fit {
            Fit::Linear(linear) => linear.answer(&work.entries, answer),
            Fit::Forest(forest) => forest.answer(work, answer),
            Fit::Neighbours(neighbours) => neighbours.answer(work, answer),
            Fit::Machine(machine) => machine.answer(work, answer),
            Fit::Centres(centres) => centres.predict(prediction),
            Fit::Directions(directions) => directions.predict(prediction),
            Fit::Passes(learners) => passes::predict(learners, frame, features, prediction),
        }
        let Prediction { value, probabilities, steady: answer, .. } = prediction;
        probabilities.clear();
        if self.task == Task::Classify {
            probabilities.resize(self.weights.len(), DOUBT / self.weights.len() as f64);
            for (&slot, chance) in frame.classes.iter().zip(&*answer) {
                probabilities[slot] = (probabilities[slot] + (1.0 - DOUBT) * chance).min(1.0);
            }
        } else if let (Task::Regress, [standard]) = (self.task, &answer[..]) {
            *value = frame.target.mean + frame.target.deviation * standard;
        }
        answer.clear();
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        self.predict(features, served);
        let (class, label) = match target {
            Target::Class(class) => (class, class as f64),
            Target::Value(value) => (0, value),
            _ => (0, 0.0),
        };
        self.weights.resize(self.weights.len().max(class + 1), 0.0);
        self.seen += 1;
        if self.fitted.is_none() {
            self.weights[class] += weight;
            self.mean +=
                if self.task == Task::Regress { (label - self.mean) * weight / self.weights[0] } else { 0.0 };
        } else if matches!(self.update, Update::Frozen(_)) {
            return;
        }
        self.window.push(features, label, weight);
        if self.update.rows().is_some_and(|rows| self.seen.is_multiple_of(rows as u64)) {
            self.fitted = Some(Arc::new(self.fit()));
            if matches!(self.update, Update::Frozen(_)) {
                self.window = Window::new(0);
            }
        }
    }

    fn learns_unlabelled(&self) -> bool {
        !self.task.has_labels()
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let Some(Fitted { frame, fit, rows, after }) = self.fitted.as_deref() else {
            let waiting = [[(self.seen as usize).into(), self.update.rows().unwrap_or(0).into()]];
            return vec![Finding::new("fit", "There has been none yet", ["rows so far", "needed"], waiting)];
        };
        let (glossary, since) = (&frame.glossary(glossary), (self.seen - after) as usize);
        let mut found = match fit {
            Fit::Linear(linear) => linear.inspect(frame, glossary),
            Fit::Forest(forest) => forest.inspect(frame, glossary),
            Fit::Neighbours(_) => Vec::new(),
            Fit::Machine(machine) => {
                vec![Finding::new(
                    "vectors",
                    "The rows that it keeps",
                    ["rows"],
                    [[machine.vectors().into()]],
                )]
            }
            Fit::Centres(centres) => centres.inspect(frame, glossary),
            Fit::Directions(directions) => directions.inspect(frame, glossary),
            Fit::Passes(learners) => learners[0].inspect(glossary),
        };
        found.push(Finding::new(
            "fit",
            "The one that answers",
            ["rows", "rows since"],
            [[(*rows).into(), since.into()]],
        ));
        found
    }
}
