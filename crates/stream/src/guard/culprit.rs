//! Looks for one value of one column that the bad rows have in common, such as their producer.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Sub};

use eddy_core::block::{Column, Place};
use eddy_core::{Block, Kind};
use serde::{Deserialize, Serialize};

/// A column's further values are not considered.
const MOST_VALUES: usize = 1024;
/// A numeric column with more values than this is a quantity, and no name.
const MOST_NUMBERS: usize = 32;
/// In standard errors.
const STANDS_OUT: f64 = 6.0;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Culprit {
    pub column: String,
    pub value: String,
    /// Rows with other values kept coming, and were as good as ever.
    pub among_good_rows: bool,
    /// How bad its rows would have been, and how bad they were.
    pub badness: (f64, f64),
}

/// Passes a cell that could be a name to `then`.
fn with_name<T>(block: &Block, row: usize, place: Place, then: impl FnOnce(&[u8]) -> T) -> Option<T> {
    match place {
        Place::Word(column) => Some(then(block.word(row, column))),
        Place::Number(column) => match block.numbers_of(row)[column] {
            number if number.is_nan() => Some(then(b"")),
            number if number == number as i64 as f64 => {
                Some(then(itoa::Buffer::new().format(number as i64).as_bytes()))
            }
            _ => None,
        },
    }
}

impl Culprit {
    pub fn is_in(&self, block: &Block, row: usize, place: Option<Place>) -> bool {
        place.and_then(|place| with_name(block, row, place, |name| name == self.value.as_bytes()))
            == Some(true)
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Moments {
    rows: f64,
    sum: f64,
    squares: f64,
}

impl AddAssign<f64> for Moments {
    fn add_assign(&mut self, value: f64) {
        *self = Self { rows: self.rows + 1.0, sum: self.sum + value, squares: self.squares + value * value };
    }
}

impl Sub for Moments {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            rows: self.rows - other.rows,
            sum: self.sum - other.sum,
            squares: self.squares - other.squares,
        }
    }
}

impl Moments {
    fn mean(&self) -> f64 {
        self.sum / self.rows.max(1.0)
    }

    fn error(&self) -> f64 {
        ((self.squares / self.rows.max(1.0) - self.mean() * self.mean()).max(1e-3) / self.rows.max(1.0))
            .sqrt()
    }
}

/// Rows from before the trouble, and from inside it.
type Periods = [Moments; 2];

struct Candidate {
    column: Column,
    /// `None` once the column has turned out to be a quantity.
    values: Option<BTreeMap<Vec<u8>, Periods>>,
    /// Its last value before the trouble, and how often that had changed.
    last: Vec<u8>,
    changes: f64,
}

#[derive(Default)]
pub struct Lineup {
    all: Periods,
    columns: Vec<Candidate>,
    /// Each candidate's index, and its place in the current block.
    places: Vec<(usize, Place)>,
}

impl Lineup {
    /// `is_cleared` says which columns need not be looked at.
    pub fn bind(&mut self, block: &Block, is_cleared: impl Fn(&Column) -> bool) {
        let known: BTreeMap<_, _> =
            self.columns.iter().map(|known| known.column.name.clone()).zip(0..).collect();
        let could_name =
            |column: &Column| matches!(column.kind, Kind::Categorical | Kind::Ignored | Kind::Numeric);
        self.places.clear();
        for (column, place) in
            block.layout.columns().filter(|(column, _)| could_name(column) && !is_cleared(column))
        {
            let index = known.get(&column.name).copied().unwrap_or_else(|| {
                self.columns.push(Candidate {
                    column: column.clone(),
                    values: Some(BTreeMap::new()),
                    last: Vec::new(),
                    changes: 0.0,
                });
                self.columns.len() - 1
            });
            self.places.push((index, place));
        }
    }

    pub fn add(&mut self, block: &Block, row: usize, is_inside: bool, badness: f64) {
        let period = usize::from(is_inside);
        self.all[period] += badness;
        for &(index, place) in &self.places {
            let Candidate { column, values: slot, last, changes } = &mut self.columns[index];
            let Some(values) = slot else { continue };
            let counted = with_name(block, row, place, |name| {
                if !is_inside && last != name {
                    *changes += 1.0;
                    name.clone_into(last);
                }
                // Room is kept for values that first come with the trouble.
                let has_room = values.len() < MOST_VALUES << period;
                match values.get_mut(name) {
                    Some(periods) => periods[period] += badness,
                    None if has_room => values.entry(name.into()).or_default()[period] += badness,
                    None => {}
                }
            });
            if counted.is_none() || column.kind == Kind::Numeric && values.len() > MOST_NUMBERS {
                *slot = None;
            }
        }
    }

    /// `usual` is the badness of all rows when nothing is wrong.
    pub fn pick(&self, usual: f64, is_stale: bool) -> Option<Culprit> {
        // The frozen model has learned the earlier rows, so they only say which values are harder than others.
        let usual_of = |before: Moments| {
            usual + (before.mean() - self.all[0].mean()) * before.rows / (before.rows + 16.0)
        };

        let values =
            self.columns.iter().flat_map(|one| one.values.iter().flatten().map(move |value| (one, value)));
        let candidates =
            values.filter_map(|(Candidate { column, changes, .. }, (value, &[before, inside]))| {
                let (rest_before, rest) = (self.all[0] - before, self.all[1] - inside);
                let excess = inside.mean() - usual_of(before);
                let rest_excess = if rest.rows > 0.0 { rest.mean() - usual_of(rest_before) } else { 0.0 };
                let among_good_rows = rest.rows >= 0.2 * self.all[1].rows;
                let stands_out = inside.rows >= 16.0 && excess > STANDS_OUT * inside.error();
                let explains_all = match among_good_rows {
                    // A stale model is worse on every row, and some category is always having a bad day.
                    true if is_stale => {
                        let error = libm::hypot(inside.error(), rest.error());
                        excess - rest_excess > (STANDS_OUT * error).max(0.15)
                            && excess - rest_excess > 0.8 * rest.mean()
                            && rest_excess < 0.4 * excess
                    }
                    true => rest_excess < (2.5 * rest.error()).clamp(0.03 * excess.abs(), 0.2 * excess.abs()),
                    false => {
                        // Any stretch of a stream has one month, which says nothing.
                        rest.rows == 0.0 && *changes > 0.2 * self.all[0].rows && column.kind != Kind::Numeric
                    }
                };
                (stands_out && explains_all && !value.is_empty()).then(|| {
                    let (column, value) = (column.name.clone(), String::from_utf8_lossy(value).into());
                    let culprit = Culprit {
                        column,
                        value,
                        among_good_rows,
                        badness: (usual_of(before) + rest_excess.max(0.0), inside.mean()),
                    };
                    (excess * inside.rows.sqrt(), culprit)
                })
            });
        candidates.max_by(|left, right| left.0.total_cmp(&right.0)).map(|(_, culprit)| culprit)
    }
}
