//! `abc`: three banners and no context. The rule is a greedy agent that never leaves the first that it tried.

use serde_json::json;

use super::{Game, Round, Step, World};
use crate::random::Random;

const RATES: [f64; 3] = [0.2, 0.5, 0.75];

#[derive(Default)]
struct Banners;

pub fn game() -> Game {
    Game::of::<Banners>("abc", ["a", "b", "c"].map(|id| json!({ "id": id })).into())
}

impl World for Banners {
    fn round(&mut self, _: &mut Random, _: f64) -> Round {
        Round { context: json!({}), worth: RATES.into(), rule: 0 }
    }

    fn step(&mut self, random: &mut Random, _: &Round, action: usize) -> Step {
        Step { reward: f64::from(u8::from(random.chance(RATES[action]))), next: None }
    }
}
