//! Seeded streams from a small online shop. A shorter run is a prefix of a longer one.

mod churn;
mod customers;
mod demand;
pub mod fraud;
mod orders;
mod tickets;

use jiff::Timestamp;

use crate::random::Random;
use crate::table::{self, Cell, Row};

pub struct Scenario {
    pub name: &'static str,
    pub question: &'static str,
    /// The last is the target.
    pub columns: &'static [&'static str],
    row: fn(&mut Random, u64) -> Row,
    /// How its columns are to be read, where that cannot be guessed.
    pub options: fn() -> eddy_core::spec::Options,
}

pub const ALL: &[Scenario] = &[
    orders::SCENARIO,
    churn::SCENARIO,
    demand::SCENARIO,
    tickets::SCENARIO,
    customers::SCENARIO,
    fraud::SCENARIO,
];

impl Scenario {
    pub fn named(name: &str) -> Result<&'static Self, String> {
        let names = || {
            ALL.iter().map(|scenario| scenario.name).chain(crate::games::NAMES).collect::<Vec<_>>().join(", ")
        };
        ALL.iter()
            .find(|scenario| scenario.name == name)
            .ok_or_else(|| format!("`{name}` is not a scenario; there are {}", names()))
    }

    pub fn target(&self) -> &'static str {
        self.columns[self.columns.len() - 1]
    }

    /// The stream never ends.
    pub fn rows(&self, seed: u64) -> impl Iterator<Item = Row> + use<> {
        let (mut random, row) = (Random::new(seed), self.row);
        (0..).map(move |index| row(&mut random, index))
    }
}

/// The moment this long after the shop opened, on Monday 1 January 2024.
fn moment(seconds: u64) -> Timestamp {
    // The calendar repeats after 400 years, which keeps a stream of any length on it.
    const CYCLE: u64 = 146_097 * 86_400;
    Timestamp::constant(1_704_067_200 + (seconds % CYCLE) as i64, 0)
}

pub(crate) fn rounded(value: f64, decimals: f64) -> f64 {
    let power = libm::exp10(decimals).round();
    (value * power).round() / power
}

fn flag(value: bool) -> Cell {
    table::number(f64::from(u8::from(value)))
}
