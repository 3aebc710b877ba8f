//! How unsure an estimate is: the confidence ellipsoids of LinUCB (Li, Chu, Langford and Schapire, 2010).
//!
//! Each feature of an action has its own, over the context. For actions that are only ids, and a context
//! of a few numbers, that is the paper's disjoint model. A wider context is folded into the same few
//! directions, which makes some look better known than they are.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Menu;
use super::crossed::rows;

const DIRECTIONS: usize = 24;
/// Features past this many share ellipsoids, which bounds the memory at about 20 MB.
const MOST_ELLIPSOIDS: usize = 4096;

type Vector = [f64; DIRECTIONS];

/// The inverse of the identity plus the sum of each context's outer product.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Ellipsoid([Vector; DIRECTIONS]);

/// Views share each ellipsoid until it changes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Widths(BTreeMap<u32, Arc<Ellipsoid>>);

/// The constant keeps a direction to itself. Tokens get a sign, so that two in one direction do not add up to a third.
fn folded(menu: &Menu) -> Vector {
    let mut vector = [0.0; DIRECTIONS];
    vector[0] = 1.0;
    for (at, feature) in menu.context.iter().enumerate().skip(1) {
        let sign = if at >= menu.numbers_end && feature.hash >> 31 == 1 { -1.0 } else { 1.0 };
        vector[1 + feature.hash as usize % (DIRECTIONS - 1)] += sign * f64::from(feature.value);
    }
    vector
}

fn dot(left: &Vector, right: &Vector) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

fn add(sum: &mut Vector, vector: &Vector, times: f64) {
    sum.iter_mut().zip(vector).for_each(|(sum, value)| *sum += value * times);
}

impl Ellipsoid {
    fn times(&self, vector: &Vector) -> Vector {
        let mut product = [0.0; DIRECTIONS];
        for (row, &value) in self.0.iter().zip(vector).filter(|(_, value)| **value != 0.0) {
            add(&mut product, row, value);
        }
        product
    }
}

impl Widths {
    fn key(&self, hash: u32) -> u32 {
        let stand_in = || self.0.range(hash..).chain(&self.0).next().map_or(hash, |(key, _)| *key);
        if self.0.len() < MOST_ELLIPSOIDS { hash } else { stand_in() }
    }

    /// Each action's standard error, in deviations of the reward. The constant's row is left out, since
    /// all actions share it.
    pub fn of(&self, menu: &Menu, widths: &mut Vec<f64>) {
        let context = folded(menu);
        let mut known = BTreeMap::new();
        let mut variance = |hash: u32| {
            *known.entry(hash).or_insert_with(|| {
                let ellipsoid = self.0.get(&self.key(hash));
                dot(&ellipsoid.map_or(context, |ellipsoid| ellipsoid.times(&context)), &context).max(0.0)
            })
        };
        widths.clear();
        widths.extend((0..menu.len()).map(|action| {
            let parts =
                rows(menu, action).skip(1).map(|row| f64::from(row.value * row.value) * variance(row.hash));
            parts.sum::<f64>().sqrt().max(1e-9)
        }));
    }

    /// Sherman and Morrison's update of each inverse.
    pub fn observe(&mut self, menu: &Menu, action: usize) {
        let context = folded(menu);
        for row in rows(menu, action).skip(1) {
            let identity = std::array::from_fn(|i| std::array::from_fn(|j| f64::from(u8::from(i == j))));
            let key = self.key(row.hash);
            let ellipsoid = Arc::make_mut(self.0.entry(key).or_insert_with(|| Arc::new(Ellipsoid(identity))));
            let (product, square) = (ellipsoid.times(&context), f64::from(row.value * row.value));
            let factor = square / (1.0 + square * dot(&product, &context).max(0.0));
            for (line, &value) in ellipsoid.0.iter_mut().zip(&product) {
                add(line, &product, -value * factor);
            }
        }
    }
}
