//! `orders`: a stationary stream in which about a quarter of orders come back.

use super::{Scenario, flag, moment, rounded};
use crate::random::{Random, logistic};
use crate::table::{Row, number, word};

pub const SCENARIO: Scenario = Scenario {
    name: "orders",
    question: "Will this order be returned?",
    columns: &[
        "time",
        "source",
        "category",
        "payment",
        "amount",
        "items",
        "discount",
        "delivery_days",
        "past_returns",
        "returned",
    ],
    row,
    options: Default::default,
};

const SOURCES: [(f64, &str); 5] =
    [(4.0, "web"), (3.0, "app"), (1.0, "partner-2"), (1.0, "partner-4"), (3.0, "partner-7")];
/// Each with its typical price, and its effect on returns.
const CATEGORIES: [(f64, (&str, f64, f64)); 5] = [
    (3.0, ("clothing", 45.0, 1.5)),
    (2.0, ("shoes", 80.0, 2.0)),
    (2.0, ("home", 60.0, -1.0)),
    (1.0, ("electronics", 220.0, -0.8)),
    (2.0, ("books", 18.0, -2.2)),
];
const PAYMENTS: [(f64, (&str, f64)); 3] =
    [(5.0, ("card", 0.0)), (3.0, ("wallet", -0.3)), (2.0, ("invoice", 1.2))];

fn row(random: &mut Random, index: u64) -> Row {
    let source = random.pick(&SOURCES);
    let (category, price, category_effect) = random.pick(&CATEGORIES);
    let (payment, payment_effect) = random.pick(&PAYMENTS);
    let items = 1.0 + random.poisson(0.9);
    let amount = rounded(items * price * libm::exp(0.4 * random.normal()), 2.0);
    let discount = random.pick(&[(5.0, 0.0), (2.0, 0.1), (2.0, 0.25), (1.0, 0.5)]);
    let delivery_days = rounded(1.0 + 2.0 * random.exponential(), 1.0);
    let past_returns = random.poisson(1.0);
    let is_guest = random.chance(0.05);
    let score = category_effect + payment_effect + 0.5 * items + 0.005 * amount - 2.0 * discount
        + 0.3 * delivery_days
        + 0.9 * past_returns;
    vec![
        word(moment(20 * index).to_string()),
        word(source),
        word(category),
        word(payment),
        number(amount),
        number(items),
        number(discount),
        number(delivery_days),
        number(past_returns).filter(|_| !is_guest),
        flag(random.chance(logistic(score - 5.2))),
    ]
}
