//! A bandit in a store, for a Rust program. `eddy serve` can take the same store over.

use std::sync::Arc;

use eddy_core::spec::Options;
use eddy_core::{Batch, Task};
use eddy_formats::{Parser, Purpose};
use eddy_store::ModelDir;
use eddy_stream::report::Report;
use eddy_stream::{Access, Clock, StoredModel};
use jiff::Timestamp;
use serde::Serialize;

use crate::decision::terms_of;
use crate::{Ask, Decision, Error, Preference, Receipt, Reward, Server, Windows};

const MOST_OPEN: u64 = 4 << 20;

/// Each call first learns the windows that have closed, and returns once what it did is on disk.
/// After an error that is not [`Error::Unusable`] or [`Error::Full`], open it again.
pub struct Bandit {
    stored: StoredModel,
    windows: Windows,
    asking: Parser,

    batch: Batch,
    clock: Clock,
}

impl Bandit {
    /// `options` have the keys of a spec. The task need not be given.
    pub fn create(dir: &ModelDir, options: &Options) -> Result<Self, Error> {
        let options = Options { task: options.task.or(Some(Task::Decide)), ..options.clone() };
        let spec = eddy_formats::spec_without_rows(&options).map_err(eddy_stream::Error::from)?;
        terms_of(&spec)?;
        let mut stored = StoredModel::create(dir, &spec)?;
        stored.set_guard(options.guard, options.hold)?;
        Self::of(stored, dir)
    }

    pub fn open(dir: &ModelDir) -> Result<Self, Error> {
        Self::of(StoredModel::open(dir, Access::Write)?, dir)
    }

    fn of(stored: StoredModel, dir: &ModelDir) -> Result<Self, Error> {
        let spec = Arc::new(stored.ledger().spec.clone());
        terms_of(&spec)?;
        let windows = Windows::read(dir, stored.ledger().windows_closed, MOST_OPEN, Timestamp::now())?;
        let asking = Parser::of_json_lines(spec, Purpose::Predict);
        Ok(Self { stored, windows, asking, batch: Batch::default(), clock: Arc::new(Timestamp::now) })
    }

    /// So that a test need not wait for a window.
    pub fn set_clock(&mut self, clock: Clock) {
        self.windows.skip_downtime(clock());
        self.stored.set_clock(clock.clone());
        self.clock = clock;
    }

    /// For its history, and to quarantine, roll back or change the rollout.
    pub fn model(&mut self) -> &mut StoredModel {
        &mut self.stored
    }

    pub fn report(&mut self) -> Result<Report, Error> {
        self.learn_closed()?;
        Ok(self.stored.report()?.with_join(self.windows.counts()))
    }

    /// A program that may be idle for long can call this, so that decisions do not wait for the learning.
    pub fn learn_closed(&mut self) -> Result<(), Error> {
        let terms = terms_of(&self.stored.ledger().spec)?;
        self.windows.advance((self.clock)());
        while let Some(closing) = self.windows.take_due(self.stored.ledger().windows_closed, &terms)? {
            closing.learn(&mut self.stored, &mut ())?;
            self.stored.sync()?;
            self.windows.let_go(closing.end, closing.unrewarded())?;
        }
        Ok(())
    }

    fn server(&mut self) -> Result<Server<'_>, Error> {
        self.learn_closed()?;
        let ledger = self.stored.ledger();
        let (version, rollout) = (ledger.serving_version(), ledger.rollout());
        self.asking.follow(&ledger.spec);
        Ok(Server {
            model: self.stored.serving_model()?,
            version,
            rollout,
            parser: &mut self.asking,
            batch: &mut self.batch,
        })
    }

    pub fn decide<J: Serialize>(&mut self, ask: &Ask<J>) -> Result<Decision, Error> {
        let now = (self.clock)();
        let decision = self.server()?.decide(ask, now)?;
        let decision = self.windows.open(decision)?;
        self.windows.sync().map(|()| decision)
    }

    pub fn reward<J: Serialize>(&mut self, reward: &Reward<J>) -> Result<Receipt, Error> {
        let credit = self.server()?.credit(reward)?;
        let receipt = self.windows.reward(credit, &terms_of(&self.stored.ledger().spec)?)?;
        self.windows.sync().map(|()| receipt)
    }

    /// It waits for no window.
    pub fn prefer<J: Serialize>(&mut self, preference: &Preference<J>) -> Result<(), Error> {
        let line = self.server()?.line_of(preference)?;
        self.stored.admit_lines(&line, &[None], &mut ())?;
        Ok(self.stored.sync()?)
    }
}

impl Drop for Bandit {
    fn drop(&mut self) {
        // All that was acknowledged is on disk. This only saves the next opening some work.
        let _ = self.windows.sync().and_then(|()| self.windows.save_counts());
        let _ = self.stored.commit();
    }
}
