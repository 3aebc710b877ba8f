//! What answers for the rows that reach a leaf: their tally, a linear model, and for classes naive Bayes.

use fearless_simd::{dispatch, f32x4, prelude::*};
use serde::{Deserialize, Serialize};

use super::{Lesson, Question};
use crate::features::Token;
use crate::findings::{Fact, Glossary};
use crate::learner::Prediction;
use crate::learners::lanes::{self, Cell};
use crate::learners::linear::{Dense, Sparse};
use crate::learners::normals::Normals;
use crate::simd;
use crate::spec::Task;

/// About how many rows a tally remembers.
const MEMORY: f32 = 1000.0;
/// The weight that is spread over all classes, so that none is impossible.
const DOUBT: f32 = 0.5;
/// About how many values of a class naive Bayes remembers, and for how many those of a leaf's parent count.
const BAYES_MEMORY: (f32, f32) = (256.0, 4.0);
/// How much of its loss each of them keeps at each row.
const FADE: f32 = 0.995;

/// Models that have had this many rows, and do no better than the tally, rest. That halves the cost of a row.
const TRAINING: u32 = 1000;
/// How many rows they work for between rests, and the longest rest.
const SHIFT: u32 = 128;
const LONGEST_REST: u32 = 2048;

/// The classes of some rows, or their mean value.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    pub weight: f32,
    classes: Vec<f32>,
    pub mean: f64,
    /// The mean distance from the mean.
    pub spread: f64,
}

impl Tally {
    pub fn of_values(weight: f32, mean: f64, spread: f64) -> Self {
        Self { weight, classes: Vec::new(), mean, spread }
    }

    pub fn of_classes(weights: impl Iterator<Item = (usize, f32)>) -> Self {
        let mut tally = Self::default();
        weights.for_each(|(class, weight)| tally.add_class(class, weight));
        tally
    }

    #[inline]
    fn add_class(&mut self, class: usize, weight: f32) {
        if self.classes.len() <= class {
            self.classes.resize(class + 1, 0.0);
        }
        self.classes[class] += weight;
        self.weight += weight;
    }

    #[inline]
    pub fn observe(&mut self, lesson: &Lesson, weight: f32) {
        if lesson.question.task == Task::Classify {
            self.add_class(lesson.key.label as usize, weight);
            if self.weight > 2.0 * MEMORY {
                self.classes
                    .iter_mut()
                    .for_each(|weight| *weight = if *weight < 1e-3 { 0.0 } else { *weight / 2.0 });
                self.weight = self.classes.iter().sum();
            }
        } else if lesson.key.deviation == 0.0 {
            // Until values have differed, nothing says that the first was not wild.
            self.mean = lesson.key.label;
        } else {
            self.weight = self.weight.min(MEMORY) + weight;
            let share = f64::from(weight / self.weight);
            self.mean += share * (lesson.key.label - self.mean);
            self.spread += share * ((lesson.key.label - self.mean).abs() - self.spread);
        }
    }

    pub fn is_surprised(&self, task: Task, label: f64) -> bool {
        match task {
            Task::Classify => {
                let own = self.classes.get(label as usize).unwrap_or(&0.0);
                self.classes.iter().any(|other| other > own)
            }
            _ => (label - self.mean).abs() > self.spread,
        }
    }

    #[inline]
    pub fn chances(&self, classes: usize) -> impl Iterator<Item = f32> {
        let (doubt, scale) = (DOUBT / classes as f32, 1.0 / (self.weight + DOUBT));
        (0..classes).map(move |class| ((self.classes.get(class).unwrap_or(&0.0) + doubt) * scale).min(1.0))
    }

    /// The commonest class and its share, or the mean and the mean distance from it.
    pub fn verdict(&self, glossary: &Glossary) -> [Fact; 2] {
        let chances = glossary.classes.iter().zip(self.chances(glossary.classes.len()));
        match chances.max_by(|left, right| left.1.total_cmp(&right.1)) {
            Some((class, chance)) => [class.as_str().into(), chance.into()],
            None => [self.mean.into(), self.spread.into()],
        }
    }

    pub fn titles(task: Task) -> [&'static str; 4] {
        ["if", "then", if task == Task::Classify { "probability" } else { "give or take" }, "share"]
    }
}

/// For each output, the weights of the inputs that are tokens.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Listed(Vec<Vec<Cell>>);

impl Sparse for Listed {
    #[inline(always)]
    fn read(&self, tokens: &[Token], output: usize, mut visit: impl FnMut(&Cell, f32)) {
        let Some(cells) = self.0.get(output) else { return };
        for token in tokens {
            if let Some(cell) = cells.get(token.hash as usize) {
                visit(cell, token.value);
            }
        }
    }

