//! An open incident's inquiry: follows each event with a model frozen before the trouble.

use eddy_core::learner::Prediction;
use eddy_core::{Model, Task};
use serde::{Deserialize, Serialize};

use super::Watch;
use super::cohorts::Shortfall;
use super::columns::Suspect;
use super::held::{Hearing, Held, Lags};
use super::labels::{LOSS, SIGNALS, Sums, TICK, Usual, Yardstick};
use super::pairs::Pairs;
use super::payoff::Payoff;
use super::review::Findings;
use super::runs::Runs;
use super::shape::Shape;
use super::trail::{Sign, Trail};

/// About how many events the held and the live model are compared over.
const COMPARED: f64 = 64.0;

/// A run of one label that is far beyond the records.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct LongRun {
    pub label: f64,
    pub first: u64,
    pub last: u64,
    pub length: f64,
    /// The sum of the held model's losses, which is low if it expected the run.
    pub loss: f64,
    /// How many labelled events have come since.
    pub tail: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Inquiry {
    pub incident: u64,
    /// The last event that the frozen model learned.
    pub frozen_at: u64,
    /// The version that holds the frozen model, once it has served.
    pub version: Option<u64>,
    /// The watch as the alarm found it.
    pub(super) before: Watch,
    /// Empty if the inquiry is into the labels.
    pub suspects: Vec<Suspect>,
    pub trail: Trail,
    /// The start of the run that raised the alarm, or 0.
    pub alarming_run: u64,
    pub run: Option<LongRun>,
    /// If that is what the trouble is.
    pub shortfall: Option<Shortfall>,
    pub shape: Shape,
    pub findings: Findings,
    /// The labels are disbelieved, so the held model is served however badly it seems to do.
    pub holds: bool,
    /// From then on only the trouble's end, or an operator, settles it.
    pub has_called_operator: bool,
    /// How much worse the held model has lately done than the live one.
    handicap: f64,
    /// For the frozen model and the live one.
    pairs: [Pairs; 2],
    pub runs: Runs,
    run_loss: f64,
    /// For the judge, which is given the labels, and the server, which while they are doubted is given its own answers.
    pub lags: [Lags; 2],
    signs: u64,
    /// For about how many signs the labels have looked bad, or have not.
    pub stood: f64,
    /// The share of the frozen model's skill at ranking that is lost.
    pub severity: f64,
    pub payoff: Payoff,
}

impl Inquiry {
    pub(super) fn new(
        incident: u64,
        before: Watch,
        suspects: Vec<Suspect>,
        (onset, alarm): (u64, u64),
        (frozen_at, frozen): (u64, &Model),
    ) -> Self {
        let mut usual = before.labels.usual();
        if !suspects.is_empty() {
            // An odd row takes the place of the loss, and the other signals stay at nothing.
            let share = suspects.iter().map(Suspect::usual).sum::<f64>().clamp(1e-3, 0.9);
            usual = Usual { means: [share; SIGNALS], dispersions: [1.0; SIGNALS], ..usual };
        }
        Self {
            incident,
            frozen_at,
            version: None,
            alarming_run: if before.labels.runs.start == onset { onset } else { 0 },
            before,
            shape: if suspects.is_empty() { Shape::Shift } else { Shape::OddCells },
            suspects,
            trail: Trail::new(usual, onset, alarm),
            run: None,
            shortfall: None,
            findings: Findings::default(),
            holds: false,
            has_called_operator: false,
            handicap: 0.0,
            pairs: Default::default(),
            runs: Runs::default(),
            run_loss: 0.0,
            lags: [Lags::of(frozen), Lags::of(frozen)],
            signs: 0,
            stood: 0.0,
            severity: 0.0,
            payoff: Payoff::default(),
        }
    }

    pub fn hold(&self, judge: Model) -> Held {
        let mut server = judge.clone();
        self.suspects.iter().for_each(|suspect| server.ignore(&suspect.column.name));
        server.set_earlier_targets(&self.lags[1].0);
        if self.is_restless() {
            server.settle();
        }
        if self.suspects.is_empty() {
            server.keep_probing();
        }
        Held { judge, server }
    }

    pub fn is_of_bandit(&self) -> bool {
        self.yardstick().task == Task::Decide
    }

    pub fn yardstick(&self) -> Yardstick {
        self.before.labels.yardstick
    }

    pub fn is_restless(&self) -> bool {
        self.trail.usual.restless
    }

    pub fn serves_held(&self) -> bool {
        // A bandit that expects rewards better may yet choose worse, and would learn nothing by it.
        let may_compete = !(self.is_of_bandit() && self.suspects.is_empty());
        self.holds || self.handicap < 0.0 && !self.is_minor() && may_compete
    }

    pub fn has_lags(&self) -> bool {
        !self.lags[0].0.is_empty()
    }

