//! `demand`: hourly sales with a trend, daily, weekly and yearly seasons, and a Black Friday spike.

use std::f64::consts::TAU;

use jiff::civil::Weekday;
use jiff::tz::Offset;

use super::{Scenario, flag, moment, rounded};
use crate::random::Random;
use crate::table::{Row, number, word};

pub const SCENARIO: Scenario = Scenario {
    name: "demand",
    question: "How many units will sell this hour?",
    columns: &["time", "price", "promotion", "temperature", "units"],
    row,
    options: Default::default,
};

fn row(random: &mut Random, index: u64) -> Row {
    let instant = moment(3600 * index);
    let time = Offset::UTC.to_datetime(instant);
    let winter = libm::cos(TAU * f64::from(time.day_of_year()) / 365.25);
    let evening = libm::cos(TAU * (f64::from(time.hour()) - 19.0) / 24.0);
    // The day after the fourth Thursday of November.
    let is_black_friday =
        time.month() == 11 && time.weekday() == Weekday::Friday && (23..=29).contains(&time.day());
    let is_weekend = matches!(time.weekday(), Weekday::Saturday | Weekday::Sunday);

    let promotion = is_black_friday || random.chance(0.1);
    let price = rounded(if promotion { 16.0 } else { 20.0 } + 0.8 * random.normal(), 2.0);
    let temperature = rounded(11.0 - 9.0 * winter + 3.0 * random.normal(), 1.0);
    let trend = 100.0 + 30.0 * index as f64 / 8766.0;
    let seasons = (1.0 + 0.2 * winter) * (1.0 + 0.5 * evening) * if is_weekend { 1.25 } else { 1.0 };
    let level = trend * seasons * libm::pow(20.0 / price, 1.3) * if is_black_friday { 4.0 } else { 1.0 };
    let units = (level + level.sqrt() * random.normal()).round().max(0.0);
    vec![word(instant.to_string()), number(price), flag(promotion), number(temperature), number(units)]
}
