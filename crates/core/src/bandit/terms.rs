//! The part of a spec that only a bandit has.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::Explorer;
use crate::spec::{MAX_MAGNITUDE, Options, Setting, SpecError};

crate::named_enum! {
    /// What becomes of several rewards for one decision.
    pub enum Combine {
        First = "first",
        Sum = "sum",
    }
}

/// All but the explorer may change, since they say what is journalled and not what it teaches.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub explorer: Explorer,
    pub reward_window: SignedDuration,
    /// Without one, a decision that gets no reward is not learned.
    pub default_reward: Option<f64>,
    pub rewards: Combine,
    /// The policy's share of the decisions that name a baseline action.
    pub rollout: f64,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            explorer: Explorer::SquareCb,
            reward_window: SignedDuration::from_mins(10),
            default_reward: Some(0.0),
            rewards: Combine::First,
            rollout: 1.0,
        }
    }
}

fn bad(key: &str, value: impl ToString, wanted: &str) -> SpecError {
    SpecError::BadValue { key: key.into(), value: value.to_string(), wanted: wanted.into() }
}

impl Terms {
    /// These terms, with the parts that `options` give in their place.
    pub fn with(self, options: &Options) -> Result<Self, SpecError> {
        let default_reward = match &options.default_reward {
            None => self.default_reward,
            Some(Setting::Word(none)) if none == "none" => None,
            Some(reward) => {
                let number =
                    reward.to_string().parse().ok().filter(|number: &f64| number.abs() <= MAX_MAGNITUDE);
                Some(number.ok_or_else(|| bad("default_reward", reward, "a number, or `none`"))?)
            }
        };
        Ok(Self {
            explorer: options.explorer.unwrap_or(self.explorer),
            reward_window: options.reward_window.map_or(self.reward_window, |window| window.0),
            default_reward,
            rewards: options.rewards.unwrap_or(self.rewards),
            rollout: Self::checked_rollout(options.rollout.unwrap_or(self.rollout))?,
        })
    }

    pub fn checked_rollout(share: f64) -> Result<f64, SpecError> {
        Some(share)
            .filter(|share| (0.0..=1.0).contains(share))
            .ok_or_else(|| bad("rollout", share, "from 0 to 1"))
    }
}
