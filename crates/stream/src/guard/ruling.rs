//! From the trouble's shape and length: what to serve, when it is over, and the verdict.
//!
//! Lengths are in signs, which are labelled events, or rows if the inquiry is into cells.

use eddy_core::Kind;

use super::Outcome;
use super::columns::{Oddity, Suspect};
use super::inquiry::Inquiry;
use super::labels::{LIVE_LOSS, LOSS};
use super::shape::Shape;

/// What is to become of an inquiry.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ruling {
    GoOn,
    /// The trouble is over, and a last review will tell whether it was a burst.
    Ended,
    Close(Outcome),
}

impl Inquiry {
    /// Whether the odd cells are too many, or too far out, to be the stream's own habit.
    fn cells_are_broken(&self) -> bool {
        let is_of_size = |suspect: &Suspect| matches!(suspect.oddity, Oddity::Far | Oddity::Tiny);
        // A column that is often empty is optional, and the model knows what to do without it.
        let is_optional = |suspect: &Suspect| {
            suspect.oddity == Oddity::Missing && suspect.usual() > if self.is_restless() { 0.02 } else { 0.2 }
        };
        let many = if self.suspects.iter().all(is_of_size) { 0.7 } else { 0.3 };
        let are_many = !self.is_restless() || self.trail.found.mean(LOSS).is_some_and(|share| share > many);
        self.findings.is_gross
            || self.findings.has_one_bad_producer()
            || are_many && !self.suspects.iter().all(is_optional)
    }

    pub fn doubts_labels(&self) -> bool {
        let is_target = |suspect: &Suspect| suspect.column.kind == Kind::Target;
        let is_sure = self.findings.is_gross || self.cells_are_broken() && self.length() >= 32.0;
        self.suspects.is_empty() || self.suspects.iter().any(is_target) && is_sure
    }

    /// Whether the inputs have gone along with the run.
    pub fn run_is_real(&self) -> bool {
        if let Some(run) = self.run.filter(|_| self.is_of_bandit()) {
            // A run of good rewards is what learning leads to, unless they were rare.
            let is_expected =
                self.before.labels.is_young() || run.loss < 1.2 * run.length * self.trail.usual.means[LOSS];
            return self.findings.inputs_moved || run.label > self.yardstick().scale.0 && is_expected;
        }
        // Where long runs are a habit, their length alone says nothing.
        let has_habit = self.is_restless() && self.before.labels.runs.longest > 100.0;
        let expected =
            self.findings.loss_of_real_run.max(if has_habit { self.trail.usual.means[LOSS] } else { 0.0 });
        self.findings.inputs_moved || self.run.is_some_and(|run| run.loss < run.length * expected)
    }

    /// Whether the labels look bad, and not merely different.
    fn is_grave(&self) -> bool {
        match self.shape {
            Shape::OddCells => self.doubts_labels(),
            Shape::Run => !self.run_is_real(),
            Shape::Inverted | Shape::Noise => !self.is_of_bandit(),
            Shape::Shortfall => true,
            Shape::Shift => false,
        }
    }

    /// Whether it is no more than what a restless stream does by itself.
    pub fn is_minor(&self) -> bool {
        match self.shape {
            Shape::OddCells => !self.cells_are_broken() && !self.is_ambiguous(),
            Shape::Shift => {
                (self.is_restless() || !self.before.labels.runs.have_varied()) && !self.is_ambiguous()
            }
            _ => false,
        }
    }

    /// Whether it will not be taken for drift, however long it lasts.
    fn is_ambiguous(&self) -> bool {
        match self.shape {
            _ if self.has_called_operator => true,
            Shape::Run => !self.run_is_real(),
            Shape::Inverted | Shape::Noise | Shape::Shift if self.is_of_bandit() => false,
            Shape::Inverted | Shape::Shortfall => true,
            Shape::Noise => !self.is_restless() || self.findings.has_one_bad_producer(),
            Shape::OddCells | Shape::Shift => self.findings.has_one_bad_producer(),
        }
    }

    /// Whether it is of a kind that real columns do for good, and whose rows are still mostly sound.
    fn is_change_of_habit(&self) -> bool {
        let is_plain_fault = self.findings.is_gross || self.is_grave() || self.is_ambiguous();
        self.shape == Shape::OddCells && self.is_restless() && !is_plain_fault
    }

    /// Whether a new alarm matters more, since one inquiry blinds the guard to all else.
    pub fn gives_way(&self) -> bool {
        self.is_change_of_habit() && self.length() > 1500.0 && self.trail.is_still_odd()
    }