    /// Takes in a row that was not rejected, and leaves the held answer in the hearing. Returns
    /// whether it is time to [`weigh`](Self::weigh).
    pub fn see(
        &mut self,
        hearing: &mut Hearing,
        event: u64,
        row: usize,
        label: Option<f64>,
        live: &Prediction,
    ) -> bool {
        hearing.held.server.predict(&mut hearing.server, row);
        let sign = if self.suspects.is_empty() {
            self.lags[0].predict(&mut hearing.held.judge, &mut hearing.judge, row);
            label.map(|label| self.sign_of_label(hearing, event, label, live))
        } else {
            let is_odd = Suspect::any_odd(&mut self.suspects, &hearing.places, hearing.block, row);
            let mut sums = Sums { events: 1.0, ..Sums::default() };
            sums.signals[LOSS] = f64::from(u8::from(is_odd));
            Some(Sign { event, sums, live_discordance: 0.0 })
        };
        if let Some(label) = label {
            self.follow(&hearing.server.prediction, event, label, live);
            hearing.held.server.set_earlier_targets(&self.lags[1].0);
        }
        let Some(sign) = sign else { return false };
        self.trail.push(sign);
        self.signs += 1;
        self.signs.is_multiple_of(if self.signs < 1024 { TICK } else { 2 * TICK })
    }

    /// Keeps the two models' score, and the lags.
    fn follow(&mut self, held: &Prediction, event: u64, label: f64, live: &Prediction) {
        let yardstick = self.yardstick();
        let error = |prediction: &Prediction| match yardstick.task {
            Task::Classify => libm::pow(yardstick.loss(&prediction.probabilities, label), 2.0),
            _ => (prediction.value - label).abs(),
        };
        self.handicap += (error(held) - error(live) - self.handicap) / COMPARED;
        let own = match yardstick.task {
            Task::Classify => held.class().map_or(label, |class| class as f64),
            _ => held.value,
        };
        let is_doubted = self.doubts_labels() && event >= self.trail.onset && !self.seems_over();
        self.lags[0].push(label);
        self.lags[1].push(if is_doubted { own } else { label });
    }

    fn sign_of_label(&mut self, hearing: &Hearing, event: u64, label: f64, live: &Prediction) -> Sign {
        let yardstick = self.yardstick();
        let (frozen, live) =
            (hearing.judge.prediction.steady_answer(yardstick.task), live.answer(yardstick.task));
        let (loss, (wrong, pairs)) = (yardstick.loss(frozen, label), self.pairs[0].push(label, frozen));
        let held_loss = yardstick.loss(hearing.server.prediction.answer(yardstick.task), label);
        let jump = yardstick.jump(self.runs.label, label);
        self.payoff.see(event, &hearing.judge, label);
        self.runs.push(event, label, yardstick.doubt(loss));
        if self.is_of_bandit() {
            self.runs.sort(yardstick.scale.0);
        }
        self.run_loss = held_loss + if self.runs.length > 1.0 { self.run_loss } else { 0.0 };
        self.follow_run(event, held_loss);
        let sums = Sums { events: 1.0, pairs, signals: [loss, wrong, yardstick.loss(live, label), jump] };
        Sign { event, sums, live_discordance: self.pairs[1].push(label, live).0 }
    }

    fn follow_run(&mut self, event: u64, loss: f64) {
        let (Runs { label, start, length, .. }, is_beyond) =
            (self.runs, self.runs.is_beyond(&self.before.labels.runs));
        match &mut self.run {
            Some(run) if run.label == label && run.tail == 0.0 => {
                *run = LongRun { last: event, length: run.length + 1.0, loss: run.loss + loss, ..*run };
            }
            // A stray label or two does not end a dead feed.
            Some(run)
                if is_beyond && run.label == label && run.length >= 100.0 && run.tail < length + 4.0 =>
            {
                let (length, loss) = (run.length + length, run.loss + self.run_loss);
                *run = LongRun { last: event, length, loss, tail: 0.0, ..*run };
            }
            Some(run) if !is_beyond || run.length > length => run.tail += 1.0,
            _ if is_beyond => {
                self.run = Some(LongRun {
                    label,
                    first: start,
                    last: event,
                    length,
                    loss: self.run_loss,
                    tail: 0.0,
                });
            }
            _ => {}
        }
    }

    /// The trouble's first and last events.
    pub fn span(&self) -> (u64, u64) {
        let of_run = || self.long_run().map_or_else(|| self.trail.span(), |run| (run.first, run.last));
        self.shortfall.map_or_else(of_run, |shortfall| (shortfall.first, shortfall.last))
    }

    /// The run, if that is what the trouble is.
    pub fn long_run(&self) -> Option<LongRun> {
        self.run.filter(|_| self.shape == Shape::Run)
    }

    pub fn seems_over(&self) -> bool {
        let of_run = self.long_run().map_or(self.trail.tail >= 32, |run| run.tail > 0.0);
        self.shortfall.map_or(of_run, |shortfall| shortfall.seems_over())
    }

    /// How many signs the trouble has.
    pub fn length(&self) -> f64 {
        let of_run = self.long_run().map_or(self.trail.found.events, |run| run.length);
        self.shortfall.map_or(of_run, |shortfall| shortfall.found.events)
    }
}
