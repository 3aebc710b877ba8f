//! The distance between every two points, and the scores that need nothing else.

use eddy_core::batch::lloyd::squared_distance;

use super::space::Points;

/// The neighbours at which a map's trustworthiness is judged.
pub const TRUSTED_NEIGHBOURS: usize = 5;

pub struct Distances {
    pub count: usize,
    all: Vec<f32>,
}

/// The `count` least distances but that of the row from itself, nearest first, each with its row.
fn nearest(distances: impl Iterator<Item = f32>, row: usize, count: usize) -> Vec<(usize, f32)> {
    // Distances are in the order of their bits, and ties go to the earlier row.
    let others = distances.enumerate().filter(|(other, _)| *other != row);
    let mut keys: Vec<u64> =
        others.map(|(other, gap)| u64::from(gap.to_bits()) << 32 | other as u64).collect();
    if count < keys.len() {
        keys.select_nth_unstable(count);
        keys.truncate(count);
    }
    keys.sort_unstable();
    keys.iter().map(|key| (*key as u32 as usize, f32::from_bits((key >> 32) as u32))).collect()
}

impl Distances {
    pub fn of(points: &Points) -> Self {
        let count = points.count();
        let mut all = vec![0.0; count * count];
        for row in 0..count {
            for other in 0..row {
                let distance = squared_distance(points.row(row), points.row(other)).sqrt() as f32;
                (all[row * count + other], all[other * count + row]) = (distance, distance);
            }
        }
        Self { count, all }
    }

    pub fn from(&self, row: usize) -> &[f32] {
        &self.all[row * self.count..][..self.count]
    }

    /// Each row's nearest others, nearest first.
    pub fn neighbours(&self, count: usize) -> Vec<Vec<(usize, f32)>> {
        (0..self.count).map(|row| nearest(self.from(row).iter().copied(), row, count)).collect()
    }

    /// Rousseeuw's mean silhouette of the rows that have a cluster, if there are two clusters.
    pub fn silhouette(&self, labels: &[Option<usize>]) -> Option<f64> {
        let mut members = vec![Vec::new(); labels.iter().flatten().max()? + 1];
        (0..)
            .zip(labels)
            .filter_map(|(row, label)| label.zip(Some(row)))
            .for_each(|(at, row)| members[at].push(row));
        members.retain(|rows| !rows.is_empty());
        let (mut total, mut scored) = (0.0, 0.0);
        for (own, rows) in members.iter().enumerate() {
            for &row in rows {
                let from = self.from(row);
                let sum = |rows: &[usize]| rows.iter().map(|&other| f64::from(from[other])).sum::<f64>();
                let others = members.iter().enumerate().filter(|(cluster, _)| *cluster != own);
                let outside = others.map(|(_, rows)| sum(rows) / rows.len() as f64).reduce(f64::min)?;
                let inside = sum(rows) / (rows.len() - 1) as f64;
                // A row alone in its cluster scores 0.
                total +=
                    Some((outside - inside) / outside.max(inside)).filter(|x| x.is_finite()).unwrap_or(0.0);
                scored += 1.0;
            }
        }
        Some(total / scored)
    }

    /// Venna and Kaski's score: 1 if each row's neighbours on the map are its true ones.
    pub fn trustworthiness(&self, map: &[[f64; 2]]) -> Option<f64> {
        let (rows, near) = (self.count as f64, TRUSTED_NEIGHBOURS as f64);
        let excess = |row: usize| -> usize {
            let (from, on_map) =
                (self.from(row), map.iter().map(|place| squared_distance(place, &map[row]) as f32));
            // The row itself is among those that are nearer, so ranks start at 1.
            let rank = |other: usize| from.iter().filter(|&&gap| gap < from[other]).count();
            let shown = nearest(on_map, row, TRUSTED_NEIGHBOURS);
            shown.iter().map(|&(other, _)| rank(other).saturating_sub(TRUSTED_NEIGHBOURS)).sum()
        };
        let worst = rows * near * (2.0 * rows - 3.0 * near - 1.0) / 2.0;
        (rows > 2.0 * near).then(|| 1.0 - (0..self.count).map(excess).sum::<usize>() as f64 / worst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_silhouette_is_as_worked_by_hand() {
        let distances = Distances::of(&Points::plain(&[0.0, 2.0, 10.0, 50.0].map(|x| [x, 5.0])));
        // The pair score 8/10 and 6/8, the third is alone, and the fourth is noise.
        let found = distances.silhouette(&[Some(0), Some(0), Some(1), None]).unwrap();
        assert!((found - 1.55 / 3.0).abs() < 1e-6, "{found}");
        assert_eq!(distances.silhouette(&[Some(0); 4]), None);
    }

    #[test]
    fn trustworthiness_is_scikit_learns() {
        let rows: Vec<_> = (0..14).map(f64::from).map(|x| [x * x.sqrt(), (x * x) % 11.0 * 1.01]).collect();
        let (distances, flattened) = (
            Distances::of(&Points::plain(&rows)),
            (0..).zip(&rows).map(|(at, row)| [row[1] + f64::from(at * at) / 997.0, 0.0]),
        );
        assert_eq!(distances.trustworthiness(&rows), Some(1.0));
        let found = distances.trustworthiness(&flattened.collect::<Vec<_>>()).unwrap();
        assert!((found - 0.476190).abs() < 1e-6, "{found}");
    }
}
