//! Discordance: how often predictions put two events in the wrong order.
//!
//! It is a local 1 - AUC, so 0.5 is chance. Natural drift mostly moves the level of the labels and
//! leaves this alone, while bad labels destroy it.

use fearless_simd::dispatch;
use serde::{Deserialize, Serialize};

/// Each event is paired with this many before it.
const PARTNERS: usize = 32;
/// An event with fewer pairs than this counts for less, or one misranked rarity would taint all that follow.
const FULL_WEIGHT: u32 = 16;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pairs {
    labels: [f32; PARTNERS],
    scores: [f32; PARTNERS],
    /// A numeric target is counted from its first value, which leaves a short float digits enough.
    origin: Option<f64>,
    /// With more than two classes, each partner's probabilities.
    chances: Vec<f32>,
    next: usize,
}

impl Default for Pairs {
    fn default() -> Self {
        Self {
            labels: [f32::NAN; PARTNERS],
            origin: None,
            scores: [0.0; PARTNERS],
            chances: Vec::new(),
            next: 0,
        }
    }
}

impl Pairs {
    /// Adds an event, and returns the weights of its wrongly ordered pairs and of all of them.
    #[inline(always)]
    pub fn push(&mut self, label: f64, answer: &[f64]) -> (f64, f64) {
        let origin = if answer.len() == 1 { *self.origin.get_or_insert(label) } else { 0.0 };
        let (halves_wrong, pairs) = match *answer {
            [] => return (0.0, 0.0),
            [score] | [_, score] => self.by_score((label - origin) as f32, (score - origin) as f32),
            _ if label as usize >= answer.len() => return (0.0, 0.0),
            _ => self.by_class(label as usize, answer),
        };
        self.labels[self.next % PARTNERS] = (label - origin) as f32;
        self.next = (self.next + 1) % PARTNERS;
        let weight = 1.0 / f64::from(pairs.max(FULL_WEIGHT));
        (0.5 * f64::from(halves_wrong) * weight, f64::from(pairs) * weight)
    }

    #[inline(always)]
    fn by_score(&mut self, label: f32, score: f32) -> (u32, u32) {
        // Both counts share one sum, with the pairs in its upper half.
        let mut counts = 0u32;
        dispatch!(eddy_core::simd::level(), _ => {
            for (&other_label, &other_score) in self.labels.iter().zip(&self.scores) {
                let rise = u32::from(score > other_score) + u32::from(score >= other_score);
                counts += u32::from(label < other_label) * (1 << 16 | rise);
                counts += u32::from(label > other_label) * (1 << 16 | (2 - rise));
            }
        });
        self.scores[self.next % PARTNERS] = score;
        (counts & 0xffff, counts >> 16)
    }

    fn by_class(&mut self, class: usize, chances: &[f64]) -> (u32, u32) {
        if self.chances.len() != PARTNERS * chances.len() {
            *self = Self { chances: vec![0.0; PARTNERS * chances.len()], ..Self::default() };
        }
        let (mut halves_wrong, mut pairs) = (0, 0);
        for (&label, theirs) in self.labels.iter().zip(self.chances.chunks_exact(chances.len())) {
            let (other, counts) = (label as usize, u32::from((label - class as f32).abs() > 0.0));
            let (right, swapped) =
                (chances[class] as f32 * theirs[other], chances[other] as f32 * theirs[class]);
            halves_wrong += counts * (u32::from(right < swapped) + u32::from(right <= swapped));
            pairs += counts;
        }
        let own = &mut self.chances[self.next * chances.len()..];
        own.iter_mut().zip(chances).for_each(|(kept, &chance)| *kept = chance as f32);
        (halves_wrong, pairs)
    }
}