    #[inline(always)]
    fn write(&mut self, tokens: &[Token], output: usize, mut visit: impl FnMut(&mut Cell, f32)) {
        for token in tokens {
            let input = token.hash as usize;
            if self.0.get(output).is_none_or(|cells| cells.len() <= input) {
                self.0.resize(self.0.len().max(output + 1), Vec::new());
                self.0[output].resize(input + 1, Cell::default());
            }
            visit(&mut self.0[output][input], token.value);
        }
    }
}

#[inline(always)]
fn distance(answer: f64, label: f64, unit: f64) -> f32 {
    ((answer - label).abs() / unit).min(super::REACH) as f32
}

/// Serves a blend that leans hard towards the answer with the lowest recent loss.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Leaf {
    /// Those of the tally, the linear model, and naive Bayes with light and with heavy tails.
    losses: [f32; 4],
    shares: [f32; 4],
    rest: Rest,
    pub tally: Tally,
    normals: Normals,
    model: Dense,
    tokens: Listed,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Rest {
    /// How many rows the models have worked for, and how many more they will rest for.
    worked: u32,
    left: u32,
    /// Each rest in a row is twice as long.
    length: u32,
    /// The tally's loss that ends a rest early.
    alarm: f32,
}

impl Leaf {
    pub fn new(task: Task) -> Self {
        let shares = if task == Task::Classify { [0.25; 4] } else { [0.5, 0.5, 0.0, 0.0] };
        let (losses, rest, tally, normals, tokens) = Default::default();
        Self { losses, shares, rest, tally, normals, model: Dense::new(task), tokens }
    }

    /// A leaf for some of this one's rows. Its models go on from this one's, so a split forgets nothing.
    pub fn child(&self, tally: Tally) -> Self {
        let least = self.losses.iter().fold(f32::MAX, |least, &loss| least.min(loss));
        let mut child = Self { tally, losses: [(0.05 * least).min(2.0); 4], ..self.clone() };
        (child.rest.left, child.rest.length) = (0, 0);
        child.normals.loosen(BAYES_MEMORY.1);
        child
    }

    /// Roughly, once it has met every input.
    pub fn bytes(columns: usize, tokens: usize, classes: usize) -> usize {
        let outputs = if classes > 2 { classes } else { 1 };
        1024 + (columns + tokens + 4) * size_of::<Cell>() * outputs + Normals::bytes(columns, classes)
    }

    #[inline]
    pub fn predict(&self, question: &Question, prediction: &mut Prediction) {
        if self.rest.left > 0 {
            self.answer_alone(question, (0.0, 1.0), prediction);
            return;
        }
        self.model.predict(&self.tokens, &question.features, prediction);
        dispatch!(simd::level(), simd => { self.blend(simd, question, (0.0, 1.0), prediction); });
    }

    /// Answers with the tally, and returns how far that is from `label`.
    #[inline(always)]
    fn answer_alone(
        &self,
        question: &Question,
        (label, unit): (f64, f64),
        prediction: &mut Prediction,
    ) -> f32 {
        prediction.clear(question.task, question.classes);
        if question.task != Task::Classify {
            (prediction.value, prediction.steady[0]) = (self.tally.mean, self.tally.mean);
            return distance(self.tally.mean, label, unit);
        }
        let (answers, mut loss) = (prediction.probabilities.iter_mut().zip(&mut prediction.steady), 0.0);
        for (class, ((answer, steady), chance)) in
            answers.zip(self.tally.chances(question.classes)).enumerate()
        {
            let error = chance - f32::from(u8::from(class == label as usize));
            (*answer, *steady, loss) = (chance.into(), chance.into(), loss + error * error);
        }
        loss
    }

