//! Whether k-means does better on the rows than on look-alikes that have no clusters.
//!
//! k-means cuts up any data, and skew or correlation alone earns it a good silhouette.

use serde::Serialize;

use super::clusters::Trial;
use super::columns::{Column, moments};
use super::distances::Distances;
use super::look_alikes::{Axes, Copula};
use super::space::Points;
use crate::random::Random;

pub const FEWEST_ROWS: usize = 20;
const LOOK_ALIKES: usize = 9;
const STARTS: usize = 4;
/// The lead that counts: in the look-alikes' standard deviations, and in silhouette, since they are only so alike.
const DEVIATIONS: f64 = 3.0;
const LEAST_LEAD: f64 = 0.03;
/// Over the root of the rows: what a sample's own luck is worth, which look-alikes made from it do not show.
const LUCK: f64 = 0.6;

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Chance {
    pub better_than_chance: bool,
    /// The look-alikes' mean silhouette.
    pub chance_silhouette: f64,
    /// The silhouette that it takes to be better.
    pub needed_silhouette: f64,
}

/// The clusters have to beat both kinds of look-alike, since each misses some shapes that have none.
pub fn judge(
    columns: &[Column],
    points: &Points,
    found: &Trial,
    scale: bool,
    random: &mut Random,
) -> Option<Chance> {
    let rows = points.count();
    let silhouette = found.silhouette.filter(|_| rows >= FEWEST_ROWS)?;
    let mut against = |draw: &dyn Fn(&mut Random) -> Points| {
        let try_one = |_| {
            let points = draw(random);
            Trial::new(&points, &Distances::of(&points), found.clusters, STARTS, random)
                .silhouette
                .unwrap_or(0.0)
        };
        let (mean, deviation) = moments(Vec::from_iter((0..LOOK_ALIKES).map(try_one)).into_iter());
        let needed = mean + (DEVIATIONS * deviation).max(LEAST_LEAD).max(LUCK / (rows as f64).sqrt());
        Chance { better_than_chance: silhouette > needed, chance_silhouette: mean, needed_silhouette: needed }
    };
    let (copula, axes) = (Copula::of(columns, rows), Axes::of(points));
    let by_copula = against(&|random| Points::of(&copula.draw(random), rows, scale, random));
    let by_axes = against(&|random| axes.draw(random));
    Some(if by_axes.needed_silhouette > by_copula.needed_silhouette { by_axes } else { by_copula })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explore::clusters::kmeans;

    type Shape = (&'static str, fn(&mut Random) -> [f64; 4]);

    fn draws(random: &mut Random, draw: fn(&mut Random) -> f64) -> [f64; 4] {
        std::array::from_fn(|_| draw(random))
    }

    fn correlated(random: &mut Random) -> [f64; 4] {
        let shared = random.normal();
        draws(random, Random::normal).map(|own| 0.9 * shared + 0.44 * own)
    }

    const STRUCTURELESS: [Shape; 11] = [
        ("normal", |random| draws(random, Random::normal)),
        ("uniform", |random| draws(random, Random::uniform)),
        ("skewed", |random| draws(random, Random::normal).map(libm::exp)),
        ("correlated", correlated),
        ("skewed and correlated", |random| correlated(random).map(libm::exp)),
        ("sums of exponentials", |random| {
            let shared = random.exponential();
            draws(random, Random::exponential).map(|own| shared + 0.5 * own)
        }),
        ("heavy tails", |random| {
            let size = libm::exp(0.5 * random.normal());
            correlated(random).map(|part| part * size)
        }),
        ("counts", |random| draws(random, |random| random.poisson(2.0))),
        ("ratings", |random| correlated(random).map(|score| score.round().clamp(-2.0, 2.0))),
        ("mostly zero", |random| draws(random, Random::normal).map(|score| (score - 0.5).max(0.0))),
        ("one column", |random| [random.exponential(); 4]),
    ];

    const CLUSTERED: [Shape; 4] = [
        ("three blobs", |random| {
            let centre =
                random.pick(&[(1.0, [0.0; 4]), (1.0, [4.0, 4.0, 0.0, 0.0]), (1.0, [0.0, 4.0, 4.0, 0.0])]);
            centre.map(|part| part + random.normal())
        }),
        ("two blobs on a diagonal", |random| {
            [random.pick(&[(1.0, 0.0), (1.0, 4.0)]); 4].map(|part| part + random.normal())
        }),
        ("a small blob", |random| {
            [random.pick(&[(9.0, 0.0), (1.0, 5.0)]); 4].map(|part| part + random.normal())
        }),
        ("two peaks in one column", |random| [random.pick(&[(1.0, 0.0), (1.0, 8.0)]) + random.normal(); 4]),
    ];

    fn is_better(draw: fn(&mut Random) -> [f64; 4], rows: usize, seed: u64) -> bool {
        let mut random = Random::new(seed);
        let columns = Column::all_of(&(0..rows).map(|_| draw(&mut random)).collect::<Vec<_>>());
        let points = Points::of(&columns, rows, true, &mut random);
        let found = kmeans(&points, &Distances::of(&points), None, &mut random).chosen;
        judge(&columns, &points, &found, true, &mut random).unwrap().better_than_chance
    }

    #[test]
    fn data_with_no_clusters_is_no_better_than_chance() {
        for (name, draw) in STRUCTURELESS {
            assert!((0..3).all(|seed| !is_better(draw, 300, seed)), "{name}");
        }
    }

    #[test]
    fn clusters_are_better_than_chance() {
        for (name, draw) in CLUSTERED {
            assert!((0..3).all(|seed| is_better(draw, 300, seed)), "{name}");
        }
    }

    #[test]
    #[ignore = "it measures the rates that the manual gives"]
    fn rates_of_error() {
        for (shapes, truth) in [(&STRUCTURELESS[..], false), (&CLUSTERED, true)] {
            for (name, draw) in shapes {
                let wrong = |rows| (200..220).filter(|&seed| is_better(*draw, rows, seed) != truth).count();
                println!(
                    "{name}: of 20 at 50, 200 and 1000 rows, {:?} are wrong",
                    [50, 200, 1000].map(wrong)
                );
            }
        }
    }
}
