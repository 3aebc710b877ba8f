//! The decision service through its Rust API.

mod explorers;
mod guard;
mod join;
mod learning;
mod ope;

use eddy_bandit::{Ask, InMemory, Reward};
use eddy_core::Spec;
use eddy_core::spec::Options;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

struct Dice(Xoshiro256PlusPlus);

impl Dice {
    fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    fn uniform(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// 1 with this chance, and otherwise 0.
    fn click(&mut self, rate: f64) -> f64 {
        f64::from(u8::from(self.uniform() < rate))
    }
}

fn options(mut keys: Value) -> Options {
    keys["task"] = "decide".into();
    serde_json::from_value(keys).unwrap()
}

fn spec(keys: Value) -> Spec {
    eddy_formats::spec_without_rows(&options(keys)).unwrap()
}

fn bandit(keys: Value) -> InMemory {
    InMemory::new(&spec(keys)).unwrap()
}

fn ask(id: impl ToString, context: Value, actions: Value) -> Ask {
    serde_json::from_value(json!({ "id": id.to_string(), "context": context, "actions": actions })).unwrap()
}

/// Plays `rounds` rounds, in which `pays` gives each reward. Returns the actions that were shown.
fn play(
    bandit: &mut InMemory,
    rounds: usize,
    mut asks: impl FnMut(usize) -> Ask,
    mut pays: impl FnMut(&Ask, &str) -> f64,
) -> Vec<String> {
    let round = |round| {
        let ask = asks(round);
        let decision = bandit.decide(&ask).unwrap();
        bandit.close(&decision, &[Reward::new(&decision.id, pays(&ask, decision.action()))]).unwrap();
        decision.action().into()
    };
    (0..rounds).map(round).collect()
}

fn chance(bandit: &mut InMemory, ask: &Ask, action: &str) -> f64 {
    bandit.decide(ask).unwrap().probabilities().find(|(id, _)| *id == action).unwrap().1
}
