//! Learns what each action brings, from rewards, episodes and preferences.
//!
//! Rewards are regressed on without weighting by their probabilities. That is right wherever the model
//! can fit them, it is far less noisy, and it lets a log with no probabilities be learned.

use fearless_simd::{dispatch, f32x4, prelude::*};
use serde::{Deserialize, Serialize};

use super::crossed::{Crossed, Lanes};
use super::explorer::{Exploring, Method, softmax};
use super::menu::{ActionColumns, Menu};
use super::widths::Widths;
use crate::features::{GROUP, Scaler};
use crate::learner::Prediction;
use crate::learners::lanes::{self, Blend, STEADY};
use crate::offers::MAX_SLOTS;
use crate::settings::Settings;
use crate::simd;
use crate::spec::{MAX_MAGNITUDE, Spec, SpecError};

/// In deviations. It is wide, since a rare reward is far out and is all that there is to learn from.
const LARGEST_ERROR: f32 = 30.0;
/// A logged decision counts for at most this many of the policy's own in a policy gradient.
const HEAVIEST: f64 = 10.0;
/// So many steps count as an episode even if it has not ended.
const LONGEST_EPISODE: u64 = 100;
/// About how many rewards the effect of a place in a list is averaged over.
const SLOT_MEMORY: f32 = 2000.0;

/// What came of showing an action.
#[derive(Debug, Clone, Copy)]
pub enum Feedback {
    /// `ahead` is the discounted value of what it led to, in an episode that goes on.
    Reward {
        reward: f64,
        ahead: Option<f64>,
        probability: Option<f64>,
    },
    BetterThan(usize),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Policy {
    pub small: Small,
    estimator: Crossed,
    /// The preferences of `gradient`, which are not estimates of anything.
    actor: Option<Crossed>,
}

/// All but the hashed weights.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Small {
    pub exploring: Exploring,
    pub discount: f64,
    pub columns: ActionColumns,
    widths: Option<Widths>,
    blend: Blend,
    /// Scores are distances from the mean reward, so an action that is new starts level with the policy.
    rewards: Scaler,
    /// The lowest and highest reward. An estimate beyond one is not wrong for meeting it.
    range: (f64, f64),
    /// How much less each later place of a list brings than the first, and from how many rewards.
    slots: Vec<(f32, f32)>,
    lessons: u64,
    /// Once a reward has named what it led to: how many have not, and so ended an episode.
    episodes: Option<u64>,
}

impl Policy {
    pub fn new(spec: &Spec) -> Result<Self, SpecError> {
        let explorer = spec.bandit.unwrap_or_default().explorer;
        let refusal = |key: &str, value: String, wanted: &str| {
            Err(SpecError::BadValue {
                key: key.into(),
                value,
                wanted: format!("{wanted} for the task `decide`"),
            })
        };
        if spec.learner != "linear" {
            return refusal("learner", spec.learner.clone(), "`linear`");
        } else if spec.lag > 0 {
            return refusal("lag", spec.lag.to_string(), "0");
        }
        let known = explorer.settings();
        let settings = Settings::of(explorer.name(), &known, spec)?;
        let (exploring, bits, mut rewards) =
            (Exploring::new(explorer, &settings)?, settings.bits()?, Scaler::default());
        rewards.grow_to(1);
        let small = Small {
            exploring,
            discount: settings.within("discount", 0.0..=1.0)?,
            columns: ActionColumns::default(),
            widths: exploring.needs_widths().then(Widths::default),
            blend: Blend::default(),
            rewards,
            range: (f64::MAX, f64::MIN),
            slots: Vec::new(),
            lessons: 0,
            episodes: None,
        };
        let actor = matches!(exploring.method, Method::Gradient { .. }).then(|| Crossed::new(bits));
        Ok(Self { small, estimator: Crossed::new(bits), actor })
    }

    #[inline]
    fn origin_and_spread(&self) -> (f64, f64) {
        let (mean, deviation) = self.small.rewards.mean_and_deviation(0);
        // An episode's targets are made of estimates, which would chase an origin that moved with them.
        if self.small.episodes.is_some() { (0.0, libm::hypot(mean, deviation)) } else { (mean, deviation) }
    }

    /// The origin and the unit of scores. Until rewards have differed, that is a preference's log odds.
    #[inline]
    fn scale(&self) -> (f64, f64) {
        let (mean, deviation) = self.origin_and_spread();
        (mean, if deviation > 0.0 { deviation } else { 1.0 })
    }

