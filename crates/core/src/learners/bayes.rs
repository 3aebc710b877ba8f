//! `bayes`: naive Bayes, Gaussian on numbers and multinomial on tokens.

use fearless_simd::dispatch;
use serde::{Deserialize, Serialize};

use super::normals::Normals;
use super::table::Table;
use super::weigher::Weigher;
use crate::features::{Features, Input, Token};
use crate::findings::{self, Finding, Glossary};
use crate::learner::{Learner, Prediction, Target};
use crate::settings::Settings;
use crate::simd;
use crate::spec::SpecError;

/// About how many values of a class its means and variances remember.
const MEMORY: f32 = 2000.0;

/// Takes the features to be independent within each class, and counts.
///
/// An event costs time in proportion to its features times the classes. It needs the fewest labels of
/// any learner, above all on text, but its probabilities are too sure when features say the same thing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Bayes {
    smoothing: f64,
    counts: Counts,
    /// The weight of each token in each class.
    table: Table<f64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Counts {
    classes: Vec<Class>,
    normals: Normals,
    distinct_tokens: f64,
    weigher: Weigher,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Class {
    weight: f64,
    tokens: f64,
}

/// A sum of logarithms that takes few of them.
struct LogSum {
    sum: f64,
    product: f64,
}

impl LogSum {
    #[inline(always)]
    fn add_log_of(&mut self, factor: f64) {
        self.product *= factor;
        if !(1e-200..1e200).contains(&self.product) {
            (self.sum, self.product) = (self.total(), 1.0);
        }
    }

    #[inline(always)]
    fn total(&self) -> f64 {
        self.sum + libm::log(self.product)
    }
}

/// A count cannot be negative, so a negative size is another token.
#[inline(always)]
fn counted(token: &Token) -> [Token; 1] {
    [Token { hash: if token.value < 0.0 { !token.hash } else { token.hash }, value: token.value.abs() }]
}

impl Bayes {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        let smoothing = settings.within("smoothing", 1e-6..=1e6)?;
        Ok(Self { smoothing, counts: Counts::default(), table: Table::new(settings.bits()?) })
    }

    #[inline(always)]
    fn count(&self, token: &[Token; 1], class: usize) -> f64 {
        let mut count = 0.0;
        self.table.read(token, class, |&found, _| count = found);
        count
    }

    #[inline(always)]
    fn chance(&self, token: &[Token; 1], class: usize) -> f64 {
        let all = self.counts.classes[class].tokens + self.smoothing * self.counts.distinct_tokens.max(1.0);
        (self.count(token, class) + self.smoothing) / all
    }
}

impl Learner for Bayes {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        let (classes, known) = (&self.counts.classes, &mut prediction.work.entries);
        let is_known = |token: &[Token; 1]| (0..classes.len()).any(|class| self.count(token, class) > 0.0);
        known.clear();
        known.extend(features.tokens.iter().map(counted).filter(is_known).flatten());
        prediction.probabilities.clear();
        for (index, class) in classes.iter().enumerate() {
            let numbers =
                dispatch!(simd::level(), simd => self.counts.normals.scores(simd, index, features.scaled)[0]);
            let mut score = LogSum { sum: numbers.into(), product: class.weight };
            for &token in known.iter() {
                match (self.chance(&[token], index), token.value) {
                    (chance, 1.0) => score.add_log_of(chance),
                    (chance, size) => score.sum += f64::from(size) * libm::log(chance),
                }
            }
            prediction.probabilities.push(score.total());
        }
        super::softmax(&mut prediction.probabilities);
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        self.predict(features, served);
        let Target::Class(index) = target else { unreachable!("it only classifies") };
        let Counts { classes, normals, distinct_tokens, weigher } = &mut self.counts;
        let weight = weigher.relative(weight);
        *distinct_tokens += (features.tokens.len() - served.work.entries.len()) as f64;
        classes.resize_with(classes.len().max(index + 1), Class::default);
        normals.observe(index, features.scaled, weight, MEMORY);
        let class = &mut classes[index];
        class.weight += f64::from(weight);
        for token in features.tokens {
            self.table.write(&counted(token), index, |count, size| {
                *count += f64::from(size * weight);
                class.tokens += f64::from(size * weight);
            });
        }
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let classes = &self.counts.classes;
        let means = (0..glossary.columns.len()).map(|slot| {
            let scaled = (0..classes.len()).map(|class| self.counts.normals.mean(class, slot));
            let apart = findings::range(&scaled.clone().map(f64::from).collect::<Vec<_>>());
            (
                Input::Number(slot),
                apart,
                scaled.map(|mean| glossary.unscaled(Input::Number(slot), mean)).collect(),
            )
        });
        let chances = glossary.tokens.keys().map(|&hash| {
            let chances: Vec<_> =
                (0..classes.len()).map(|class| self.chance(&[Token::present(hash)], class)).collect();
            let total: f64 = chances.iter().sum();
            let shares: Vec<_> = chances.iter().map(|chance| chance / total).collect();
            (Input::Token(hash), findings::range(&shares), shares)
        });
        let (titles, about) = (&glossary.classes, "What each says alone, if the classes were equally common");
        vec![
            Finding::by_input(("means", "Each column's mean in each class"), titles.clone(), glossary, means),
            Finding::by_input(("tokens", about), titles.clone(), glossary, chances),
        ]
    }

    fn prefetch(&self, tokens: &[Token]) {
        self.table.prefetch(tokens);
    }

    fn catch_up(&mut self, live: &Self) {
        self.counts.clone_from(&live.counts);
        self.table.catch_up(&live.table);
    }
}
