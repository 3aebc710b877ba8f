//! Three ways to group points: k-means, Ward's tree and DBSCAN.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use eddy_core::batch::lloyd;
use serde::Serialize;

use super::distances::Distances;
use super::space::Points;
use crate::random::Random;
use crate::report::Join;

pub const MOST_TRIED: usize = 10;
const STARTS_TO_TRY: usize = 4;
const STARTS_TO_KEEP: usize = 30;
/// A cluster with a smaller share of the rows is only some outliers.
const OUTLIERS: f64 = 0.02;
/// The tree is drawn down to this many branches.
const MOST_LEAVES: usize = 60;
const RADII_TRIED: usize = 8;
const WIDENING: f32 = 1.25;

/// Each row's cluster, the largest being 0. Noise has none.
pub type Labels = Vec<Option<usize>>;

pub fn members(labels: &Labels) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); labels.iter().flatten().max().map_or(0, |last| last + 1)];
    labels.iter().enumerate().for_each(|(row, label)| label.iter().for_each(|&at| members[at].push(row)));
    members
}

fn largest_first(labels: impl IntoIterator<Item = Option<usize>>) -> Labels {
    let mut labels = Labels::from_iter(labels);
    let mut members = members(&labels);
    members.sort_by_key(|rows| (Reverse(rows.len()), rows.first().copied()));
    members.iter().enumerate().for_each(|(at, rows)| rows.iter().for_each(|&row| labels[row] = Some(at)));
    labels
}

/// The index of the value that sags furthest below the line from the first to the last.
fn knee(values: &[f64]) -> usize {
    let slope = (values[values.len() - 1] - values[0]) / (values.len() - 1).max(1) as f64;
    let sag = |at: usize| values[0] + slope * at as f64 - values[at];
    (0..values.len()).max_by(|&left, &right| sag(left).total_cmp(&sag(right))).unwrap_or(0)
}

/// Hubert and Arabie's index over the rows that have a class: 1 for agreement, and 0 by chance. Noise is one group.
pub fn adjusted_rand(labels: &Labels, classes: &[Vec<u32>]) -> f64 {
    let (mut rows, mut width) = (BTreeMap::<_, Vec<f64>>::new(), 0);
    for (label, class) in
        labels.iter().zip(classes).filter_map(|(label, class)| Some((*label, *class.first()?)))
    {
        // Noise is a cluster of its own.
        let (cluster, row) = (label.map_or(0, |label| label + 1), rows.entry(class).or_default());
        width = width.max(cluster + 1);
        row.resize(width, 0.0);
        row[cluster] += 1.0;
    }
    eddy_core::metrics::adjusted_rand(&Vec::from_iter(rows.into_values()), 1.0).unwrap_or(0.0)
}

/// What k-means makes of one number of clusters.
#[derive(Debug, Clone, Serialize)]
pub struct Trial {
    pub clusters: usize,
    /// The sum of squared distances from the centres.
    pub inertia: f64,
    pub silhouette: Option<f64>,
    #[serde(skip)]
    pub labels: Labels,
}

impl Trial {
    pub fn new(
        points: &Points,
        distances: &Distances,
        clusters: usize,
        starts: usize,
        random: &mut Random,
    ) -> Self {
        let found = lloyd::kmeans(&points.values, points.width, clusters, starts, &mut || random.uniform());
        let (labels, inertia) =
            (largest_first(found.labels.into_iter().map(Some)), found.inertia * points.unit * points.unit);
        Self { clusters: members(&labels).len(), inertia, silhouette: distances.silhouette(&labels), labels }
    }

    fn only_sheds_outliers(&self) -> bool {
        (self.labels.iter().filter(|label| **label == Some(1)).count() as f64)
            < OUTLIERS * self.labels.len() as f64
    }
}

pub struct KMeans {
    /// From one cluster up.
    pub trials: Vec<Trial>,
    pub elbow: usize,
    pub chosen: Trial,
}

/// Unless a number is asked for, it takes the one with the best silhouette.
pub fn kmeans(points: &Points, distances: &Distances, asked: Option<usize>, random: &mut Random) -> KMeans {
    let mut trials: Vec<Trial> = (1..=MOST_TRIED.min(points.count() - 1))
        .map(|clusters| Trial::new(points, distances, clusters, STARTS_TO_TRY, random))
        .collect();
    trials.dedup_by_key(|trial| trial.clusters);
    let merit = |trial: &Trial| (!trial.only_sheds_outliers(), trial.silhouette.unwrap_or(-1.0));
    let best = trials.iter().reduce(|best, next| if merit(next) > merit(best) { next } else { best });
    let clusters = asked.or(best.map(|best| best.clusters)).unwrap_or(1);
    let mut chosen = Trial::new(points, distances, clusters, STARTS_TO_KEEP, random);
    match trials.iter_mut().find(|trial| trial.clusters == chosen.clusters) {
        Some(trial) if trial.inertia < chosen.inertia => chosen = trial.clone(),
        Some(trial) => *trial = chosen.clone(),
        None => trials.push(chosen.clone()),
    }
    let inertias: Vec<_> = trials.iter().take(MOST_TRIED).map(|trial| trial.inertia).collect();
    KMeans { elbow: trials[knee(&inertias)].clusters, trials, chosen }
}

/// The top of Ward's tree.
#[derive(Debug)]
pub struct Tree {
    /// Each branch's rows.
    pub leaves: Vec<Vec<usize>>,
    pub joins: Vec<Join>,
    /// A height that parts the clusters.
    pub cut: Option<f64>,
}