    fn slot_effect(&self, slot: usize) -> f32 {
        self.small.slots.get(slot).map_or(0.0, |&(effect, _)| effect)
    }

    #[inline(always)]
    fn within_range(&self, reward: f64) -> f64 {
        let (low, high) = self.small.range;
        if low < high { reward.clamp(low, high) } else { reward }
    }

    /// Fills in the expected rewards and the menu's merits, and leaves each lane's scores in the scratch space.
    #[inline]
    pub fn estimate(&self, menu: &mut Menu, slot: usize, prediction: &mut Prediction) {
        let Prediction { rewards, scratch, .. } = prediction;
        let ((mean, unit), effect) = (self.scale(), self.slot_effect(slot));
        self.estimator.score(menu, scratch);
        rewards.clear();
        dispatch!(simd::level(), simd => {
            let blended = scratch.iter().map(|lanes| self.small.blend.of(f32x4::load_array_ref(simd, lanes)));
            rewards.extend(blended.map(|score| mean + unit * f64::from(score + effect))); });
        let per_unit = 1.0 / unit;
        menu.merits.clear();
        menu.merits.extend(rewards.iter_mut().zip(&menu.costs).map(|(reward, cost)| {
            // How far past the range an estimate lies still tells the surer action from the other.
            let unbounded = std::mem::replace(reward, self.within_range(*reward));
            ((unbounded - mean - cost) * per_unit).clamp(-1e12, 1e12)
        }));
    }

    /// The discounted value of the best of the actions that have just been estimated.
    pub fn value_ahead(&self, menu: &Menu, estimated: &Prediction) -> f64 {
        let best =
            estimated.rewards.iter().zip(&menu.costs).map(|(reward, cost)| reward - cost).reduce(f64::max);
        self.small.discount * best.unwrap_or(0.0).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    }

    /// What is expected of one action that has just been estimated, and the same by the steady lane.
    #[inline]
    pub fn expected(&self, action: Option<usize>, estimated: &Prediction) -> [f64; 2] {
        let (mean, unit) = self.scale();
        let of_action = |action: usize| {
            [estimated.rewards[action], mean + unit * f64::from(estimated.scratch[action][STEADY])]
        };
        action.map_or([mean; 2], of_action).map(|reward| self.within_range(reward))
    }

    /// The actor's preference for each action.
    fn leanings(&self, actor: &Crossed, menu: &Menu) -> Vec<f64> {
        let mut lanes = Vec::new();
        actor.score(menu, &mut lanes);
        lanes.iter().map(|lanes| f64::from(lanes[STEADY])).collect()
    }

    /// The probabilities of choosing each of the `open` actions, which have been estimated.
    #[inline]
    pub fn distribute(&self, menu: &Menu, open: impl Iterator<Item = usize> + Clone, chances: &mut Vec<f64>) {
        let mut widths = Vec::new();
        chances.clear();
        if let Some(actor) = &self.actor {
            let leanings = self.leanings(actor, menu);
            chances.extend(open.clone().map(|action| leanings[action]));
        } else {
            chances.extend(open.clone().map(|action| menu.merits[action]));
        }
        if let Some(known) = &self.small.widths {
            known.of(menu, &mut widths);
            widths = open.map(|action| widths[action]).collect();
        }
        if !chances.is_empty() {
            // One episode's steps say little more than one decision does.
            let Small { lessons, episodes, .. } = self.small;
            self.small.exploring.distribute(
                chances,
                &widths,
                episodes.map_or(lessons, |ended| lessons.min(ended + 1 + lessons / LONGEST_EPISODE)),
            );
        }
    }