    /// The most for which labels are disbelieved. It grows with the history and the evidence.
    fn hold_limit(&self, chosen: Option<u64>) -> f64 {
        let (history, record) = (self.frozen_at as f64, self.before.labels.runs.longest);
        match (chosen, self.long_run()) {
            (Some(limit), _) => limit as f64,
            _ if self.shortfall.is_some() => 10.0 * history,
            (_, Some(run)) if !self.is_restless() || run.length > 10.0 * record => 10.0 * history,
            _ if self.is_restless() => (history / 20.0).max(1200.0),
            _ => (history / 10.0).max(3000.0),
        }
    }

    /// The most that trouble can last and still be a burst.
    fn patience(&self) -> f64 {
        match self.shape {
            _ if self.is_minor() => 256.0,
            _ if self.is_change_of_habit() => (self.frozen_at as f64 / 20.0).max(3500.0),
            Shape::Shift => 5000.0,
            _ => (self.frozen_at as f64 / 10.0).max(5000.0),
        }
    }

    fn has_ended(&self) -> bool {
        let (trail, restless) = (&self.trail, self.is_restless());
        match self.run {
            _ if let Some(shortfall) = self.shortfall => shortfall.has_ended(),
            // The run may be about to go on.
            Some(run) if run.label == self.runs.label && 2.0 * self.runs.length > run.tail => false,
            // Rare rewards take long to show whether they are back.
            Some(run) if self.shape == Shape::Run && self.is_of_bandit() => {
                let enough = (2.0 * self.before.labels.runs.longest).max(64.0);
                run.tail >= enough && self.payoff.is_known(self.span()) || run.tail >= 8.0 * enough
            }
            Some(run) if self.shape == Shape::Run => {
                run.tail >= 48.0 && (restless || trail.tail >= 32 || run.tail >= 128.0)
            }
            _ if self.is_minor() => trail.tail >= 48,
            _ => {
                // The longer a faint trouble lasts, the more lulls it has.
                let doubt = if restless { 6.0 } else { 18.0 } * (self.length() / 1500.0).max(1.0);
                trail.tail >= 64 && trail.tail_evidence <= -doubt || trail.tail >= 512
            }
        }
    }

    /// Decides whether the labels are disbelieved. `limit` is the user's, if they have chosen one.
    pub fn decide_hold(&mut self, limit: Option<u64>) {
        // Once true lags are back, the live model has lost less than the held one has by standing still.
        let is_spared = self.seems_over() && self.has_lags() && self.is_restless();
        self.holds = self.is_grave() && self.length() <= self.hold_limit(limit) && !is_spared;
    }

    pub fn needs_operator(&self, limit: Option<u64>) -> bool {
        // A feed that has died stays dead until someone mends it.
        self.shortfall.is_some()
            || self.is_ambiguous() && self.length() > self.hold_limit(limit).min(self.patience())
    }

    pub fn ruling(&self) -> Ruling {
        match (self.is_ambiguous(), self.shape) {
            _ if self.has_ended() => Ruling::Ended,
            _ if self.length() <= self.patience() || self.holds => Ruling::GoOn,

            (true, _) => Ruling::GoOn,
            (false, shape) if shape == Shape::Run || self.is_minor() => Ruling::Close(Outcome::Dismissed),
            (false, _) => Ruling::Close(Outcome::Drift),
        }
    }

    /// Whether trouble that has ended was a burst.
    pub fn was_burst(&self) -> bool {
        let trail = &self.trail;
        match self.shape {
            _ if self.is_minor() => false,
            Shape::OddCells => trail.found.signals[LOSS] >= if self.findings.is_gross { 8.0 } else { 64.0 },
            _ if self.length() < if self.is_restless() { 100.0 } else { 32.0 } => false,
            _ if self.is_of_bandit() && (self.shape == Shape::Shift || !self.payoff.is_back(self.span())) => {
                false
            }
            Shape::Run => self.is_ambiguous(),
            Shape::Inverted | Shape::Noise | Shape::Shortfall => true,
            Shape::Shift => {
                // What was learned without harm, or only moved the level, was a real episode.
                let did_harm = trail.evidence_of(LIVE_LOSS) > 0.25 * trail.evidence_of(LOSS);
                self.is_ambiguous() || did_harm && trail.evidence > 30.0 && self.severity > 0.1
            }
        }
    }
}
