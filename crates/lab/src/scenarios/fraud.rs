//! `fraud`: one order in a hundred is charged back, and that is reported days later in a nightly batch.

use std::ops::RangeInclusive;

use eddy_core::spec::{Age, Options, Setting};
use jiff::SignedDuration;

use super::{Scenario, flag, moment, rounded};
use crate::random::{Random, logistic};
use crate::table::{Row, number, word};

pub const SCENARIO: Scenario = Scenario {
    name: "fraud",
    question: "Will this order be charged back?",
    columns: &[
        "time",
        "order",
        "customer",
        "source",
        "country",
        "payment",
        "amount",
        "items",
        "account_days",
        "failed_payments",
        "ships_elsewhere",
        "settled",
        "fraud",
    ],
    row: |random, index| Order::new(random, index).row(),
    options: || Options {
        id: Some("order".into()),
        time: Some("time".into()),
        ignore: vec!["customer".into()],
        label_time: Some("settled".into()),
        label_window: Some(Age(SignedDuration::from_secs(WINDOW as i64))),
        default_target: Some(Setting::Number(0.0)),
        ..Options::default()
    },
};

const DAY: u64 = 86_400;
const ORDERS_A_DAY: u64 = 5000;
/// An order that has not been charged back by then never is.
const WINDOW: u64 = 7 * DAY;
const CUSTOMERS: usize = 40_000;
/// How many of the columns are known when an order is placed.
const KNOWN_AT_ONCE: usize = 11;

/// Each with its effect on the odds of fraud.
const SOURCES: [(f64, (&str, f64)); 5] = [
    (8.0, ("web", 0.0)),
    (6.0, ("app", -0.5)),
    (1.0, ("partner-2", 0.9)),
    (2.0, ("partner-4", 0.2)),
    (3.0, ("partner-7", 0.4)),
];
const COUNTRIES: [(f64, (&str, f64)); 6] = [
    (8.0, ("c1", -0.3)),
    (5.0, ("c2", 0.0)),
    (3.0, ("c3", -0.6)),
    (2.0, ("c4", 0.5)),
    (1.0, ("c5", 1.4)),
    (1.0, ("c6", 0.8)),
];
const PAYMENTS: [(f64, (&str, f64)); 4] =
    [(10.0, ("card", 0.4)), (6.0, ("wallet", -0.7)), (3.0, ("transfer", -1.5)), (1.0, ("gift-card", 1.5))];

struct Order {
    known: Row,
    placed: u64,
    /// When its chargeback is reported, if it has one.
    reported: Option<u64>,
}

impl Order {
    fn new(random: &mut Random, index: u64) -> Self {
        let placed = index * DAY / ORDERS_A_DAY;
        let ((source, by_source), (country, by_country)) = (random.pick(&SOURCES), random.pick(&COUNTRIES));
        let (payment, by_payment) = random.pick(&PAYMENTS);
        let items = 1.0 + random.poisson(0.8);
        let amount = rounded(items * 40.0 * libm::exp(0.5 * random.normal()), 2.0);
        let account_days = if random.chance(0.12) { 0.0 } else { (400.0 * random.exponential()).round() };
        let (failed_payments, ships_elsewhere) = (random.poisson(0.25), random.chance(0.1));
        let effects = [
            by_source + by_country + by_payment,
            1.1 * libm::log(amount / 60.0) - 0.3 * libm::log1p(account_days) + 1.3 * failed_payments,
            if ships_elsewhere { 1.6 } else { 0.0 },
            if placed % DAY < DAY / 4 { 0.5 } else { 0.0 },
        ];
        let is_fraud = random.chance(logistic(effects.iter().sum::<f64>() - 5.0));
        // A batch comes at the end of each day.
        let nights = random.pick(&[(1.0, 2), (3.0, 3), (3.0, 4), (2.0, 5), (1.0, 6)]);
        let known = vec![
            word(moment(placed).to_string()),
            word(format!("o-{}", index + 1)),
            word(format!("c-{}", 1 + random.below(CUSTOMERS))),
            word(source),
            word(country),
            word(payment),
            number(amount),
            number(items),
            number(account_days),
            number(failed_payments),
            flag(ships_elsewhere),
        ];
        Self { known, placed, reported: is_fraud.then_some((placed / DAY + nights) * DAY) }
    }

    fn row(self) -> Row {
        let settled = word(moment(self.reported.unwrap_or(self.placed + WINDOW)).to_string());
        [self.known, vec![settled, flag(self.reported.is_some())]].concat()
    }
}

/// What the shop's own systems would write on some days, counted from 1: their orders, marked with the
/// chargebacks reported by the last; or the chargebacks that were reported on them. With the columns.
pub fn exported(
    seed: u64,
    days: RangeInclusive<u64>,
    labels: bool,
) -> (Vec<&'static str>, impl Iterator<Item = Row>) {
    let (mut random, columns) = (Random::new(seed), SCENARIO.columns);
    let (start, end, kept) = (
        days.start().saturating_sub(1) * DAY,
        days.end() * DAY,
        if labels { 1..2 } else { 0..KNOWN_AT_ONCE },
    );
    let header = [&columns[kept.clone()], &[SCENARIO.target()]].concat();
    let orders = (0..days.end() * ORDERS_A_DAY).map(move |index| Order::new(&mut random, index));
    let rows = orders.filter_map(move |Order { known, placed, reported }| {
        let reported = reported.filter(|&time| time <= end);
        let is_wanted = if labels { reported.is_some_and(|time| time > start) } else { placed >= start };
        is_wanted.then(|| [&known[kept.clone()], &[reported.and(flag(true))]].concat())
    });
    (header, rows)
}
