//! What trouble with the labels looks like.
//!
//! It rests on whether a model frozen before the trouble still ranks the labels. Natural drift mostly
//! moves their level and keeps the ranking, and bad labels destroy it.

use serde::{Deserialize, Serialize};

use super::inquiry::Inquiry;
use super::labels::{DISCORDANCE, JUMP, LIVE_LOSS, LOSS, TICK};
use super::trail::Trail;

/// Chance is 0.5.
const INVERTED: f64 = 0.6;
/// The labels in a run must be this share of the trouble for it to be that run.
const MOSTLY: f64 = 0.7;
/// In signs: how long a grave shape must stand to be kept, and a mild one to be final.
const GRAVE_STANDS: f64 = 128.0;
const MILD_STANDS: f64 = 512.0;
/// How many of the last signs show whether the live model has learned the change.
const LATELY: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    OddCells,
    Run,
    /// Far fewer labels have come than usual, to a model that has a default for the rest.
    Shortfall,
    /// The labels are the opposite of what is expected.
    Inverted,
    /// They no longer follow the inputs, and the live model finds no other pattern.
    Noise,
    /// The loss is high, but either the ranking holds or the live model has learned a new one.
    Shift,
}

/// What a trail says of the two models.
struct Symptoms {
    /// The frozen model's, and the share of its skill at ranking that this is the loss of.
    discordance: f64,
    severity: f64,
    /// The live model's loss is as low as ever.
    is_unharmed: bool,
    is_learnt: bool,
    /// The frozen model does worse than a guess among many classes would.
    is_below_chance: bool,
    /// Both models do worse by far more than they ever have, whatever the ranking.
    is_unlearnable: bool,
}

impl Symptoms {
    fn of(trail: &Trail, classes: usize) -> Self {
        let (found, usual, restless) = (trail.found, trail.usual.means, trail.usual.restless);
        // Few pairs are drawn towards the usual, and those across one change of label all say the same.
        let changes = if classes > 0 { found.signals[JUMP] } else { found.events };
        let (weight, prior) = (found.pairs.min(4.0 * changes), if restless { 10.0 } else { 4.0 });
        let excess =
            found.mean(DISCORDANCE).map_or(0.0, |all| all - usual[DISCORDANCE]) * weight / (weight + prior);
        let severity = excess / (0.5 - usual[DISCORDANCE]).max(if restless { 0.2 } else { 0.1 });

        let (lately, live) = trail.lately(LATELY);
        let ranks_again =
            lately.mean(DISCORDANCE).is_none_or(|frozen| live < frozen.midpoint(usual[DISCORDANCE]));
        let is_unharmed = lately.mean(LIVE_LOSS).is_some_and(|loss| loss < 1.05 * usual[LIVE_LOSS]);
        // Shuffling a rare class hardly raises the loss, so there only the ranking can clear it.
        let is_learnt = ranks_again || is_unharmed && (restless || classes == 0);

        let (loss, guess) = (found.mean(LOSS).unwrap_or(0.0), 1.0 / classes as f64);
        let hopeless = if is_learnt { (1.0 - 0.8 * guess).min(0.82) } else { 1.0 - 0.5 * guess };
        Self {
            discordance: usual[DISCORDANCE] + excess,
            severity,
            is_unharmed,
            is_learnt,
            is_below_chance: classes > 2 && severity > 0.4 && loss > hopeless.max(usual[LOSS].midpoint(1.0)),
            is_unlearnable: restless
                && trail.evidence_of(LIVE_LOSS) > 40.0
                && trail.evidence_of(DISCORDANCE) > 10.0,
        }
    }
}

impl Inquiry {
    /// Finds the trouble's edges and shape anew. `classes` is how many the frozen model knows.
    pub fn weigh(&mut self, classes: usize) {
        self.trail.locate();
        self.shape = self.shortfall.map_or(self.shape, |_| Shape::Shortfall);
        if matches!(self.shape, Shape::OddCells | Shape::Shortfall) {
            return;
        }
        let (symptoms, was, restless) = (Symptoms::of(&self.trail, classes), self.shape, self.is_restless());
        let events = self.trail.found.events;
        // On a restless stream a few calmer events do not undo what has long been plain.
        let has_stood = restless
            && matches!(was, Shape::Inverted | Shape::Noise)
            && self.stood >= GRAVE_STANDS
            && symptoms.severity > 0.3;
        // A fault is there from its first event. What has crept up is drift.
        let has_crept = was == Shape::Shift && self.stood > MILD_STANDS && events > 2.0 * MILD_STANDS;
        // Holding costs a model with lags dearly, since it must do without the true ones.
        let is_better_live = symptoms.is_unharmed && self.has_lags() && !has_stood;
        self.shape = match self.run {
            _ if !self.before.labels.runs.have_varied() => Shape::Shift,
            Some(run) if run.length >= MOSTLY * events => Shape::Run,
            _ if has_crept || is_better_live => Shape::Shift,
            // Rewards that stop following the old estimates are a bandit's daily work.
            _ if self.is_of_bandit() && symptoms.discordance <= INVERTED => Shape::Shift,
            _ if symptoms.discordance > INVERTED || symptoms.is_below_chance => Shape::Inverted,
            _ if symptoms.severity > if restless { 0.5 } else { 0.35 } && !symptoms.is_learnt => Shape::Noise,
            _ if has_stood => was,
            _ if symptoms.is_unlearnable => Shape::Noise,
            _ => Shape::Shift,
        };
        let has_turned = (self.shape == Shape::Shift) != (was == Shape::Shift);
        self.stood = if has_turned { 0.0 } else { self.stood + TICK as f64 };
        (self.severity, self.trail.is_noise) = (symptoms.severity, self.shape == Shape::Noise);
    }
}
