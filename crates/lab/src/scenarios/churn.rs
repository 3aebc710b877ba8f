//! `churn`: members of the shop's delivery plan, who slowly come to mind its fee more.

use super::{Scenario, flag, rounded};
use crate::random::{Random, logistic};
use crate::table::{Row, number, word};

pub const SCENARIO: Scenario = Scenario {
    name: "churn",
    question: "Will this member leave within a month?",
    columns: &[
        "plan",
        "region",
        "fee",
        "months",
        "days_since_order",
        "orders_last_quarter",
        "tickets",
        "last_review",
        "churned",
    ],
    row,
    options: Default::default,
};

const PLANS: [(f64, (&str, f64)); 3] = [(5.0, ("basic", 5.0)), (3.0, ("plus", 9.0)), (2.0, ("family", 15.0))];
const REGIONS: [(f64, &str); 4] = [(3.0, "north"), (2.0, "south"), (2.0, "east"), (3.0, "west")];
const OPENINGS: [(f64, &str); 4] =
    [(1.0, "My last order"), (1.0, "The parcel"), (1.0, "This month's box"), (1.0, "What I bought")];
const VERDICTS: [(f64, (&str, f64)); 6] = [
    (3.0, ("came early and was just right", -1.2)),
    (3.0, ("was good value", -0.7)),
    (2.0, ("was fine", 0.0)),
    (1.0, ("came late again", 1.2)),
    (1.0, ("arrived broken", 1.6)),
    (0.5, ("never came and nobody answered", 2.6)),
];

fn row(random: &mut Random, index: u64) -> Row {
    let (plan, list_price) = random.pick(&PLANS);
    let region = random.pick(&REGIONS);
    let fee = rounded(list_price * (0.8 + 0.4 * random.uniform()), 2.0);
    let months = (18.0 * random.exponential()).ceil();
    let keenness = random.normal();
    let days_since_order = (20.0 * libm::exp(0.6 * random.normal() - 0.5 * keenness)).round();
    let orders = random.poisson(4.0 * libm::exp(0.4 * keenness));
    let tickets = random.poisson(0.5);
    let review = (random.pick(&OPENINGS), random.pick(&VERDICTS), (1.0 + 900.0 * random.uniform()).floor());
    let (opening, (verdict, mood), reference) = review;
    let has_reviewed = random.chance(0.6);
    let thrift = 0.1 - 0.1 * libm::cos(index as f64 / 20_000.0);
    let score = mood + thrift * (fee - 8.0) - 0.03 * months + 0.035 * days_since_order - 0.25 * orders
        + 0.8 * tickets;
    vec![
        word(plan),
        word(region),
        number(fee),
        number(months),
        number(days_since_order),
        number(orders),
        number(tickets),
        word(format!("{opening} {verdict}, ref {reference}")).filter(|_| has_reviewed),
        flag(random.chance(logistic(score - 1.4))),
    ]
}
