//! `customers`: three segments of the shop's customers, which the last column gives away for scoring.

use super::{Scenario, rounded};
use crate::random::Random;
use crate::table::{Row, number, word};

pub const SCENARIO: Scenario = Scenario {
    name: "customers",
    question: "Which customers are alike?",
    columns: &["age", "visits", "basket", "discount_share", "weekend_share", "channel", "segment"],
    row,
    options: Default::default,
};

#[derive(Clone, Copy)]
struct Segment {
    name: &'static str,
    age: f64,
    visits: f64,
    basket: f64,
    discounts: f64,
    weekends: f64,
    /// The odds of the app against the web.
    app: f64,
}

const SEGMENTS: [(f64, Segment); 3] = [
    (
        4.0,
        Segment {
            name: "bargain hunter",
            age: 27.0,
            visits: 12.0,
            basket: 22.0,
            discounts: 0.7,
            weekends: 0.3,
            app: 4.0,
        },
    ),
    (
        4.0,
        Segment {
            name: "family",
            age: 41.0,
            visits: 5.0,
            basket: 95.0,
            discounts: 0.35,
            weekends: 0.75,
            app: 1.0,
        },
    ),
    (
        2.0,
        Segment {
            name: "occasional",
            age: 60.0,
            visits: 1.5,
            basket: 50.0,
            discounts: 0.1,
            weekends: 0.25,
            app: 0.2,
        },
    ),
];

fn row(random: &mut Random, _: u64) -> Row {
    let segment = random.pick(&SEGMENTS);
    let mut share = |usual: f64| number(rounded((usual + 0.12 * random.normal()).clamp(0.0, 1.0), 2.0));
    let (discounts, weekends) = (share(segment.discounts), share(segment.weekends));
    vec![
        number((segment.age + 7.0 * random.normal()).max(18.0).round()),
        number(random.poisson(segment.visits)),
        number(rounded(segment.basket * libm::exp(0.3 * random.normal()), 2.0)),
        discounts,
        weekends,
        word(random.pick(&[(segment.app, "app"), (1.0, "web")])),
        word(segment.name),
    ]
}
