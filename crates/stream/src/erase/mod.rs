//! Removes events for good.
//!
//! The model's folder is built anew beside the old one, and the two change places in one step. So a kill
//! leaves the model either as it was or erased, and nothing of the old files, sled's included, is carried
//! over. An erased event keeps its number, as a rejected row with no text. See `tests/tests/erasure.rs`.
//!
//! | Module | Job |
//! | --- | --- |
//! | `wanted` | Tells which rows are meant, and takes their values out of text |
//! | `rewrite` | The journal, the versions and the joins, without them |

mod rewrite;
mod wanted;

use eddy_core::Fingerprint;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use rewrite::LinesOf;
pub(crate) use wanted::Wanted;

use crate::ledger::{Cause, Entry};
use crate::orders::{Conditions, parse_conditions};
use crate::text::{count, counted};
use crate::{Error, Filter, StoredModel};

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Erase {
    #[serde(rename = "where")]
    pub conditions: Option<Conditions>,
    /// Without it, nothing is changed.
    pub yes: bool,
    /// Why and who, for the history. The values are taken out of both.
    pub reason: Option<String>,
    pub by: Option<String>,
}

/// What an erasure did. It holds no value of any event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub time: Timestamp,
    pub by: String,
    pub reason: String,
    /// Those that chose the events.
    pub columns: Vec<String>,
    /// Rejected rows that hold the values count too.
    pub erased: u64,
    /// Those that were waiting for a label or a reward, or were still remembered.
    pub erased_joins: u64,
    pub versions_rebuilt: u64,
    /// The blocks that have ended, since they named the values.
    pub blocks_lifted: Vec<u64>,
    pub fingerprint: Fingerprint,
    pub not_reached: Vec<String>,
}

impl Receipt {
    pub fn text(&self) -> Vec<String> {
        let mut lines = vec![
            format!(
                "Erased by {} at {:.0}, by their {}: {} and {} that waited. {} rebuilt.",
                self.by,
                self.time,
                self.columns.join(" and "),
                counted(self.erased, "event"),
                count(self.erased_joins),
                counted(self.versions_rebuilt, "version")
            ),
            format!("fingerprint {}", self.fingerprint),
        ];
        lines.extend(
            self.blocks_lifted.iter().map(|id| format!("Block {id} named the value, so it has ended.")),
        );
        lines.push("It does not reach:".into());
        lines.extend(self.not_reached.iter().map(|what| format!("  {what}")));
        lines
    }
}

impl Erase {
    fn wanted(&self, stored: &StoredModel) -> Result<Wanted, Error> {
        let conditions = parse_conditions(self.conditions.clone())?;
        if conditions.is_empty() || conditions.iter().any(|one| eddy_formats::value::is_missing(&one.value)) {
            return Err(Error::BadOrder(
                "`where` must give a column and its value, such as customer=c-17".into(),
            ));
        }
        Ok(Wanted::new(
            stored.sieve(&Filter { conditions: conditions.clone(), ..Filter::default() })?,
            conditions,
        ))
    }

    /// Without `yes`, the error says what it would do.
    pub fn check(&self, stored: &StoredModel) -> Result<(), Error> {
        let (wanted, mut events) = (self.wanted(stored)?, 0);
        if self.yes {
            return Ok(());
        }
        crate::fold::scan::<Error>(
            &stored.dir,
            stored.ledger.base.place,
            stored.ledger.tally.events,
            |found| {
                events += wanted.rows_of(found.block).len() as u64;
                Ok(std::ops::ControlFlow::Continue(()))
            },
        )?;
        Err(Error::Unconfirmed { model: stored.name().into(), events })
    }

    /// The model must be opened again afterwards, even if this fails. `close_joins` is called when the
    /// journal is ready, and what it gives is held until the end. `lines_of` reads a bandit's joins.
    pub fn carry_out<G>(
        &self,
        mut stored: StoredModel,
        close_joins: impl FnOnce() -> G,
        lines_of: LinesOf,
    ) -> Result<Receipt, Error> {
        let wanted = self.check(&stored).and_then(|()| self.wanted(&stored))?;
        stored.commit()?;
        let (dir, draft) = (stored.dir.clone(), stored.dir.successor());
        draft.remove()?;
        let erased = (|| {
            let (mut new, events) = stored.rewrite_journal(&draft, &wanted)?;
            let versions_rebuilt = stored.rewrite_versions(&mut new, events.first())?;
            let waitlist = stored.waitlist.clone();
            let _closed = (close_joins(), waitlist.close()?);
            let erased_joins = stored.rewrite_joins(&draft, &wanted, lines_of)?;
            let (by, reason) =
                (self.by.as_deref().unwrap_or("operator"), self.reason.as_deref().unwrap_or_default());
            let mut receipt = Receipt {
                time: stored.now(),
                by: by.into(),
                reason: reason.into(),
                columns: wanted.columns(),
                erased: events.count(),
                erased_joins,
                versions_rebuilt,
                blocks_lifted: wanted.scrub_ledger(&mut new.ledger),
                fingerprint: new.model()?.fingerprint(),
                not_reached: stored.not_reached(),
            };
            [&mut receipt.by, &mut receipt.reason].into_iter().for_each(|text| wanted.scrub(text));
            new.enter_erasure(&receipt)?;
            drop(new);
            dir.exchange_with(&draft)?;
            Ok(receipt)
        })();
        // By now it is the old folder, or else one that was never finished. The lock is held until it is gone.
        stored.snapshots.close();
        dir.remove_successor()?;
        erased
    }
}

impl StoredModel {
    fn not_reached(&self) -> Vec<String> {
        let (ledger, mut beyond) = (&self.ledger, Vec::new());
        if let trimmed @ 1.. = ledger.base.place.events {
            beyond.push(format!(
                "what the model has learned from events 1-{trimmed}, which are no longer journalled"
            ));
        }
        let is_early = |version: &&crate::ledger::Version| {
            version.pinned && version.point.place.events <= ledger.base.place.events
        };
        let early = ledger.versions.iter().filter(|version| version.point.place.events > 0).filter(is_early);
        beyond.extend(
            early.map(|version| format!("pinned version {}, which is made of those alone", version.number)),
        );
        let always = [
            "exports, backups, forks, reports, logs and the files or topics that the events came from",
            "the scores of what was served and the guard's statistics, which are sums over many events",
            "events that arrive from now on",
        ];
        beyond.into_iter().chain(always.map(String::from)).collect()
    }

    fn enter_erasure(&mut self, receipt: &Receipt) -> Result<(), Error> {
        let Receipt { time, by, reason, erased, columns, .. } = receipt.clone();
        let (after_event, version) = (self.ledger.tally.events, self.ledger.newest().number + 1);
        let action = format!("erase {} by {}", counted(erased, "event"), columns.join(" and "));
        self.ledger.history.push(Entry { action, time, by, reason, after_event, quarantine: None, version });
        self.ledger.erasures.push(receipt.clone());
        self.last_time = time;
        self.take_version(Cause::Erase, false)?;
        self.commit()
    }
}
