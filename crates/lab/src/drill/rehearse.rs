//! A drill on a server, slowly enough for a team's alerts to fire.
//!
//! Verdicts depend only on the events, so the measurements are those of the same drill run here,
//! and the server is held to its fingerprint.

use std::time::Duration;

use eddy_core::spec::GuardMode;
use eddy_core::{Block, Spec};
use eddy_stream::EventSet;
use jiff::SignedDuration;
use serde_json::Value;

use super::{Check, Drill, Outcome};
use crate::Error;
use crate::faults::Injector;
use crate::source::Source;

/// How many events after a fault are still sent slowly, which is enough for a verdict.
const SLOW_AFTER: u64 = 200;
pub(super) const SLOW_PIECE: u64 = 50;

/// A scratch model on a server.
pub trait Stage {
    fn create(&mut self, spec: &Spec, guard: GuardMode, hold: Option<u64>) -> Result<(), Error>;
    fn send(&mut self, block: &Block, slowly: bool) -> Result<(), Error>;
    /// The object that `status` gives.
    fn state(&mut self) -> Result<Value, Error>;
}

/// Every event is learned as it comes, so that the server numbers them as the drill does.
pub(super) fn set_up(
    stage: &mut dyn Stage,
    spec: &Spec,
    guard: GuardMode,
    hold: Option<u64>,
) -> Result<(), Error> {
    let label_window = spec.label_window.map(|_| SignedDuration::from_micros(1));
    stage.create(&Spec { id: None, label_window, ..spec.clone() }, guard, hold)
}

pub(super) fn check_fingerprint(mut outcome: Outcome, state: &Value) -> Outcome {
    let (expected, found) = (outcome.expected_fingerprint.to_string(), state["fingerprint"].as_str());
    outcome.checks.extend(Check::equal("the server's fingerprint", Some(expected.as_str()), found));
    outcome.passed = outcome.checks.iter().all(|check| check.passed);
    outcome
}

impl Drill {
    /// With `manual`, the guard only alerts, and the team has that long to stop the fault and repair the model.
    pub fn rehearse(
        &self,
        (source, guard): (Source, GuardMode),
        stage: &mut dyn Stage,
        manual: Option<Duration>,
    ) -> Result<Outcome, Error> {
        if let Some(patience) = manual {
            return self.rehearse_by_hand(&source, stage, patience);
        }
        let spans = self.faults.iter().filter(|fault| !fault.kind.is_drift()).map(|fault| fault.span());
        let slow: EventSet = spans.map(|(first, last)| (first, last.saturating_add(SLOW_AFTER))).collect();
        let (outcome, injector) =
            (self.run_on(&source, guard)?, Injector::new(&source, &self.faults, self.stream.seed)?);
        let cuts = slow
            .ranges()
            .iter()
            .flat_map(|&(first, last)| (first - 1..last.min(injector.events())).step_by(SLOW_PIECE as usize));
        set_up(stage, &source.spec, guard, self.model.hold)?;
        injector.run(&cuts.collect::<Vec<_>>(), |piece| {
            let slowly = slow.contains(piece.through) && piece.clean.block.rows() as u64 <= SLOW_PIECE;
            stage.send(&piece.faulty.block, slowly)
        })?;
        Ok(check_fingerprint(outcome, &stage.state()?))
    }
}