    /// Blends the others into the linear model's answer, and returns how far each is from `label`.
    #[inline(always)]
    fn blend<S: Simd>(
        &self,
        simd: S,
        question: &Question,
        (label, unit): (f64, f64),
        prediction: &mut Prediction,
    ) -> f32x4<S> {
        let Prediction { value, probabilities, steady, scratch: odds, .. } = prediction;
        let (classes, shares) = (question.classes, f32x4::load_array(simd, self.shares));
        if question.task != Task::Classify {
            let (mean, share) = (self.tally.mean, f64::from(shares[1]));
            let [tally, model] = [mean, *value].map(|answer| distance(answer, label, unit));
            (*value, steady[0]) = (mean + share * (*value - mean), mean + share * (steady[0] - mean));
            return f32x4::load_array(simd, [tally, model, 1e6, 1e6]);
        }
        if steady.len() < classes {
            if probabilities.is_empty() {
                probabilities.extend(self.tally.chances(classes).map(f64::from));
            }
            probabilities.resize(classes, 0.0);
            steady.extend_from_slice(&probabilities[steady.len()..]);
        }
        // The first two lanes see no evidence, so they come out as the tally.
        let zero = f32x4::splat(simd, 0.0);
        let (mut highest, mut total, mut errors) = (zero + f32::MIN, zero, zero);
        odds.clear();
        for class in 0..classes {
            let [normal, heavy] = self.normals.scores(simd, class, question.features.scaled);
            odds.push([0.0, 0.0, normal, heavy]);
            highest = highest.max(f32x4::load_array(simd, odds[class]));
        }
        for (odds, prior) in odds.iter_mut().zip(self.tally.chances(classes)) {
            let posterior = lanes::exp(f32x4::load_array(simd, *odds) - highest) * prior;
            (*odds, total) = (posterior.to_array(), total + posterior);
        }
        let is_model = f32x4::load_array(simd, [0.0, 1.0, 0.0, 0.0]).simd_gt(0.0);
        for (class, ((chance, steady), odds)) in
            probabilities.iter_mut().zip(steady).zip(odds.iter()).enumerate()
        {
            let answers = is_model.select(zero + *chance as f32, f32x4::load_array(simd, *odds) / total);
            let error = answers - f32::from(u8::from(class == label as usize));
            errors += error * error;
            let blended = f64::from(lanes::sum(answers * shares));
            (*chance, *steady) =
                (blended.min(1.0), (blended + f64::from(shares[1]) * (*steady - *chance)).max(0.0));
        }
        if classes > 64 {
            // Sums of so many have lost a digit.
            let total: f64 = probabilities.iter().sum();
            probabilities.iter_mut().for_each(|chance| *chance /= total);
        }
        errors
    }

    #[inline]
    pub fn learn(&mut self, lesson: &Lesson, weight: f32, served: &mut Prediction) {
        if self.rest.left == 0 {
            self.work(lesson, weight, served);
        } else {
            let loss = self.answer_alone(
                &lesson.question,
                (lesson.key.label, lesson.key.deviation + 1e-300),
                served,
            );
            self.losses = [self.losses[0] * FADE + (loss * weight + 1e-9); 4];
            self.rest.left = if self.losses[0] > self.rest.alarm { 0 } else { self.rest.left - 1 };
        }
        self.tally.observe(lesson, weight);
    }

    fn work(&mut self, Lesson { question, key }: &Lesson, weight: f32, served: &mut Prediction) {
        self.model.learn(
            &mut self.tokens,
            &question.features,
            (key.target, weight.into(), crate::learners::linear::Skew::Even),
            served,
        );
        dispatch!(simd::level(), simd => {
            let errors = self.blend(simd, question, (key.label, key.deviation + 1e-300), served);
            let losses = f32x4::load_array(simd, self.losses) * FADE + (errors * weight + 1e-9);
            let mut odds = (f32x4::splat(simd, losses.reduce_min()) / losses).max(0.1);
            (0..3).for_each(|_| odds *= odds);
            if key.deviation > 0.0 {
                (self.losses, self.shares) = (losses.to_array(), (odds / lanes::sum(odds)).to_array());
            }
        });
        if question.task == Task::Classify {
            self.normals.observe(key.label as usize, question.features.scaled, weight, BAYES_MEMORY.0);
        }
        let (rest, [tally, model, normal, heavy]) = (&mut self.rest, self.losses);
        rest.worked = rest.worked.wrapping_add(1);
        if rest.worked.is_multiple_of(SHIFT) && rest.worked > TRAINING {
            let is_idle = model.min(normal).min(heavy) > 0.97 * tally;
            rest.length = if is_idle { (2 * rest.length).clamp(SHIFT, LONGEST_REST) } else { 0 };
            (rest.left, rest.alarm) = (rest.length, 2.0 * tally + 6.0);
        }
    }

    /// How much a row says for a split, which costs naive Bayes half of its rows: less, if that is doing well.
    pub fn restlessness(&self) -> f32 {
        let left = (2.0 * self.losses[2].min(self.losses[3]) / (self.losses[0] + 1e-9)).clamp(0.2, 1.0);
        left * left * left
    }

    pub fn settle(&mut self) {
        self.model.settle();
    }
}
