//! t-SNE (van der Maaten and Hinton): neighbours attract, and every pair repels.
//!
//! The repulsion is exact. For a few thousand rows, vectors make that quicker than a Barnes-Hut tree.

use fearless_simd::{f32x16, prelude::*};

pub const NEIGHBOURS: usize = 90;
const PERPLEXITY: f64 = 30.0;
const EXAGGERATION: f32 = 12.0;
const EXAGGERATED_ROUNDS: usize = 250;
const ROUNDS: usize = 750;
const LANES: usize = 16;
/// Where the points that only fill a vector lie: too far off to be felt.
const FAR: f32 = 1e8;

/// Gaussian weights that sum to 1, so wide that about `perplexity` neighbours count.
fn affinities(near: &[(usize, f32)], perplexity: f64) -> Vec<f64> {
    let square = |distance: f32| f64::from(distance) * f64::from(distance);
    let gaps: Vec<f64> = near.iter().map(|&(_, distance)| square(distance) - square(near[0].1)).collect();
    let widest = gaps[gaps.len() - 1].max(f64::MIN_POSITIVE);
    let (mut low, mut high, mut weights) = (-10.0_f64, 40.0, Vec::new());
    for _ in 0..16 {
        let sharpness = libm::exp2(low.midpoint(high));
        weights = gaps.iter().map(|gap| libm::exp(-sharpness * (gap / widest))).collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        let mean_gap: f64 = weights.iter().zip(&gaps).map(|(weight, gap)| weight * gap / widest).sum();
        let is_too_wide = libm::log(total) + sharpness * mean_gap > libm::log(perplexity);
        (low, high) = if is_too_wide { (low.midpoint(high), high) } else { (low, low.midpoint(high)) };
    }
    weights
}

/// Fills in the push on each point, and returns the sum of all pairs' closeness, by which it is to be divided.
#[inline(always)]
fn repel<S: Simd>(simd: S, [xs, ys]: &[Vec<f32>; 2], pushes: &mut [[f32; 2]]) -> f32 {
    let (zero, one, mut total) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 1.0), 0.0);
    for (row, push) in pushes.iter_mut().enumerate() {
        let (x, y) = (f32x16::splat(simd, xs[row]), f32x16::splat(simd, ys[row]));
        let (mut sum, mut across, mut up) = (zero, zero, zero);
        for (other_x, other_y) in xs.as_chunks::<LANES>().0.iter().zip(ys.as_chunks::<LANES>().0) {
            let (dx, dy) = (x - f32x16::load_array(simd, *other_x), y - f32x16::load_array(simd, *other_y));
            let closeness = one / (one + dx * dx + dy * dy);
            let force = closeness * closeness;
            (sum, across, up) = (sum + closeness, across + force * dx, up + force * dy);
        }
        let added = |lanes: f32x16<S>| lanes.as_slice().iter().sum::<f32>();
        *push = [added(across), added(up)];
        // Less the point's closeness to itself.
        total += added(sum) - 1.0;
    }
    total
}

/// `start` has a spread of about 1.
pub fn tsne(neighbours: &[Vec<(usize, f32)>], start: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let rows = start.len();
    let mut links = Vec::new();
    for (row, near) in neighbours.iter().enumerate() {
        let weights = affinities(near, PERPLEXITY.min(near.len() as f64 / 3.0));
        let shares = weights.into_iter().map(|weight| (weight / (2 * rows) as f64) as f32);
        // Weights too small to matter would also be slow to multiply.
        links.extend(
            near.iter()
                .zip(shares)
                .filter(|(_, share)| *share > 1e-12)
                .map(|(other, share)| (row as u32, other.0 as u32, share)),
        );
    }
    let mut places =
        [0, 1].map(|axis| start.iter().map(|place| 1e-4 * place[axis] as f32).collect::<Vec<_>>());
    places.iter_mut().for_each(|axis| axis.resize(rows.next_multiple_of(LANES), FAR));
    let (mut pushes, mut speeds, mut gains) =
        (vec![[0.0; 2]; rows], vec![[0.0; 2]; rows], vec![[1.0_f32; 2]; rows]);

    for round in 0..ROUNDS {
        let (exaggeration, momentum) =
            if round < EXAGGERATED_ROUNDS { (EXAGGERATION, 0.5) } else { (1.0, 0.8) };
        // The longest step that is stable, after Belkina and others.
        let rate = rows as f32 / exaggeration;
        let total =
            fearless_simd::dispatch!(eddy_core::simd::level(), simd => repel(simd, &places, &mut pushes));
        let (mut pulls, [xs, ys]) = (vec![[0.0; 2]; rows], &places);
        for &(row, other, share) in &links {
            let (row, other) = (row as usize, other as usize);
            let (dx, dy) = (xs[row] - xs[other], ys[row] - ys[other]);
            let force = share / (1.0 + dx * dx + dy * dy);
            pulls[row] = [pulls[row][0] + force * dx, pulls[row][1] + force * dy];
            pulls[other] = [pulls[other][0] - force * dx, pulls[other][1] - force * dy];
        }
        for (axis, places) in places.iter_mut().enumerate() {
            for (row, place) in places[..rows].iter_mut().enumerate() {
                let slope = exaggeration * pulls[row][axis] - pushes[row][axis] / total.max(1e-12);
                let (gain, speed) = (&mut gains[row][axis], &mut speeds[row][axis]);
                *gain = if slope * *speed < 0.0 { *gain + 0.2 } else { (*gain * 0.8).max(0.01) };
                *speed = momentum * *speed - rate * *gain * slope;
                *place += *speed;
            }
        }
    }
    (0..rows).map(|row| [places[0][row].into(), places[1][row].into()]).collect()
}
