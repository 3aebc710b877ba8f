//! Sampled rows as columns, less those that could only mislead.

use std::borrow::Cow;
use std::cmp::Reverse;

use eddy_core::Kind;
use eddy_core::spec::NO_TARGET;
use eddy_formats::{InputError, resolve_column};
use serde::Serialize;

use super::Settings;
use super::sample::{Cell, Heading, Row};
use super::terms::{Terms, separator};

const MOST_SPARSE: usize = 500;
/// A target of whole numbers with more values than this is a quantity.
const MOST_NUMBERED_CLASSES: usize = 30;
/// Fewer rows than this may count up by chance.
const FEWEST_FOR_IDS: usize = 5;

#[derive(Debug, Clone)]
pub enum Values {
    /// NaN is a missing value.
    Numbers(Vec<f64>),
    Terms(Terms),
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub values: Values,
}

impl Column {
    pub fn numbers(&self) -> Option<&[f64]> {
        if let Values::Numbers(numbers) = &self.values { Some(numbers) } else { None }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct LeftOut {
    pub column: String,
    pub reason: &'static str,
}

pub fn present(numbers: &[f64]) -> impl Iterator<Item = f64> + Clone {
    numbers.iter().copied().filter(|number| !number.is_nan())
}

/// The mean and the standard deviation, which are NaN if there is no number.
pub fn moments(numbers: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let count = numbers.clone().count() as f64;
    let mean = numbers.clone().sum::<f64>() / count;
    (mean, (numbers.map(|number| (number - mean) * (number - mean)).sum::<f64>() / count).sqrt())
}

pub fn distinct(numbers: &[f64]) -> usize {
    let mut sorted: Vec<f64> = present(numbers).collect();
    sorted.sort_by(f64::total_cmp);
    sorted.dedup();
    sorted.len()
}

/// Whether they say yes or no, and so are a category and not a quantity.
pub fn are_flags(numbers: &[f64]) -> bool {
    present(numbers).all(|number| number == 0.0 || number == 1.0)
}

/// The headings that the settings name.
pub struct Roles {
    target: Option<usize>,
    /// A list in JSON comes as a column for each place in it.
    baskets: Vec<usize>,
    ignored: Vec<usize>,
}

impl Roles {
    pub fn find(headings: &[Heading], settings: &Settings) -> Result<Self, InputError> {
        let named = || headings.iter().enumerate().filter(|(_, heading)| heading.kind.is_some());
        let index = |name: &String| {
            let names = named().map(|(_, heading)| &heading.name);
            let name = resolve_column(name, names.filter(|found| *found == name || *found != NO_TARGET))?;
            Ok(named().find(|(_, heading)| heading.name == *name).expect("it was resolved among these").0)
        };
        let list = |name: &String| {
            let is_place = |found: &str| {
                found
                    .rsplit_once('.')
                    .is_some_and(|(list, place)| list == name && place.parse::<u32>().is_ok())
            };
            let places: Vec<_> =
                named().filter(|(_, found)| is_place(&found.name)).map(|(at, _)| at).collect();
            if places.is_empty() { index(name).map(|at| vec![at]) } else { Ok(places) }
        };
        let own_target = named().find(|(_, heading)| heading.kind == Some(Kind::Target)).map(|(at, _)| at);
        Ok(Self {
            target: settings.target.as_ref().map(index).transpose()?.or(own_target),
            baskets: settings.baskets.as_ref().map(list).transpose()?.unwrap_or_default(),
            ignored: settings.ignore.iter().map(index).collect::<Result<_, InputError>>()?,
        })
    }
}

/// One column's cells, each with its row.
struct Cells<'a> {
    rows: usize,
    filled: Vec<(usize, &'a Cell)>,
}

fn spelled(cell: &Cell) -> Cow<'_, str> {
    match cell {
        Cell::Number(number) => number.to_string().into(),
        Cell::Word(word) => Cow::Borrowed(word),
    }
}

impl<'a> Cells<'a> {
    fn numbers(&self, absent: f64) -> Vec<f64> {
        let mut numbers = vec![absent; self.rows];
        for &(row, cell) in &self.filled {
            // A sparse name may come twice in a row.
            if let Cell::Number(number) = cell {
                numbers[row] = if numbers[row].is_nan() { *number } else { numbers[row] + number };
            }
        }
        numbers
    }

    fn words(&self) -> impl Iterator<Item = Option<Cow<'a, str>>> {
        let mut filled = self.filled.iter().peekable();
        (0..self.rows).map(move |row| filled.next_if(|(at, _)| *at == row).map(|(_, cell)| spelled(cell)))
    }

    fn look_like_baskets(&self) -> bool {
        let is_parted =
            |cell: &&(usize, &Cell)| matches!(cell.1, Cell::Word(word) if word.contains(['|', ';']));
        self.filled.iter().filter(is_parted).count() * 2 > self.rows
    }

    fn as_target(&self) -> Option<Values> {
        let numbers = self.numbers(f64::NAN);
        let are_classes = present(&numbers).all(|number| number.fract() == 0.0)
            && distinct(&numbers) <= MOST_NUMBERED_CLASSES;
        let values =
            if are_classes { Values::Terms(Terms::classes(self.words())) } else { Values::Numbers(numbers) };
        (!self.filled.is_empty()).then_some(values)
    }
}

