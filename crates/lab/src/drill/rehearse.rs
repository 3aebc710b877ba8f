//! A drill on a server, slowly enough for a team's alerts to fire.
//!
//! Verdicts depend only on the events, so the measurements are those of the same drill run here,
//! and the server is held to its fingerprint.

use std::time::{Duration, Instant};

use eddy_core::spec::GuardMode;
use eddy_core::{Block, Spec};
use eddy_stream::EventSet;
use serde_json::Value;

use super::{Check, Drill, Outcome, run};
use crate::Error;
use crate::faults::Injector;
use crate::source::Source;

/// How many events after a fault are still sent slowly, which is enough for a verdict.
const SLOW_AFTER: u64 = 200;
const SLOW_PIECE: u64 = 50;

/// A scratch model on a server.
pub trait Stage {
    fn create(&mut self, spec: &Spec, guard: GuardMode, hold: Option<u64>) -> Result<(), Error>;
    fn send(&mut self, block: &Block, slowly: bool) -> Result<(), Error>;
    /// The object that `status` gives.
    fn state(&mut self) -> Result<Value, Error>;
}

fn left_out(state: &Value) -> EventSet {
    let ranges = state["quarantines"].as_array().into_iter().flatten();
    ranges
        .flat_map(|quarantine| {
            serde_json::from_value::<Vec<_>>(quarantine["events"].clone()).unwrap_or_default()
        })
        .collect()
}

impl Drill {
    /// With `manual`, the guard only alerts, and the team has that long to repair the model.
    pub fn rehearse(
        &self,
        (source, guard): (Source, GuardMode),
        stage: &mut dyn Stage,
        manual: Option<Duration>,
    ) -> Result<Outcome, Error> {
        let spans = self.faults.iter().filter(|fault| !fault.kind.is_drift()).map(|fault| fault.span());
        let slow: EventSet = spans.map(|(first, last)| (first, last.saturating_add(SLOW_AFTER))).collect();
        if manual.is_some() && slow.first().is_none() {
            return Err(Error::Unusable("a manual drill needs a fault".into()));
        }
        let guard = if manual.is_some() { GuardMode::Alert } else { guard };
        let (mut outcome, injector) =
            (self.run_on(&source, guard)?, Injector::new(&source, &self.faults, self.stream.seed)?);
        let cuts = slow
            .ranges()
            .iter()
            .flat_map(|&(first, last)| (first - 1..last.min(injector.events())).step_by(SLOW_PIECE as usize));
        let mut alarmed = None;
        stage.create(&source.spec, guard, self.model.hold)?;
        let spoiled = injector.run(&cuts.collect::<Vec<_>>(), |piece| {
            let slowly = slow.contains(piece.through) && piece.clean.block.rows() as u64 <= SLOW_PIECE;
            stage.send(&piece.faulty.block, slowly)?;
            if slowly
                && alarmed.is_none()
                && stage.state()?["incidents"]
                    .as_array()
                    .is_some_and(|all| all.iter().any(|one| one["outcome"] == "open"))
            {
                alarmed = Some(Instant::now());
            }
            Ok(())
        })?;

        let mut state = stage.state()?;
        if let Some(patience) = manual {
            let faults = self.faults.iter().zip(&spoiled).filter(|(fault, _)| !fault.kind.is_drift());
            let bad: EventSet = faults.flat_map(|(_, events)| events.ranges().to_vec()).collect();
            let (start, wanted) =
                (alarmed.unwrap_or_else(Instant::now), self.expect.min_bad_quarantined.unwrap_or(0.95));
            let caught = |state: &Value| bad.count_within(&left_out(state)) as f64 / bad.count() as f64;
            while caught(&state) < wanted && start.elapsed() < patience {
                std::thread::sleep(Duration::from_millis(250));
                state = stage.state()?;
            }
            let seconds =
                (caught(&state) >= wanted).then(|| (10.0 * start.elapsed().as_secs_f64()).round() / 10.0);
            let checks = [
                Check::equal("alarm raised", Some(true), Some(alarmed.is_some())),
                Check::at_least("bad quarantined by the team", Some(wanted), Some(caught(&state))),
                Check::at_most(
                    "seconds from the alarm to the team's repair",
                    Some(patience.as_secs_f64()),
                    seconds,
                ),
            ];
            (outcome.checks, outcome.team_seconds) = (checks.into_iter().flatten().collect(), seconds);
            outcome.expected_fingerprint =
                run::never_having_seen(&left_out(&state), &injector, &source.spec)?;
        }
        let (expected, found) = (outcome.expected_fingerprint.to_string(), state["fingerprint"].as_str());
        outcome.checks.extend(Check::equal("the server's fingerprint", Some(expected.as_str()), found));
        outcome.passed = outcome.checks.iter().all(|check| check.passed);
        Ok(outcome)
    }
}
