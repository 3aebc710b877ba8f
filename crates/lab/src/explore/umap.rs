//! UMAP (McInnes, Healy and Melville): the links of a graph of neighbours attract, and random pairs repel.

use std::collections::BTreeMap;

use crate::random::Random;

/// Besides the row itself.
const NEIGHBOURS: usize = 14;
const ROUNDS: usize = 400;
const REPELLED_PER_LINK: usize = 5;
/// Closeness on the map is `1 / (1 + STEEPNESS * d^2)`. That is UMAP's curve for a `min_dist` of 0.2.
const STEEPNESS: f32 = 1.26;
const LONGEST_STEP: f32 = 4.0;

/// Weights that are 1 for the nearest neighbour, and fall so that every row's have the same sum.
fn memberships(near: &[(usize, f32)]) -> Vec<f64> {
    let nearest = near.iter().map(|&(_, distance)| distance).find(|&distance| distance > 0.0).unwrap_or(0.0);
    let gaps: Vec<f64> = near.iter().map(|&(_, distance)| f64::from(distance - nearest).max(0.0)).collect();
    let (widest, wanted) = (gaps[gaps.len() - 1].max(f64::MIN_POSITIVE), libm::log2(near.len() as f64 + 1.0));
    let (mut low, mut high, mut weights) = (-10.0_f64, 10.0, Vec::new());
    for _ in 0..16 {
        let sharpness = libm::exp2(low.midpoint(high));
        weights = gaps.iter().map(|gap| libm::exp(-sharpness * (gap / widest))).collect();
        let is_too_wide = weights.iter().sum::<f64>() > wanted;
        (low, high) = if is_too_wide { (low.midpoint(high), high) } else { (low, low.midpoint(high)) };
    }
    weights
}

/// Each link both ways, with the chance that either end counts the other as a neighbour.
fn graph(neighbours: &[Vec<(usize, f32)>]) -> Vec<((usize, usize), f64)> {
    let mut links = BTreeMap::new();
    for (row, near) in neighbours.iter().enumerate() {
        let near = &near[..NEIGHBOURS.min(neighbours.len() / 3)];
        for (&(other, _), weight) in near.iter().zip(memberships(near)) {
            for ends in [(row, other), (other, row)] {
                let either: &mut f64 = links.entry(ends).or_default();
                *either += weight - *either * weight;
            }
        }
    }
    links.into_iter().collect()
}

/// `start` has a spread of about 1.
pub fn umap(neighbours: &[Vec<(usize, f32)>], start: &[[f64; 2]], random: &mut Random) -> Vec<[f64; 2]> {
    let links = graph(neighbours);
    let mut places: Vec<[f32; 2]> = start.iter().map(|place| place.map(|part| 3.0 * part as f32)).collect();
    let mut dues = vec![0.0; links.len()];
    for round in 0..ROUNDS {
        let rate = 1.0 - round as f32 / ROUNDS as f32;
        let step = |[x, y]: [f32; 2], [other_x, other_y]: [f32; 2], force: fn(f32) -> f32| {
            let (dx, dy) = (x - other_x, y - other_y);
            let force = force(dx * dx + dy * dy);
            [dx, dy].map(|gap| rate * (force * gap).clamp(-LONGEST_STEP, LONGEST_STEP))
        };
        let moved = |[x, y]: [f32; 2], [dx, dy]: [f32; 2]| [x + dx, y + dy];
        for (&((row, other), weight), due) in links.iter().zip(&mut dues) {
            // A link is followed in as large a share of the rounds as its weight.
            *due += weight;
            if *due < 1.0 {
                continue;
            }
            *due -= 1.0;
            let pull =
                step(places[row], places[other], |square| -2.0 * STEEPNESS / (1.0 + STEEPNESS * square));
            places[other] = moved(places[other], pull.map(|part| -part));
            let mut place = moved(places[row], pull);
            for _ in 0..REPELLED_PER_LINK {
                let stranger = random.below(places.len());
                if stranger != row {
                    let push = |square| 2.0 / ((0.001 + square) * (1.0 + STEEPNESS * square));
                    place = moved(place, step(place, places[stranger], push));
                }
            }
            places[row] = place;
        }
    }
    places.into_iter().map(|place| place.map(f64::from)).collect()
}
