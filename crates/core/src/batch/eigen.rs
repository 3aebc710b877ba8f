//! Exact principal components.

use nalgebra::DMatrix;

/// The eigenvalues of a symmetric matrix of finite numbers, largest first, each with its unit vector.
/// A vector's largest part is positive.
pub fn symmetric_eigen(matrix: &[f64], size: usize) -> Vec<(f64, Vec<f64>)> {
    if size == 0 {
        return Vec::new();
    }
    let solved = DMatrix::from_row_slice(size, size, matrix).symmetric_eigen();
    let pairs = solved.eigenvalues.iter().zip(solved.eigenvectors.column_iter()).map(|(value, vector)| {
        let sign = vector[vector.iamax()].signum();
        (*value, vector.iter().map(|part| part * sign).collect())
    });
    let mut pairs: Vec<(f64, Vec<f64>)> = pairs.collect();
    pairs.sort_by(|left, right| right.0.total_cmp(&left.0));
    pairs
}

#[derive(Debug, Clone)]
pub struct Components {
    pub means: Vec<f64>,
    /// The variance along each direction, largest first, and the direction.
    pub directions: Vec<(f64, Vec<f64>)>,
}

/// Of rows that lie one after another. There must be a row and a column.
pub fn principal_components(rows: &[f64], width: usize) -> Components {
    let count = (rows.len() / width) as f64;
    let mut means = vec![0.0; width];
    for row in rows.chunks_exact(width) {
        means.iter_mut().zip(row).for_each(|(mean, value)| *mean += value / count);
    }
    let (mut covariances, mut centred) = (vec![0.0; width * width], vec![0.0; width]);
    for row in rows.chunks_exact(width) {
        centred.iter_mut().zip(row.iter().zip(&means)).for_each(|(gap, (value, mean))| *gap = value - mean);
        // The solver reads only the lower triangle.
        for (input, line) in covariances.chunks_exact_mut(width).enumerate() {
            let factor = centred[input] / count;
            line[..=input].iter_mut().zip(&centred).for_each(|(sum, gap)| *sum += factor * gap);
        }
    }
    Components { means, directions: symmetric_eigen(&covariances, width) }
}
