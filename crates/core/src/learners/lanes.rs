//! The arithmetic of `linear`: four AdaGrad learners side by side, one in each vector lane.
//!
//! No one step size suits every stream, and four cost little more than one: a feature's four
//! weights and their accumulators fill half a cache line. Only exactly rounded operations are used.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x4, f32x8, prelude::*};
use serde::{Deserialize, Serialize};

/// The first lane converges on a steady stream, and the last chases a moving one.
const RATE: [f32; 4] = [0.06, 0.2, 0.3, 1.0];
/// The lane that follows slow drift, and not a burst.
pub const STEADY: usize = 1;
/// How much of its squared gradients a lane keeps at each update. Below 1, its steps never die away.
const DECAY: [f32; 4] = [1.0, 0.9999, 0.99, 0.99];
/// Added to the squared gradients, so that a feature's first steps follow the size of the error.
const FLOOR: [f32; 4] = [1.0, 1.0, 0.1, 0.01];
/// The blend's short and long memory of losses: how much each keeps per example, and how sharply it judges.
const MEMORIES: [(f32, f32); 2] = [(0.99, 0.05), (0.9995, 0.015)];
/// Keeps a fading accumulator away from subnormal numbers, which are very slow.
const SEEP: f32 = 1e-12;

/// One feature's weights, and the squared gradients that each has seen.
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C, align(32))]
pub struct Cell {
    weights: [f32; 4],
    squares: [f32; 4],
}

/// Two numeric columns, which fill a wider vector.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[repr(C, align(64))]
pub struct Pair {
    weights: [f32; 8],
    squares: [f32; 8],
}

/// The constants of an update, loaded once for all the features that it touches.
#[derive(Clone, Copy)]
pub struct Step<V> {
    gradient: V,
    rate: V,
    decay: V,
    floor: V,
}

impl<S: Simd> Step<f32x4<S>> {
    #[inline(always)]
    pub fn new(gradient: f32x4<S>) -> Self {
        let load = |lanes| f32x4::load_array(gradient.simd, lanes);
        Self { gradient, rate: load(RATE), decay: load(DECAY), floor: load(FLOOR) }
    }

    /// The same step at `pace` times the usual rates.
    #[inline(always)]
    pub fn paced(self, pace: f32) -> Self {
        Self { rate: self.rate * pace, ..self }
    }

    #[inline(always)]
    pub fn paced_by_lane(self, paces: [f32; 4]) -> Self {
        Self { rate: self.rate * f32x4::load_array(self.rate.simd, paces), ..self }
    }

    #[inline(always)]
    fn doubled(self) -> Step<f32x8<S>> {
        let [gradient, rate, decay, floor] = [self.gradient, self.rate, self.decay, self.floor];
        Step {
            gradient: gradient.combine(gradient),
            rate: rate.combine(rate),
            decay: decay.combine(decay),
            floor: floor.combine(floor),
        }
    }
}

impl<V> Step<V> {
    /// A step that is the same in every lane.
    #[inline(always)]
    pub fn uniform<S: Simd>(simd: S, gradient: V, [rate, decay, floor]: [f32; 3]) -> Self
    where
        V: SimdFloat<S, Element = f32>,
    {
        Self {
            gradient,
            rate: V::splat(simd, rate),
            decay: V::splat(simd, decay),
            floor: V::splat(simd, floor),
        }
    }

    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, value: V, weights: &mut V::Array, squares: &mut V::Array)
    where
        V: SimdFloat<S, Element = f32, Bits: SimdInt<S, Element = u32>>,
    {
        let gradient = self.gradient * value;
        let total = V::load_array_ref(simd, squares) * self.decay + (gradient * gradient + SEEP);
        // Halving the exponent gives 1/sqrt within 4%, which a step size does not notice. It is
        // integer arithmetic, so unlike the CPU's own estimate it is the same everywhere.
        let inverse_root =
            V::from_bits(V::Bits::splat(simd, 0x5f37_59df) - ((total + self.floor).to_bits() >> 1));
        *weights = (V::load_array_ref(simd, weights) - gradient * self.rate * inverse_root).to_array();
        *squares = total.to_array();
    }
}

impl Pair {
    pub fn weights(&self, half: usize) -> [f32; 4] {
        self.weights.as_chunks().0[half]
    }
}

impl Cell {
    pub fn lanes(&self) -> [f32; 4] {
        self.weights
    }

    #[inline(always)]
    pub fn weights<S: Simd>(&self, simd: S) -> f32x4<S> {
        f32x4::load_array(simd, self.weights)
    }

    #[inline(always)]
    pub fn update<S: Simd>(&mut self, step: &Step<f32x4<S>>, value: f32) {
        let simd = step.gradient.simd;
        step.apply(simd, f32x4::splat(simd, value), &mut self.weights, &mut self.squares);
    }
}

#[inline(always)]
fn spread<S: Simd>(simd: S, first: f32, second: f32) -> f32x8<S> {
    f32x4::splat(simd, first).combine(f32x4::splat(simd, second))
}

/// Each lane's weighted sum of `values`.
#[inline(always)]
pub fn dot<S: Simd>(simd: S, pairs: &[[Pair; 2]], values: &[f32]) -> f32x4<S> {
    let (mut even, mut odd) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, 0.0));
    for ([low, high], &[a, b, c, d]) in pairs.iter().zip(values.as_chunks().0) {
        even += f32x8::load_array(simd, low.weights) * spread(simd, a, b);
        odd += f32x8::load_array(simd, high.weights) * spread(simd, c, d);
    }
    let (low, high) = (even + odd).split();
    low + high
}

