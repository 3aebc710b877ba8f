//! Drills and replay tests: a model, a stream, faults or kills, and what is expected.
//!
//! A drill learns into a store of its own, which is thrown away. `docs/drills.md` has the file's keys.
//!
//! | Module | Job |
//! | --- | --- |
//! | `run` | Takes the stream through a guarded model, an unguarded one and one that sees no fault |
//! | `measure` | What came of it |
//! | `expect` | Holds that to the expectations, and blesses a replay test |
//! | `rehearse`, `manual` | The same drill on a server; and with the repair left to a team |
//! | `junit`, `page`, `chart` | The reports |

mod chart;
mod expect;
mod junit;
mod manual;
mod measure;
mod page;
mod rehearse;
mod run;

use std::path::{Path, PathBuf};

use eddy_core::spec::{GuardMode, Options};
use eddy_formats::value::DecimalMark;
use eddy_formats::{Format, ReadOptions};
use eddy_store::Store;
use eddy_stream::{Access, StoredModel};
use serde::Deserialize;

pub use expect::{Check, bless};
pub use junit::junit;
pub use measure::{FaultOutcome, Outcome};
pub use page::page;
pub use rehearse::Stage;

use crate::Error;
use crate::faults::Fault;
use crate::games::{Contender, Game, Match};
use crate::scenarios::Scenario;
use crate::source::Source;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Drill {
    #[serde(default)]
    pub name: String,
    /// The events after which the model's store is abandoned and opened again.
    #[serde(default)]
    kills: Vec<u64>,
    #[serde(default)]
    pub model: Options,
    stream: Stream,
    #[serde(default)]
    faults: Vec<Fault>,
    #[serde(default)]
    expect: expect::Expect,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stream {
    scenario: Option<String>,
    /// Relative to the drill.
    file: Option<PathBuf>,
    /// The name of a stored model.
    journal: Option<String>,
    events: Option<u64>,
    #[serde(default)]
    seed: u64,
    format: Option<Format>,
    encoding: Option<String>,
    decimal: Option<DecimalMark>,
}

impl Drill {
    /// Whether it pins what the model comes to, so that [`bless`] has something to write.
    pub fn is_replay_test(&self) -> bool {
        self.faults.is_empty() || self.expect.pins_anything()
    }

    /// Whether it would pass whatever happened.
    pub fn checks_nothing(&self) -> bool {
        self.faults.is_empty() && self.kills.is_empty() && self.expect == Default::default()
    }

    /// `folder` is the drill's own. `store` is only ever read.
    pub fn run(&self, folder: &Path, store: &Store) -> Result<Outcome, Error> {
        let (source, guard) = self.open(folder, |name| {
            let stored = StoredModel::open(&store.model(name)?, Access::Read)?;
            let guard = stored.ledger().guard.mode();
            Ok((Source::journal(stored), guard))
        })?;
        self.run_on(&source, guard)
    }

    fn run_on(&self, source: &Source, guard: GuardMode) -> Result<Outcome, Error> {
        let mut outcome = run::run(self, source, guard)?;
        outcome.checks = self.expect.check(&outcome);
        outcome.passed = outcome.checks.iter().all(|check| check.passed);
        Ok(outcome)
    }

    /// The stream, and the guard's mode. `journal_of` gives those of a stored model.
    pub fn open(
        &self,
        folder: &Path,
        journal_of: impl FnOnce(&str) -> Result<(Source, GuardMode), Error>,
    ) -> Result<(Source, GuardMode), Error> {
        if self.faults.is_empty() && self.expect.needs_a_fault() {
            return Err(Error::Unusable("it expects something of a fault, and has no [[faults]]".into()));
        }
        let Stream { scenario, file, journal, events, seed, format, encoding, decimal } = self.stream.clone();
        let (mut source, guard) = match (scenario, file, journal) {
            // A log of even draws judges any policy alike.
            (Some(name), None, None) if let Some(game) = Game::named(&name) => {
                let log =
                    Match::new(&game, events.unwrap_or(10_000)).log(seed, &Contender::uniform(), &self.model);
                (log?, GuardMode::Repair)
            }
            (Some(name), None, None) => {
                let scenario = Scenario::named(&name).map_err(Error::Unusable)?;
                (
                    Source::scenario(scenario, seed, events.unwrap_or(10_000) as usize, &self.model)?,
                    GuardMode::Repair,
                )
            }
            (None, Some(file), None) => {
                let options = ReadOptions {
                    format,
                    encoding,
                    decimal,
                    date_order: self.model.date_order,
                    ..ReadOptions::default()
                };
                (Source::file(&folder.join(file), options, &self.model)?, GuardMode::Repair)
            }
            (None, None, Some(name)) => {
                if (Options { guard: None, hold: None, ..self.model.clone() }) != Options::default() {
                    return Err(Error::Unusable(
                        "a journal brings its own spec, so [model] may set only `guard` and `hold`".into(),
                    ));
                }
                journal_of(&name)?
            }
            _ => {
                return Err(Error::Unusable("[stream] needs one of `scenario`, `file` and `journal`".into()));
            }
        };
        source.limit = events.unwrap_or(u64::MAX);
        Ok((source, self.model.guard.unwrap_or(guard)))
    }
}
