//! k-means and principal components, as models that answer for any row.

use serde::{Deserialize, Serialize};

use super::design::{Design, Frame, add_dense};
use super::{eigen, lloyd};
use crate::findings::{self, Finding, Glossary};
use crate::learner::{Prediction, Work};
use crate::learners::anomaly_score;
use crate::random::Random;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Centres {
    centres: Vec<f64>,
    mean: Vec<f64>,
    shares: Vec<f64>,
}

fn dense(Work { entries, raw, .. }: &mut Work, width: usize) -> &mut [f64] {
    raw.clear();
    add_dense(entries, width, raw);
    raw
}

impl Centres {
    pub fn fit(design: &Design, k: usize, starts: usize, random: &mut Random) -> Self {
        let (rows, width) = design.dense();
        let lloyd::Clustering { centres, labels, .. } =
            lloyd::kmeans(&rows, width, k, starts, &mut || random.uniform());
        let (mut shares, mut mean) = (vec![0.0; centres.len() / width], vec![0.0; width]);
        labels.iter().for_each(|&label| shares[label] += 1.0 / labels.len() as f64);
        for (centre, share) in centres.chunks_exact(width).zip(&shares) {
            mean.iter_mut().zip(centre).for_each(|(mean, part)| *mean += share * part);
        }
        Self { centres, mean, shares }
    }

    pub fn predict(&self, prediction: &mut Prediction) {
        let row = dense(&mut prediction.work, self.mean.len());
        let (cluster, distance) = lloyd::nearest(&self.centres, row);
        prediction.distances = [distance, lloyd::squared_distance(row, &self.mean)];
        prediction.value = cluster as f64;
    }

    pub fn inspect(&self, frame: &Frame, glossary: &Glossary) -> Vec<Finding> {
        let centres = frame.inputs().enumerate().map(|(place, input)| {
            let values: Vec<f64> = self.centres.chunks_exact(self.mean.len()).map(|it| it[place]).collect();
            (
                input,
                findings::range(&values),
                values.iter().map(|&it| glossary.unscaled(input, it as f32)).collect(),
            )
        });
        let shares = self.shares.iter().enumerate().map(|(cluster, &share)| [cluster.into(), share.into()]);
        let about =
            ("centres", "Each cluster's mean of a number, and its share of rows with a category or word");
        vec![
            Finding::new("clusters", "Their shares of the rows fitted", ["cluster", "share"], shares),
            Finding::by_input(about, (0..self.shares.len()).map(|it| it.to_string()), glossary, centres),
        ]
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Directions {
    mean: Vec<f64>,
    /// Each with the variance along it.
    kept: Vec<(f64, Vec<f64>)>,
    total_variance: f64,
}

impl Directions {
    pub fn fit(design: &Design, components: usize) -> Self {
        let (rows, width) = design.dense();
        let eigen::Components { means, mut directions } = eigen::principal_components(&rows, width);
        let total_variance = directions.iter().map(|(variance, _)| variance.max(0.0)).sum();
        directions.resize(components, (0.0, vec![0.0; width]));
        Self { mean: means, kept: directions, total_variance }
    }

    pub fn predict(&self, Prediction { value, coordinates, distances, work, .. }: &mut Prediction) {
        let row = dense(work, self.mean.len());
        let whole = lloyd::squared_distance(row, &self.mean);
        row.iter_mut().zip(&self.mean).for_each(|(part, mean)| *part -= mean);
        let (mut rest, mut rest_variance, mut deviations) = (whole, self.total_variance, 0.0);
        coordinates.clear();
        for (variance, direction) in &self.kept {
            let along: f64 = row.iter().zip(direction).map(|(part, loading)| part * loading).sum();
            (rest, rest_variance) = ((rest - along * along).max(0.0), rest_variance - variance);
            deviations += along * along / (variance + 1e-3);
            coordinates.push(along);
        }
        deviations += row.len().saturating_sub(self.kept.len()) as f64 * rest / (rest_variance.abs() + 1e-3);
        (*value, *distances) =
            (anomaly_score((deviations / row.len() as f64).min(1e30) as f32), [rest, whole]);
    }

    pub fn inspect(&self, frame: &Frame, glossary: &Glossary) -> Vec<Finding> {
        let total = self.total_variance.max(f64::MIN_POSITIVE);
        let shares = self.kept.iter().map(|(variance, _)| variance.max(0.0) / total);
        let parts = |place: usize| self.kept.iter().map(|(_, direction)| direction[place]).collect();
        findings::components(
            glossary,
            shares,
            frame.inputs().enumerate().map(|(place, input)| (input, parts(place))),
        )
    }
}