pub fn ward(distances: &Distances, unit: f64, clusters: usize) -> (Labels, Tree) {
    let rows = distances.count;
    let later = |row: usize| distances.from(row)[row + 1..].iter().map(|&distance| f64::from(distance));
    let mut condensed = Vec::with_capacity(rows * (rows - 1) / 2);
    (0..rows).for_each(|row| condensed.extend(later(row)));
    let tree = kodama::linkage(&mut condensed, rows, kodama::Method::Ward);
    let steps = tree.steps();
    // The node that holds each row, when only `count` are left.
    let branches = |count: usize| {
        let mut tops: Vec<usize> = (0..2 * rows - 1).collect();
        for (at, step) in steps[..rows - count].iter().enumerate().rev() {
            (tops[step.cluster1], tops[step.cluster2]) = (tops[rows + at], tops[rows + at]);
        }
        tops.into_iter().take(rows)
    };
    let shown = MOST_LEAVES.max(clusters).min(rows);
    let mut leaves: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    branches(shown).enumerate().for_each(|(row, node)| leaves.entry(node).or_default().push(row));
    let nodes: Vec<usize> = leaves.keys().copied().chain(2 * rows - shown..2 * rows - 1).collect();
    let join = |step: &kodama::Step<f64>| Join {
        parts: [step.cluster1, step.cluster2].map(|node| nodes.partition_point(|&other| other < node)),
        height: step.dissimilarity * unit,
    };
    let height = |step: Option<usize>| step.map_or(0.0, |step| steps[step].dissimilarity * unit);
    let cut = (clusters > 1)
        .then(|| height((rows - clusters).checked_sub(1)).midpoint(height(Some(rows - clusters))));
    let joins = steps[rows - shown..].iter().map(join).collect();
    (largest_first(branches(clusters).map(Some)), Tree { leaves: leaves.into_values().collect(), joins, cut })
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Density {
    /// A row is in a cluster's core if it has `min_points` rows, itself included, within `radius`.
    pub radius: f64,
    pub min_points: usize,
}

/// `reach` is each row's distance to the last neighbour that it needs to be in a core.
fn dense_groups(distances: &Distances, reach: &[f32], radius: f32) -> Labels {
    let (mut labels, mut waiting) = (vec![None; reach.len()], Vec::new());
    for first in 0..reach.len() {
        if reach[first] <= radius && labels[first].is_none() {
            labels[first] = Some(first);
            waiting.push(first);
        }
        while let Some(core) = waiting.pop() {
            for (other, &distance) in distances.from(core).iter().enumerate() {
                if distance <= radius && labels[other].is_none() {
                    labels[other] = Some(first);
                    waiting.extend((reach[other] <= radius).then_some(other));
                }
            }
        }
    }
    largest_first(labels)
}

/// The radius starts at the knee of the rows' reaches, as Ester and others advise. That shatters the sparser
/// clusters, so it widens until the number of clusters holds still, if it does before they all merge.
pub fn dbscan(points: &Points, distances: &Distances, neighbours: &[Vec<(usize, f32)>]) -> (Labels, Density) {
    let rows = points.count();
    let min_points = (2 * points.width).max(rows / 200).clamp(5, 20).min(rows / 10).max(2);
    let reach: Vec<f32> = neighbours.iter().map(|near| near[min_points - 2].1).collect();
    let mut sorted: Vec<f64> = reach.iter().map(|&reach| reach.into()).collect();
    sorted.sort_by(f64::total_cmp);
    // A few wild rows would drag the knee out to themselves, and a curve with none would leave all as noise.
    sorted.truncate(rows - rows / 100);
    let narrowest = sorted[knee(&sorted).max(rows / 2)] as f32;
    let radii = std::iter::successors(Some(narrowest), |radius| Some(radius * WIDENING)).take(RADII_TRIED);
    let mut tried: Vec<_> = radii.map(|radius| (dense_groups(distances, &reach, radius), radius)).collect();
    let count = |at: usize| members(&tried[at].0).len();
    let settled = (1..tried.len()).find(|&at| count(at) > 1 && count(at) == count(at - 1));
    let (labels, radius) = tried.swap_remove(settled.unwrap_or(0));
    (labels, Density { radius: f64::from(radius) * points.unit, min_points })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rand_index_is_as_worked_by_hand() {
        let classes = [0, 0, 1, 2].map(|class| vec![class]);
        // One pair agrees, where chance gives a third of one and the most is one and a half.
        assert!((adjusted_rand(&[0, 0, 1, 1].map(Some).into(), &classes) - 4.0 / 7.0).abs() < 1e-12);
        assert_eq!(adjusted_rand(&[2, 2, 0, 1].map(Some).into(), &classes), 1.0);
        assert_eq!(adjusted_rand(&vec![Some(0); 4], &classes), 0.0);
    }

    #[test]
    fn wards_heights_are_as_worked_by_hand() {
        let points = Points::plain(&[0.0, 10.0, 2.0].map(|x| [x, 5.0]));
        let (labels, tree) = ward(&Distances::of(&points), points.unit, 2);
        assert_eq!(labels, [0, 1, 0].map(Some));
        assert_eq!(tree.joins.iter().map(|join| join.parts).collect::<Vec<_>>(), [[0, 2], [1, 3]]);
        assert!((tree.joins[1].height - 9.0 * (4.0_f64 / 3.0).sqrt()).abs() < 1e-4, "{tree:?}");
    }
}
