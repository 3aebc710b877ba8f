//! A drill in which the guard only alerts, and the fault keeps flowing until the team has stopped it and
//! taken out what it had taught.

use std::time::{Duration, Instant};

use eddy_core::spec::GuardMode;
use eddy_core::{Batch, Model};
use eddy_stream::EventSet;
use serde_json::Value;

use super::rehearse::{SLOW_PIECE, Stage, check_fingerprint, set_up};
use super::{Check, Drill, Outcome};
use crate::Error;
use crate::faults::{Fault, Injector};
use crate::source::Source;

/// No more than this many faulty events are kept, and sent round and round.
const MOST_REPEATED: u64 = 50_000;

/// The events that are quarantined, and those that a pause holds back.
fn left_out(state: &Value) -> [EventSet; 2] {
    let quarantines = state["quarantines"].as_array().into_iter().flatten();
    let ranges = quarantines
        .flat_map(|one| serde_json::from_value::<Vec<_>>(one["events"].clone()).unwrap_or_default());
    let [events, backlog] = ["events", "backlog"].map(|key| state[key].as_u64().unwrap_or_default());
    [ranges.collect(), EventSet::range(events - backlog + 1, events)]
}

/// Whether no more of `bad` is being learned, and the share of what had been that is out again.
fn progress(state: &Value, bad: &EventSet) -> (bool, f64) {
    let [quarantined, paused] = left_out(state);
    let is_blocked =
        state["quarantines"].as_array().into_iter().flatten().any(|one| !one["blocking"].is_null());
    let is_stopped =
        state["paused"] == true || is_blocked && bad.last().is_some_and(|last| quarantined.contains(last));
    let taught = bad.without(&paused);
    (
        is_stopped,
        if taught.count() == 0 {
            1.0
        } else {
            taught.count_within(&quarantined) as f64 / taught.count() as f64
        },
    )
}

/// A stream whose faults never end.
struct Unending<'a> {
    injector: Injector<'a>,
    /// The last event before any fault, and the places at which the rest is cut.
    calm: u64,
    cuts: Vec<u64>,
    bad: EventSet,
}

impl<'a> Unending<'a> {
    fn new(drill: &Drill, source: &'a Source) -> Result<Self, Error> {
        let starts = drill.faults.iter().filter(|fault| !fault.kind.is_drift()).map(|fault| fault.span().0);
        let calm = starts.min().ok_or(Error::Unusable("a manual drill needs a fault".into()))? - 1;
        let unending = |fault: &Fault| match fault.kind.is_drift() {
            true => fault.clone(),
            false => Fault { events: EventSet::range(fault.span().0, u64::MAX), ..fault.clone() },
        };
        let injector =
            Injector::new(source, &drill.faults.iter().map(unending).collect::<Vec<_>>(), drill.stream.seed)?;
        let spoiled = drill
            .faults
            .iter()
            .zip(injector.run(&[], |_| Ok(()))?)
            .filter(|(fault, _)| !fault.kind.is_drift());
        let bad = spoiled.flat_map(|(_, events)| events.ranges().to_vec()).collect();
        let cuts =
            (calm..=injector.events().min(calm + MOST_REPEATED)).step_by(SLOW_PIECE as usize).collect();
        Ok(Self { injector, calm, cuts, bad })
    }

    /// Hands on the calm start, and then faulty pieces, each with its bad rows, for as long as `take` asks for more.
    fn run(
        &self,
        mut take: impl FnMut(&Batch, Option<&[usize]>) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let (mut faulty, mut sent) = (Vec::new(), 0);
        self.injector.run(&self.cuts, |piece| {
            let (first, rows) = (sent + 1, piece.faulty.block.rows());
            sent += rows as u64;
            if piece.through <= self.calm {
                take(&piece.faulty, None)?;
            } else if piece.through <= self.calm + MOST_REPEATED {
                let bad: Vec<_> = (0..rows).filter(|&row| self.bad.contains(first + row as u64)).collect();
                faulty.push((piece.faulty.clone(), bad));
            }
            Ok(())
        })?;
        for (batch, bad) in faulty.iter().cycle() {
            if !take(batch, Some(bad))? {
                break;
            }
        }
        Ok(())
    }
}

impl Drill {
    /// The team has `patience`, from the alarm.
    pub fn rehearse_by_hand(
        &self,
        source: &Source,
        stage: &mut dyn Stage,
        patience: Duration,
    ) -> Result<Outcome, Error> {
        let (stream, mut outcome) = (Unending::new(self, source)?, self.run_on(source, GuardMode::Alert)?);
        let (wanted, mut bad) = (self.expect.min_bad_quarantined.unwrap_or(0.95), EventSet::default());
        let (mut sent, mut began, mut alarmed, mut state) = (0, None, None, Value::Null);
        set_up(stage, &source.spec, GuardMode::Alert, self.model.hold)?;
        stream.run(|batch, bad_rows| {
            stage.send(&batch.block, bad_rows.is_some())?;
            bad_rows
                .into_iter()
                .flatten()
                .for_each(|&row| bad.push(sent + 1 + row as u64, sent + 1 + row as u64));
            sent += batch.block.rows() as u64;
            if bad_rows.is_none() {
                return Ok(true);
            }
            state = stage.state()?;
            let is_of_fault = |one: &Value| one["opened_at"].as_u64() > Some(stream.calm);
            if state["incidents"].as_array().is_some_and(|all| all.iter().any(is_of_fault)) {
                alarmed.get_or_insert_with(Instant::now);
            }
            let (is_stopped, caught) = progress(&state, &bad);
            Ok(!(is_stopped && caught >= wanted)
                && alarmed.unwrap_or(*began.get_or_insert_with(Instant::now)).elapsed() < patience)
        })?;

        let (is_stopped, caught) = progress(&state, &bad);
        let taken = alarmed
            .or(began)
            .filter(|_| is_stopped && caught >= wanted)
            .map_or(Duration::MAX, |start| start.elapsed());
        outcome.team_seconds = (taken < Duration::MAX).then(|| (10.0 * taken.as_secs_f64()).ceil() / 10.0);
        let checks = [
            Check::equal("alarm raised", Some(true), Some(alarmed.is_some())),
            Check::equal("fault stopped by a block or a pause", Some(true), Some(is_stopped)),
            Check::at_least("bad quarantined by the team", Some(wanted), Some(caught)),
            Check::at_most(
                "seconds from the alarm to the team's repair",
                Some(patience.as_secs_f64()),
                outcome.team_seconds,
            ),
        ];
        outcome.checks = checks.into_iter().flatten().collect();

        let (left_out, mut model, mut events) = (left_out(&state), Model::new(&source.spec)?, 1..);
        stream.run(|batch, _| {
            let mut cursor = model.cursor(batch);
            let kept = (0..batch.block.rows())
                .zip(&mut events)
                .filter(|&(_, event)| left_out.iter().all(|set| !set.contains(event)));
            kept.for_each(|(row, _)| _ = model.learn(&mut cursor, row));
            Ok(events.start <= sent)
        })?;
        outcome.expected_fingerprint = model.fingerprint();
        Ok(check_fingerprint(outcome, &state))
    }
}
