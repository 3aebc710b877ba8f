//! Lloyd's k-means from several k-means++ starts. Rows lie one after another in a slice.

const MOST_ROUNDS: usize = 300;

#[derive(Debug, Clone)]
pub struct Clustering {
    /// One after another. There are fewer than were asked for if so few rows differ.
    pub centres: Vec<f64>,
    /// The centre of each row.
    pub labels: Vec<usize>,
    /// The sum of the rows' squared distances from their centres.
    pub inertia: f64,
}

#[inline]
pub fn squared_distance(left: &[f64], right: &[f64]) -> f64 {
    let ((left_fours, left_rest), (right_fours, right_rest)) =
        (left.as_chunks::<4>(), right.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (left, right) in left_fours.iter().zip(right_fours) {
        (0..4).for_each(|lane| sums[lane] += (left[lane] - right[lane]) * (left[lane] - right[lane]));
    }
    let rest = left_rest.iter().zip(right_rest).map(|(left, right)| (left - right) * (left - right));
    (sums[0] + sums[1]) + (sums[2] + sums[3]) + rest.sum::<f64>()
}

/// The nearest centre, which is the earliest of equals, and its squared distance.
#[inline]
pub fn nearest(centres: &[f64], row: &[f64]) -> (usize, f64) {
    let distances = centres.chunks_exact(row.len()).map(|centre| squared_distance(centre, row)).enumerate();
    distances.fold((0, f64::INFINITY), |best, next| if next.1 < best.1 { next } else { best })
}

/// The tightest of `starts` clusterings. There must be a row and a column. `uniform` draws from 0 up to 1.
pub fn kmeans(
    rows: &[f64],
    width: usize,
    clusters: usize,
    starts: usize,
    uniform: &mut dyn FnMut() -> f64,
) -> Clustering {
    (0..starts.max(1))
        .map(|_| settle(rows, width, spread_centres(rows, width, clusters, uniform)))
        .min_by(|left, right| left.inertia.total_cmp(&right.inertia))
        .expect("there is a start")
}

/// Each centre is the best of a few rows, drawn by their squared distance from the centres so far.
fn spread_centres(rows: &[f64], width: usize, clusters: usize, uniform: &mut dyn FnMut() -> f64) -> Vec<f64> {
    let row = |index: usize| &rows[index * width..][..width];
    let mut centres = row((uniform() * (rows.len() / width) as f64) as usize).to_vec();
    let mut gaps: Vec<f64> = rows.chunks_exact(width).map(|row| squared_distance(row, &centres)).collect();
    for _ in 1..clusters {
        let total: f64 = gaps.iter().sum();
        let trials = (0..2 + clusters.ilog2()).filter_map(|_| {
            let mut left = uniform() * total;
            let drawn = row(gaps.iter().position(|gap| {
                left -= gap;
                left < 0.0
            })?);
            let pairs = rows.chunks_exact(width).zip(&gaps);
            let narrowed: Vec<f64> = pairs.map(|(row, gap)| squared_distance(row, drawn).min(*gap)).collect();
            Some((narrowed.iter().sum::<f64>(), drawn, narrowed))
        });
        let Some((_, centre, narrowed)) = trials.min_by(|left, right| left.0.total_cmp(&right.0)) else {
            break;
        };
        centres.extend(centre);
        gaps = narrowed;
    }
    centres
}

/// Moves each centre to the mean of its rows, until that gains next to nothing.
fn settle(rows: &[f64], width: usize, centres: Vec<f64>) -> Clustering {
    let mut found = Clustering { centres, labels: vec![0; rows.len() / width], inertia: f64::INFINITY };
    for round in 1..=MOST_ROUNDS {
        let (mut sums, mut counts) = (vec![0.0; found.centres.len()], vec![0.0; found.centres.len() / width]);
        let before = std::mem::replace(&mut found.inertia, 0.0);
        for (row, label) in rows.chunks_exact(width).zip(&mut found.labels) {
            let (centre, distance) = nearest(&found.centres, row);
            (*label, found.inertia) = (centre, found.inertia + distance);
            sums[centre * width..].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            counts[centre] += 1.0;
        }
        if found.inertia >= before * (1.0 - 1e-6) || round == MOST_ROUNDS {
            break;
        }
        for (index, (coordinate, sum)) in found.centres.iter_mut().zip(sums).enumerate() {
            if counts[index / width] > 0.0 {
                *coordinate = sum / counts[index / width];
            }
        }
    }
    found
}
