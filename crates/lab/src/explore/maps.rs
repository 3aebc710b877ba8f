//! The points laid flat, three ways, and how far each can be trusted.

use serde::Serialize;

use super::columns::moments;
use super::distances::Distances;
use super::space::Points;
use super::tsne::tsne;
use super::umap::umap;
use crate::random::Random;

/// Fewer rows have no neighbourhoods to keep.
pub const FEWEST_ROWS: usize = 12;
/// UMAP's layout depends on its draws, so where rows are few it keeps the most trustworthy of several.
const MOST_LAYOUTS: usize = 3;
const ROWS_LAID_OUT: usize = 2000;

#[derive(Debug, Serialize)]
pub struct Map {
    /// The share of the variance along each axis, for PCA.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explained_variance: Option<[f64; 2]>,
    pub trustworthiness: Option<f64>,
    /// In the order of the exploration's `events`.
    pub points: Vec<[f64; 2]>,
}

#[derive(Debug, Serialize)]
pub struct Maps {
    pub pca: Map,
    pub tsne: Option<Map>,
    pub umap: Option<Map>,
}

impl Maps {
    pub fn of(
        points: &Points,
        distances: &Distances,
        neighbours: &[Vec<(usize, f32)>],
        random: &mut Random,
    ) -> Self {
        let map = |places: Vec<[f64; 2]>, unit: f64, explained_variance| Map {
            explained_variance,
            trustworthiness: distances.trustworthiness(&places),
            points: places.into_iter().map(|place| place.map(|part| part * unit)).collect(),
        };
        let (plane, shares) = points.principal_plane();
        let (_, spread) = moments(plane.iter().map(|place| place[0]));
        // The jitter parts rows that are the same, and lifts a line off its axis.
        let start: Vec<_> =
            plane.iter().map(|place| place.map(|part| part / spread + 1e-3 * random.normal())).collect();
        let has_enough = points.count() >= FEWEST_ROWS;
        let best_umap = || {
            let layouts = (0..(ROWS_LAID_OUT / points.count()).clamp(1, MOST_LAYOUTS))
                .map(|_| map(umap(neighbours, &start, random), 1.0, None));
            layouts.reduce(|best, next| if next.trustworthiness > best.trustworthiness { next } else { best })
        };
        Self {
            pca: map(plane, points.unit, Some(shares)),
            tsne: has_enough.then(|| map(tsne(neighbours, &start), 1.0, None)),
            umap: has_enough.then(best_umap).flatten(),
        }
    }

    /// Each that there is, with its name.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, &Map)> {
        let all = [("PCA", Some(&self.pca)), ("t-SNE", self.tsne.as_ref()), ("UMAP", self.umap.as_ref())];
        all.into_iter().filter_map(|(name, map)| Some((name, map?)))
    }
}