    /// `estimated` is what [`estimate`](Self::estimate) gave for this menu.
    #[inline]
    pub fn learn(
        &mut self,
        (menu, estimated): (&Menu, &Prediction),
        (shown, slot): (usize, usize),
        feedback: Feedback,
        weight: f64,
    ) {
        let (lanes, weight) = (&estimated.scratch, weight.clamp(1e-9, 1e3) as f32);
        let loss = match feedback {
            Feedback::BetterThan(worse) => self.learn_preference(menu, (shown, worse), lanes, weight),
            Feedback::Reward { reward, ahead, probability } => {
                let ((mean, deviation), reward) = (self.origin_and_spread(), reward + ahead.unwrap_or(0.0));
                let Small { rewards, range, episodes, .. } = &mut self.small;
                *episodes = episodes.map(|ended| ended + u64::from(ahead.is_none())).or(ahead.map(|_| 0));
                rewards.scale_and_observe(&[reward; GROUP], &mut [0.0; GROUP]);
                *range = if episodes.is_some() {
                    (f64::MIN, f64::MAX)
                } else {
                    (range.0.min(reward), range.1.max(reward))
                };
                if deviation == 0.0 {
                    return;
                }
                let standard = |reward: f64| ((reward - mean) / deviation).clamp(-1e6, 1e6) as f32;
                let [target, low, high] = [reward, range.0, range.1].map(standard);
                self.climb((menu, estimated), (shown, reward, probability), f64::from(weight) / deviation);
                let effect = self.slot_effect(slot);
                let error = lanes[shown].map(|score| {
                    ((score + effect).clamp(low, high) - target).clamp(-LARGEST_ERROR, LARGEST_ERROR)
                });
                self.learn_slot(slot, error[STEADY]);
                self.estimator.update(menu, shown, error.map(|error| error * weight), 1.0);
                error.map(|error| error * error)
            }
        };
        let Small { widths, blend, lessons, .. } = &mut self.small;
        widths.iter_mut().for_each(|widths| widths.observe(menu, shown));
        *lessons += 1;
        dispatch!(simd::level(), simd => blend.observe(f32x4::load_array(simd, loss) * weight, *lessons));
    }

    fn learn_slot(&mut self, slot: usize, error: f32) {
        if (1..MAX_SLOTS).contains(&slot) {
            self.small.slots.resize(self.small.slots.len().max(slot + 1), (0.0, 0.0));
            let (effect, count) = &mut self.small.slots[slot];
            *count = (*count + 1.0).min(SLOT_MEMORY);
            *effect -= error / (*count + 10.0);
        }
    }

    /// Bradley and Terry's model: the odds that one action is preferred are `e` to the gap in their scores.
    fn learn_preference(
        &mut self,
        menu: &Menu,
        (better, worse): (usize, usize),
        lanes: &[Lanes],
        weight: f32,
    ) -> Lanes {
        let doubt = |lanes: &[Lanes]| {
            dispatch!(simd::level(), simd => {
                let gap = f32x4::load_array(simd, lanes[better]) - f32x4::load_array(simd, lanes[worse]);
                (f32x4::splat(simd, 1.0) / (lanes::exp(gap) + 1.0)).to_array()
            })
        };
        let teach = |model: &mut Crossed, doubt: Lanes| {
            model.update(menu, better, doubt.map(|doubt| -doubt * weight), 1.0);
            model.update(menu, worse, doubt.map(|doubt| doubt * weight), 1.0);
        };
        teach(&mut self.estimator, doubt(lanes));
        self.small.widths.iter_mut().for_each(|widths| widths.observe(menu, worse));
        if let Some(actor) = &mut self.actor {
            let mut leanings = Vec::new();
            actor.score(menu, &mut leanings);
            teach(actor, doubt(&leanings));
        }
        doubt(lanes).map(|doubt| doubt * doubt)
    }

    /// One step of REINFORCE (Williams, 1992), with the policy's own expected reward as the baseline.
    #[inline]
    fn climb(
        &mut self,
        (menu, estimated): (&Menu, &Prediction),
        (shown, reward, probability): (usize, f64, Option<f64>),
        per_reward: f64,
    ) {
        let (Some(actor), Method::Gradient { rate }) = (&self.actor, self.small.exploring.method) else {
            return;
        };
        let mut chances = self.leanings(actor, menu);
        softmax(&mut chances, 1.0);
        let expected = (0..menu.len()).map(|at| chances[at] * (estimated.rewards[at] - menu.costs[at]));
        let advantage = (reward - menu.costs[shown] - expected.sum::<f64>()) * per_reward;
        let ratio = probability.map_or(1.0, |logged| (chances[shown] / logged).min(HEAVIEST));
        let size = advantage.clamp(-f64::from(LARGEST_ERROR), f64::from(LARGEST_ERROR)) * ratio;
        let Some(actor) = &mut self.actor else { return };
        for (action, chance) in chances.into_iter().enumerate() {
            let gradient = size * (chance - f64::from(u8::from(action == shown)));
            if gradient.abs() > 1e-4 {
                actor.update(menu, action, [gradient as f32; 4], rate as f32);
            }
        }
    }

    pub fn catch_up(&mut self, live: &Self) {
        self.small.clone_from(&live.small);
        self.estimator.catch_up(&live.estimator);
        self.actor.iter_mut().zip(&live.actor).for_each(|(own, live)| own.catch_up(live));
    }
}
