//! A normal distribution for each class and numeric column: the Gaussian half of naive Bayes.
//!
//! A scaled value of exactly 0 is missing, or belongs to a column that has never varied. It is passed over.

use fearless_simd::{dispatch, f32x4, prelude::*};
use serde::{Deserialize, Serialize};

use super::lanes;
use crate::features::GROUP;
use crate::simd;

/// In squared deviations. A column that is constant within a class is not taken for proof.
const LEAST_VARIANCE: f32 = 0.01;
/// The degrees of freedom of heavy tails.
const FREEDOM: f32 = 4.0;

/// Four columns. Until a class shows otherwise, it is taken to be like the column as a whole.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Group {
    mean: [f32; GROUP],
    precision: [f32; GROUP],
    variance: [f32; GROUP],
    weight: [f32; GROUP],
}

const STANDARD: Group =
    Group { mean: [0.0; GROUP], precision: [1.0; GROUP], variance: [0.0; GROUP], weight: [0.0; GROUP] };

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Normals {
    /// Class after class.
    groups: Vec<Group>,
    width: usize,
}

impl Normals {
    pub fn bytes(columns: usize, classes: usize) -> usize {
        classes * columns.div_ceil(GROUP) * size_of::<Group>()
    }

    #[inline(always)]
    fn of(&self, class: usize) -> &[Group] {
        self.groups.get(class * self.width..(class + 1) * self.width).unwrap_or_default()
    }

    pub fn mean(&self, class: usize, slot: usize) -> f32 {
        self.of(class).get(slot / GROUP).map_or(0.0, |group| group.mean[slot % GROUP])
    }

    /// The logarithm of a row's density in a class, but for a constant. The second is with the heavy tails of
    /// Student's t, where one stray value cannot outvote the other columns.
    #[inline(always)]
    pub fn scores<S: Simd>(&self, simd: S, class: usize, scaled: &[f32]) -> [f32; 2] {
        let (groups, zero) = (self.of(class), f32x4::splat(simd, 0.0));
        let (mut normal, mut heavy) = (zero, zero);
        for (at, values) in scaled.as_chunks().0[..self.width].iter().enumerate() {
            let (group, values) = (groups.get(at).unwrap_or(&STANDARD), f32x4::load_array_ref(simd, values));
            let (distance, precision) =
                (values - f32x4::load_array(simd, group.mean), f32x4::load_array(simd, group.precision));
            let (is_absent, height, squared) =
                (values.simd_eq(zero), lanes::log(precision), distance * distance * precision);
            normal += is_absent.select(zero, height - squared);
            heavy += is_absent
                .select(zero, height - lanes::log(squared * (1.0 / FREEDOM) + 1.0) * (FREEDOM + 1.0));
        }
        [0.5 * lanes::sum(normal), 0.5 * lanes::sum(heavy)]
    }

    #[cold]
    fn grow(&mut self, classes: usize, width: usize) {
        let classes = classes.max(self.groups.len() / self.width.max(1));
        let group = |at: usize| *self.of(at / width).get(at % width).unwrap_or(&STANDARD);
        *self = Self { groups: (0..classes * width).map(group).collect(), width };
    }

    /// Each distribution remembers about `memory` values.
    #[inline]
    pub fn observe(&mut self, class: usize, scaled: &[f32], weight: f32, memory: f32) {
        let rows = scaled.as_chunks().0;
        if self.of(class).len() < rows.len() {
            self.grow(class + 1, rows.len());
        }
        dispatch!(simd::level(), simd => {
            for (group, values) in self.groups[class * self.width..].iter_mut().zip(rows) {
                let (values, zero) = (f32x4::load_array_ref(simd, values), f32x4::splat(simd, 0.0));
                let added = values.simd_eq(zero).select(zero, zero + weight);
                let total = f32x4::load_array(simd, group.weight).min(memory) + added;
                let (mean, share) = (f32x4::load_array(simd, group.mean), added / (total + 1e-20));
                let step = (values - mean) * share;
                // The small term keeps what fades away from subnormal numbers.
                let variance = (-share + 1.0) * (f32x4::load_array(simd, group.variance) + step * (values - mean)) + 1e-12;
                // The column's own variance counts for one value at first, and then for less and less.
                let precision = (total + 1.0) * (total + 1.0) / ((total + 1.0) * total * (variance + LEAST_VARIANCE) + 1.0);
                *group = Group { mean: (mean + step).to_array(), precision: precision.to_array(), variance: variance.to_array(), weight: total.to_array() };
            }
        });
    }

    /// Makes what it knows count for at most this weight, so that new rows soon replace it.
    pub fn loosen(&mut self, most: f32) {
        self.groups.iter_mut().for_each(|group| group.weight = group.weight.map(|weight| weight.min(most)));
    }
}
