//! Draws that are the same on every machine: a named generator, and `libm` for the maths.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Random(Xoshiro256PlusPlus);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// From 0 up to, and not including, 1.
    pub fn uniform(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A generator of its own, for a part of a learner.
    pub fn fork(&mut self) -> Self {
        Self::new(self.0.next_u64())
    }

    /// A whole number from 0 up to, and not including, `end`.
    pub fn below(&mut self, end: usize) -> usize {
        ((u128::from(self.0.next_u64()) * end as u128) >> 64) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).rev().for_each(|last| items.swap(last, self.below(last + 1)));
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.uniform() < probability
    }

    pub fn normal(&mut self) -> f64 {
        let radius = (2.0 * self.exponential()).sqrt();
        radius * libm::cos(std::f64::consts::TAU * self.uniform())
    }

    pub fn exponential(&mut self) -> f64 {
        -libm::log(1.0 - self.uniform())
    }

    /// A count with this mean, which should be small.
    pub fn poisson(&mut self, mean: f64) -> f64 {
        let (mut count, mut waited) = (0.0, self.exponential());
        while waited < mean {
            (count, waited) = (count + 1.0, waited + self.exponential());
        }
        count
    }

    /// One of `choices`, each of which comes with its weight.
    pub fn pick<T: Copy>(&mut self, choices: &[(f64, T)]) -> T {
        let mut left = self.uniform() * choices.iter().map(|(weight, _)| weight).sum::<f64>();
        let reached = choices.iter().find(|(weight, _)| {
            left -= weight;
            left < 0.0
        });
        reached.unwrap_or(&choices[0]).1
    }
}
