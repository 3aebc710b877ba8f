//! `coupons`: which of four makes this visitor buy? Halfway through, a rival makes shipping free, and
//! the gift season starts. The rule goes by the cart alone, and was right on average when it was written.

use serde_json::json;

use super::{Game, Round, Step, World};
use crate::random::{Random, logistic};
use crate::scenarios::rounded;

/// Each with its kind, and its cost as a share of an order's margin.
const COUPONS: [(&str, &str, f64); 4] = [
    ("ten-percent", "price", 0.04),
    ("five-off", "price", 0.03),
    ("free-shipping", "service", 0.02),
    ("gift", "service", 0.02),
];
const CUSTOMERS: [(f64, &str); 3] = [(3.0, "new"), (4.0, "returning"), (3.0, "member")];
const DEVICES: [(f64, &str); 2] = [(3.0, "phone"), (2.0, "desktop")];

#[derive(Default)]
struct Shop;

pub fn game() -> Game {
    let action = |(id, kind, cost)| json!({ "id": id, "features": { "kind": kind }, "cost": cost });
    Game::of::<Shop>("coupons", COUPONS.map(action).into())
}

impl World for Shop {
    fn round(&mut self, random: &mut Random, progress: f64) -> Round {
        let (customer, device, size) = (random.pick(&CUSTOMERS), random.pick(&DEVICES), random.normal());
        let (cart, distance) =
            (rounded(55.0 * libm::exp(0.5 * size), 2.0), (400.0 * random.uniform()).round());
        let (is, is_late) =
            (|kind| f64::from(u8::from(customer == kind)), f64::from(u8::from(progress >= 0.5)));
        let appeals = [
            0.5 + 0.7 * size,
            0.5 - 0.6 * size + 0.4 * is("new"),
            -0.5 + distance / 250.0 + 0.5 * is("returning") - 1.5 * is("member") - 1.5 * is_late,
            -0.6 + 1.6 * is("member") + is_late * (0.6 + 1.2 * is("returning")),
        ];
        let keenness = -1.5 + 0.4 * is("member") - if device == "phone" { 0.2 } else { 0.0 };
        Round {
            context: json!({ "cart": cart, "customer": customer, "device": device, "distance": distance }),
            worth: appeals
                .iter()
                .zip(COUPONS)
                .map(|(appeal, (.., cost))| logistic(keenness + appeal) - cost)
                .collect(),
            rule: usize::from(cart < 58.0),
        }
    }

    fn step(&mut self, random: &mut Random, round: &Round, action: usize) -> Step {
        Step {
            reward: f64::from(u8::from(random.chance(round.worth[action] + COUPONS[action].2))),
            next: None,
        }
    }
}
