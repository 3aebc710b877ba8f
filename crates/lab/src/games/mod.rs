//! Scenarios for bandits, which are played in closed loop: what is shown decides what is seen.
//!
//! | Module | Job |
//! | --- | --- |
//! | `coupons`, `abc`, `gridworld` | The scenarios |
//! | `quiz` | A file of classes as one: the action is a class, and the reward is being right |
//! | `play` | One player through one game, and what it earned |

mod abc;
mod coupons;
mod gridworld;
mod play;
mod quiz;

use eddy_core::Spec;
use eddy_core::spec::Options;
use serde_json::Value;

pub use play::{Contender, Feedback, Match, Player, Score, Standing};
pub use quiz::Quiz;

use crate::Error;
use crate::random::Random;

/// One decision, with the truth about it.
pub struct Round {
    pub context: Value,
    /// What each action is worth on average, after its cost. The gaps between them are the regret.
    pub worth: Vec<f64>,
    /// The choice of the rule that the bandit is to replace.
    pub rule: usize,
}

/// What came of an action.
pub struct Step {
    /// Before its cost.
    pub reward: f64,
    /// The context that it led to, in an episode that goes on.
    pub next: Option<Value>,
}

pub trait World {
    /// `progress` goes from 0 to 1 over the game. Each round draws as often whatever is chosen, so
    /// that all players meet the same luck.
    fn round(&mut self, random: &mut Random, progress: f64) -> Round;
    fn step(&mut self, random: &mut Random, round: &Round, action: usize) -> Step;
}

pub struct Game {
    pub name: String,
    pub actions: Vec<Value>,
    /// The types of the contexts' columns, where their first values would not show them.
    pub columns: Options,
    /// For a game of episodes, the fewest steps in which one can end.
    pub shortest: Option<u64>,
    /// A file's rows run out.
    pub most_rounds: Option<u64>,
    world: Box<dyn Fn() -> Box<dyn World>>,
}

pub const NAMES: [&str; 3] = ["coupons", "abc", "gridworld"];

impl Game {
    fn of<W: World + Default + 'static>(name: &str, actions: Vec<Value>) -> Self {
        let world = Box::new(|| Box::<W>::default() as Box<dyn World>);
        Self {
            name: name.into(),
            actions,
            columns: Options::default(),
            shortest: None,
            most_rounds: None,
            world,
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [coupons::game, abc::game, gridworld::game]
            .into_iter()
            .map(|game| game())
            .find(|game| game.name == name)
    }

    fn id(&self, action: usize) -> &str {
        self.actions[action]["id"].as_str().unwrap_or_default()
    }

    fn cost(&self, action: usize) -> f64 {
        self.actions[action]["cost"].as_f64().unwrap_or(0.0)
    }

    pub fn spec(&self, options: &Options) -> Result<Spec, Error> {
        let own = Options { task: Some(eddy_core::Task::Decide), ..self.columns.clone() };
        let spec = eddy_formats::spec_without_rows(&options.clone().or(own))?;
        eddy_core::Model::new(&spec)?;
        Ok(spec)
    }
}