#[inline(always)]
pub fn update<S: Simd>(step: &Step<f32x4<S>>, pairs: &mut [[Pair; 2]], values: &[f32]) {
    let (simd, step) = (step.gradient.simd, step.doubled());
    for ([low, high], &[a, b, c, d]) in pairs.iter_mut().zip(values.as_chunks().0) {
        step.apply(simd, spread(simd, a, b), &mut low.weights, &mut low.squares);
        step.apply(simd, spread(simd, c, d), &mut high.weights, &mut high.squares);
    }
}

/// `e^x` to five digits, for `x` held within ±20.
#[inline(always)]
pub fn exp<S: Simd>(x: f32x4<S>) -> f32x4<S> {
    // Adding this leaves a number's nearest integer in the low bits.
    const ROUND: f32 = 12_582_912.0;
    let power = x.max(-20.0).min(20.0) * std::f32::consts::LOG2_E;
    let rounded = power + ROUND;
    let rest = (power - (rounded - ROUND)) * std::f32::consts::LN_2;
    let square = rest * rest;
    let series =
        (rest + 1.0) + square * ((rest * (1.0 / 6.0) + 0.5) + square * (rest * (1.0 / 120.0) + 1.0 / 24.0));
    f32x4::from_bits(series.to_bits() + (rounded.to_bits() << 23))
}

/// The logarithm of positive numbers, to within 0.006.
#[inline(always)]
pub fn log<S: Simd>(x: f32x4<S>) -> f32x4<S> {
    // A float's bits are its logarithm, but for a bulge between each power of two and the next.
    let whole = f32x4::from_bits((x.to_bits() >> 23) | 0x4b00_0000) - (8_388_608.0 + 127.0);
    let rest = f32x4::from_bits((x.to_bits() & 0x007f_ffff) | 0x3f80_0000) - 1.0;
    (whole + rest * (rest * -0.3431 + 1.3431)) * std::f32::consts::LN_2
}

#[inline(always)]
pub fn sum<S: Simd>(lanes: f32x4<S>) -> f32 {
    let [a, b, c, d] = lanes.to_array();
    (a + b) + (c + d)
}

/// Blends the lanes, favouring those whose recent loss is lowest.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Blend {
    /// Each lane's loss over each of the [`MEMORIES`], and how many examples that covers.
    losses: [([f32; 4], f32); 2],
    shares: [f32; 4],
}

impl Default for Blend {
    fn default() -> Self {
        Self { losses: Default::default(), shares: [0.25; 4] }
    }
}

impl Blend {
    #[inline(always)]
    pub fn of<S: Simd>(&self, lanes: f32x4<S>) -> f32 {
        sum(lanes * f32x4::load_array(lanes.simd, self.shares))
    }

    pub fn shares(&self) -> [f32; 4] {
        self.shares
    }

    pub fn settle(&mut self) {
        self.shares = std::array::from_fn(|lane| f32::from(u8::from(lane == STEADY)));
    }

    #[inline(always)]
    pub fn observe<S: Simd>(&mut self, loss: f32x4<S>, examples: u64) {
        self.observe_stretched(loss, examples, 1.0);
    }

    /// With memories that are `stretch` times as long. Working out the shares is slow, so once they have
    /// settled it is done only now and then.
    #[inline(always)]
    pub fn observe_stretched<S: Simd>(&mut self, loss: f32x4<S>, examples: u64, stretch: f32) {
        let (simd, mut regret) = (loss.simd, f32x4::splat(loss.simd, 0.0));
        for ((losses, count), (fade, _)) in self.losses.iter_mut().zip(MEMORIES) {
            let fade = if stretch == 1.0 { fade } else { 1.0 - (1.0 - fade) / stretch };
            *losses = (f32x4::load_array(simd, *losses) * fade + (loss + SEEP)).to_array();
            *count = *count * fade + 1.0;
        }
        if examples > 256 && !examples.is_multiple_of(8) {
            return;
        }
        for (&(losses, count), (_, sharpness)) in self.losses.iter().zip(MEMORIES) {
            // Relative losses, so that the blend is as decisive on an easy stream as on a hard one.
            let losses = f32x4::load_array(simd, losses);
            regret += losses * (sharpness * count / losses.reduce_min());
        }
        let odds = exp(f32x4::splat(simd, regret.reduce_min()) - regret);
        self.shares = (odds / sum(odds)).to_array();
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn log_has_two_decimals() {
        for step in -2000..=2000 {
            let x = step as f32 / 100.0;
            let found = dispatch!(Level::new(), simd => log(f32x4::splat(simd, libm::expf(x)))[0]);
            assert!((found - x).abs() < 0.006, "log e^{x} is not {found}");
        }
    }

    #[test]
    fn exp_has_five_digits() {
        for tenths in -200..=200 {
            let x = tenths as f32 / 10.0;
            let found = dispatch!(Level::new(), simd => exp(f32x4::splat(simd, x))[0]);
            assert!((found / libm::expf(x) - 1.0).abs() < 1e-5, "e^{x} is not {found}");
        }
    }
}