/// Whether the numbers count the rows, or differ in every row and are called an id.
fn are_ids(name: &str, numbers: &[f64], rows: &[&Row]) -> bool {
    let offset = |row: usize| numbers[row] - rows[row].event as f64;
    let is_called_id = name.eq_ignore_ascii_case("id")
        || name.ends_with("Id")
        || name.rsplit_once(['_', ' ', '.', '-']).is_some_and(|(_, last)| last.eq_ignore_ascii_case("id"));
    let counts_rows = (0..rows.len()).all(|row| offset(row) == offset(0));
    rows.len() >= FEWEST_FOR_IDS && (counts_rows || is_called_id && distinct(numbers) == rows.len())
}

fn feature(
    heading: &Heading,
    cells: &Cells,
    rows: &[&Row],
    is_asked_for: bool,
) -> Result<Values, &'static str> {
    let values = match heading.kind {
        None => Values::Numbers(cells.numbers(0.0)),
        Some(Kind::Numeric) => Values::Numbers(cells.numbers(f64::NAN)),
        Some(Kind::Categorical | Kind::Action) => Values::Terms(Terms::categories(cells.words())),
        Some(Kind::Text) => Values::Terms(Terms::words(cells.words().map(Option::unwrap_or_default))),
        Some(Kind::Time) => return Err("a time"),
        Some(_) => return Err("not a feature"),
    };
    match &values {
        Values::Numbers(numbers) if distinct(numbers) < 2 => Err("constant"),
        Values::Numbers(numbers) if !is_asked_for && are_ids(&heading.name, numbers, rows) => Err("an id"),
        Values::Terms(terms) if terms.counts.iter().sum::<usize>() * 5 < cells.filled.len() => {
            Err("its values hardly repeat")
        }
        Values::Terms(terms) if terms.counts.iter().all(|&count| count == rows.len()) => Err("constant"),
        _ => Ok(values),
    }
}

fn baskets(parts: &[&Cells]) -> Terms {
    let mut rows = vec![Vec::new(); parts[0].rows];
    parts.iter().flat_map(|part| &part.filled).for_each(|&(row, cell)| rows[row].push(spelled(cell)));
    let separator = separator(rows.iter().flatten().map(|cell| &**cell)).filter(|_| parts.len() == 1);
    Terms::items(&rows, separator)
}

#[derive(Debug, Default)]
pub struct Columns {
    pub rows: usize,
    pub features: Vec<Column>,
    /// It is only scored against, and never clustered.
    pub target: Option<Column>,
    pub left_out: Vec<LeftOut>,
    /// A column that was not named as baskets, and may be.
    pub likely_baskets: Option<String>,
}

impl Columns {
    /// Only the features that `is_wanted` accepts are read.
    pub fn of(
        headings: &[Heading],
        rows: &[&Row],
        roles: &Roles,
        settings: &Settings,
        is_wanted: impl Fn(&Heading) -> bool,
    ) -> Self {
        let mut all: Vec<_> =
            headings.iter().map(|_| Cells { rows: rows.len(), filled: Vec::new() }).collect();
        for (at, row) in rows.iter().enumerate() {
            row.cells.iter().for_each(|(heading, cell)| all[*heading as usize].filled.push((at, cell)));
        }
        let mut found = Self { rows: rows.len(), ..Self::default() };
        if let Some(name) = settings.baskets.clone() {
            let terms = baskets(&roles.baskets.iter().map(|&at| &all[at]).collect::<Vec<_>>());
            match terms.names.is_empty() {
                true => found.left_out.push(LeftOut { column: name, reason: "no item is in two baskets" }),
                false => found.features.push(Column { name, values: Values::Terms(terms) }),
            }
        }
        let (mut sparse, named): (Vec<_>, Vec<_>) = (0..headings.len())
            .filter(|&at| !all[at].filled.is_empty() && !roles.baskets.contains(&at))
            .partition(|&at| headings[at].kind.is_none());
        sparse.sort_by_key(|&at| Reverse(all[at].filled.len()));
        if sparse.len() > MOST_SPARSE {
            let column = format!("{} sparse features", sparse.drain(MOST_SPARSE..).count());
            found.left_out.push(LeftOut { column, reason: "rarer than the rest" });
        }
        for at in named.into_iter().chain(sparse) {
            let (heading, cells, name) = (&headings[at], &all[at], headings[at].name.clone());
            if roles.target == Some(at) {
                found.target = cells.as_target().map(|values| Column { name, values });
            } else if is_wanted(heading) && !roles.ignored.contains(&at) {
                if settings.baskets.is_none() && cells.look_like_baskets() {
                    found.likely_baskets.get_or_insert_with(|| name.clone());
                }
                let is_asked_for = settings.numeric.iter().any(|asked| asked.eq_ignore_ascii_case(&name));
                match feature(heading, cells, rows, is_asked_for) {
                    Ok(values) => found.features.push(Column { name, values }),
                    Err(reason) => found.left_out.push(LeftOut { column: name, reason }),
                }
            }
        }
        found
    }

    /// The target, if it has classes.
    pub fn classes(&self) -> Option<&Terms> {
        if let Values::Terms(terms) = &self.target.as_ref()?.values { Some(terms) } else { None }
    }
}
