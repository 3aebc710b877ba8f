//! Watches a run: progress, rejected rows, and predictions as they are served.

use std::io;
use std::time::{Duration, Instant};

use eddy_core::metrics::Scorer;
use eddy_core::{Cursor, Model};
use eddy_stream::guard::{Incident, Outcome};
use eddy_stream::{Observer, Served};
use indicatif::{ProgressBar, ProgressStyle};

use crate::console::tell;
use crate::failure::Refusal;
use crate::predictions::Predictions;
use eddy_stream::text::count;

/// After this many, rejected rows are reported at most once in each [`QUIET`].
const REJECTIONS_SHOWN: u64 = 10;
const QUIET: Duration = Duration::from_secs(10);
const REDRAW: Duration = Duration::from_millis(200);

pub struct Watch {
    source: String,
    predictions: Option<Predictions>,
    bar: ProgressBar,
    drawn: Instant,
    told: Instant,
    rejected: u64,
    first_reason: Option<String>,
    /// Incidents opened in this block. Most of a real stream's are dismissed before it ends, and need no line.
    fresh: Vec<Incident>,
    dismissed: u64,
}

impl Watch {
    pub fn new(source: String, predictions: Option<Predictions>) -> Self {
        let bar = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("{spinner} {msg}").expect("it is valid"));
        Self {
            source,
            predictions,
            bar,
            drawn: Instant::now(),
            told: Instant::now(),
            rejected: 0,
            first_reason: None,
            fresh: Vec::new(),
            dismissed: 0,
        }
    }

    /// For a spec whose threshold may have changed.
    pub fn follow(&mut self, spec: &eddy_core::Spec) {
        self.predictions
            .iter_mut()
            .for_each(|predictions| predictions.cutoff = eddy_core::cutoff::Cutoff::of(spec));
    }

    fn tell_of(&self, incident: &Incident) {
        let event = incident.closed_at.unwrap_or(if incident.needs_operator {
            incident.span().1
        } else {
            incident.opened_at
        });
        self.bar.suspend(|| {
            tell(format_args!("event {event}: {}", eddy_stream::text::incident(&incident.into())))
        });
    }

    /// It goes on watching, while `other` is shown the predictions.
    pub fn beside<'a>(&'a mut self, other: &'a mut dyn Observer) -> impl Observer {
        Beside(self, other)
    }

    /// Ends a run that read `rows` rows. One that rejected most of them has failed, unless it was live.
    pub fn finish(mut self, rows: u64, live: bool) -> anyhow::Result<()> {
        self.bar.finish_and_clear();
        self.predictions.as_mut().map_or(Ok(()), Predictions::flush)?;
        if self.dismissed > 0 {
            tell(format_args!(
                "the guard dismissed {}; `eddy history` lists them",
                eddy_stream::text::counted(self.dismissed, "brief alarm")
            ));
        }
        if self.rejected > REJECTIONS_SHOWN {
            tell(format_args!("{} of {} rows were rejected", count(self.rejected), count(rows)));
        }
        match self.first_reason {
            Some(reason) if self.rejected * 2 > rows && !live => {
                Err(mostly_rejected(&self.source, self.rejected, rows, &reason).into())
            }
            _ => Ok(()),
        }
    }
}

pub fn mostly_rejected(source: &str, rejected: u64, rows: u64, first_reason: &str) -> Refusal {
    Refusal::new(format!(
        "{} of {} rows of {source} were rejected, the first because {first_reason}",
        count(rejected),
        count(rows)
    ))
    .hint("check --format and --task, and the types of the columns")
}

struct Beside<'a>(&'a mut Watch, &'a mut dyn Observer);

impl Observer for Beside<'_> {
    fn wants_predictions(&self) -> bool {
        true
    }

    fn served(&mut self, served: Served) -> io::Result<()> {
        self.1.served(served)
    }

    fn rejected(&mut self, event: u64, line: Option<u64>, reason: &str) {
        self.0.rejected(event, line, reason);
    }

    fn progress(&mut self, events: u64, _: Option<&Scorer>, caught_up: bool) -> io::Result<()> {
        self.0.progress(events, None, caught_up)
    }
}

impl Observer for Watch {
    fn wants_predictions(&self) -> bool {
        self.predictions.is_some()
    }

    fn predicted(&mut self, model: &Model, cursor: &Cursor, row: usize) {
        let notes = self.predictions.as_mut().and_then(|predictions| predictions.notes.as_mut());
        notes.into_iter().for_each(|notes| notes.take(model, cursor, row));
    }

    fn served(&mut self, served: Served) -> io::Result<()> {
        self.predictions.as_mut().map_or(Ok(()), |predictions| predictions.write(&served))
    }

    fn rejected(&mut self, event: u64, line: Option<u64>, reason: &str) {
        self.rejected += 1;
        self.first_reason.get_or_insert_with(|| reason.into());
        if self.rejected <= REJECTIONS_SHOWN || self.told.elapsed() >= QUIET {
            let place = line.map_or(String::new(), |line| format!(" line {line}"));
            let so_far = if self.rejected > REJECTIONS_SHOWN {
                format!(" ({} so far)", count(self.rejected))
            } else {
                String::new()
            };
            self.bar.suspend(|| {
                tell(format_args!("rejected event {event}, {}{place}: {reason}{so_far}", self.source))
            });
            self.told = Instant::now();
        }
    }

    fn incident(&mut self, incident: &Incident) {
        let untold = self.fresh.extract_if(.., |fresh| fresh.id == incident.id).last();
        match incident.outcome {
            Outcome::Open => self.fresh.push(incident.clone()),
            Outcome::Dismissed if untold.is_some() && incident.subject.can_be_repaired() => {
                self.dismissed += 1
            }
            _ => self.tell_of(incident),
        }
    }

    fn progress(&mut self, events: u64, scorer: Option<&Scorer>, caught_up: bool) -> io::Result<()> {
        std::mem::take(&mut self.fresh).iter().for_each(|incident| self.tell_of(incident));
        if let (Some(scorer), false) = (scorer, self.bar.is_hidden() || self.drawn.elapsed() < REDRAW) {
            self.bar.set_message(format!(
                "{} events{}",
                count(events),
                eddy_stream::text::headline(&scorer.recent(), ", recent ")
            ));
            self.bar.tick();
            self.drawn = Instant::now();
        }
        self.predictions.as_mut().filter(|_| caught_up).map_or(Ok(()), Predictions::flush)
    }
}
