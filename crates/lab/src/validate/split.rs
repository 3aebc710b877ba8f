//! Ways to part rows into those that teach and those that test.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

const MOST_FOLDS: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Split {
    /// This share of the shuffled rows tests.
    Holdout(f64),
    /// Each of so many parts of the shuffled rows tests in turn.
    Kfold(usize),
    /// Each of so many later stretches tests a model of all the rows before it.
    Time(usize),
}

/// Places in the order of the rows.
pub struct Fold {
    pub train: [Range<usize>; 2],
    pub test: Range<usize>,
}

impl Split {
    pub fn shuffles(self) -> bool {
        !matches!(self, Split::Time(_))
    }

    /// None if there are too few rows for every side to have one.
    pub(super) fn folds(self, rows: usize) -> Option<Vec<Fold>> {
        let after = |test: Range<usize>| Fold { train: [0..test.start, 0..0], test };
        let around = |test: Range<usize>| Fold { train: [0..test.start, test.end..rows], test };
        let part = |part: usize, parts: usize| part * rows / parts..(part + 1) * rows / parts;
        let folds: Vec<_> = match self {
            Split::Holdout(share) => vec![after(rows - (share * rows as f64).round() as usize..rows)],
            Split::Kfold(parts) => (0..parts).map(|at| around(part(at, parts))).collect(),
            Split::Time(tests) => (1..=tests).map(|at| after(part(at, tests + 1))).collect(),
        };
        let is_whole = |fold: &Fold| !fold.test.is_empty() && fold.train.iter().any(|it| !it.is_empty());
        folds.iter().all(is_whole).then_some(folds)
    }
}

impl FromStr for Split {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, size) = text.split_once(':').unwrap_or((text, ""));
        match (kind, size.parse::<f64>(), size.parse()) {
            ("holdout", Ok(share), _) if share > 0.0 && share < 1.0 => Ok(Split::Holdout(share)),
            ("kfold", _, Ok(parts @ 2..=MOST_FOLDS)) => Ok(Split::Kfold(parts)),
            ("time", _, Ok(tests @ 1..=MOST_FOLDS)) => Ok(Split::Time(tests)),
            _ => Err(format!(
                "expected such as holdout:0.3, kfold:5 or time:5, with at most {MOST_FOLDS} folds"
            )),
        }
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Split::Holdout(share) => write!(f, "holdout:{share}"),
            Split::Kfold(parts) => write!(f, "kfold:{parts}"),
            Split::Time(tests) => write!(f, "time:{tests}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_row_tests_the_model_that_it_taught_and_time_runs_one_way() {
        for (split, tested) in [(Split::Holdout(0.3), 31), (Split::Kfold(5), 103), (Split::Time(4), 83)] {
            let folds = split.folds(103).unwrap();
            assert_eq!(folds.iter().map(|fold| fold.test.len()).sum::<usize>(), tested);
            for Fold { train, test } in folds {
                let mut taught = train.into_iter().flatten();
                assert!(taught.all(|row| row < test.start || split.shuffles() && row >= test.end), "{split}");
            }
        }
        assert!(Split::Kfold(5).folds(4).is_none() && Split::Holdout(0.99).folds(9).is_none());
    }
}
