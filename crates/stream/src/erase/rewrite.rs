//! Writes a model's journal, versions and joins again, without the rows that are wanted.

use std::collections::{BTreeMap, BTreeSet};

use eddy_core::{Block, Fingerprint, Model, codec};
use eddy_store::ModelDir;
use eddy_store::journal::{Frames, Journal};
use eddy_store::snapshots::{Shelf, Snapshots};

use super::Wanted;
use crate::joins::{JoinCounts, Joins};
use crate::record::{Record, encode_block};
use crate::waitlist::{Label, Wait};
use crate::{Error, EventSet, StoredModel, fold};

/// Writes the events that a bandit's join would become, given its body and its note.
pub type LinesOf = fn(&[u8], Option<&[u8]>, &mut Vec<u8>) -> Result<(), codec::CodecError>;

/// What stands in an erased row's place.
const TOMBSTONE: &str = "it has been erased";

fn without(block: &Block, rows: &[usize]) -> Block {
    let mut out = Block { layout: block.layout.clone(), ..Block::default() };
    for row in 0..block.rows() {
        match rows.binary_search(&row) {
            Ok(_) => out.reject(0, TOMBSTONE.into(), b""),
            Err(_) => out.push_row(block, row),
        }
    }
    out
}

impl StoredModel {
    /// Only frames of events are kept, since the ledger holds all that the others came to. Gives the
    /// new model, which has no snapshot yet, and the events that were erased.
    pub(super) fn rewrite_journal(
        &self,
        draft: &ModelDir,
        wanted: &Wanted,
    ) -> Result<(Self, EventSet), Error> {
        let (mut ledger, start) = (self.ledger.clone(), codec::to_vec(&Record::Start));
        let mut journal = Journal::create(draft, draft.lock()?, &start)?;
        let segments: BTreeSet<_> = ledger.segments.iter().map(|place| place.position).collect();
        let mut moved: BTreeMap<_, _> = ledger.places().map(|place| (place.position, 0)).collect();
        let (mut frames, mut events) =
            (Frames::open(&self.dir, ledger.base.place.position)?, ledger.base.place.events);
        let (mut payload, mut block, mut erased) = (Vec::new(), Block::default(), EventSet::default());
        while let Some(position) = frames.next(&mut payload)? {
            moved.entry(position).and_modify(|new| *new = journal.position());
            if segments.contains(&position) {
                journal.roll().and_then(|()| journal.append(&[&start]))?;
            }
            let damage = |error| frames.damage(error);
            let (Record::Events { arrived, mut delivery, .. }, body) =
                Record::decode(&payload).map_err(damage)?
            else {
                continue;
            };
            body.block(&mut block).map_err(damage)?;
            let (rows, mut encoded) = (wanted.rows_of(&block), Vec::new());
            for &row in &rows {
                erased.push(events + 1 + row as u64, events + 1 + row as u64);
                delivery.joined.get_mut(row).into_iter().for_each(|joined| joined.answer = None);
            }
            delivery.ids.retain(|&(_, row)| rows.binary_search(&(row as usize)).is_err());
            (!rows.is_empty()).then(|| encode_block(&without(&block, &rows), &mut encoded));
            let record = codec::to_vec(&Record::Events { arrived, bookmark: None, delivery });
            journal.append(&[&record, if rows.is_empty() { body.bytes() } else { &encoded }])?;
            events += block.rows() as u64;
        }
        let points = ledger.versions.iter_mut().map(|version| &mut version.point).chain([&mut ledger.base]);
        for place in points.map(|point| &mut point.place).chain(&mut ledger.segments) {
            // Before the base, where only pinned versions lie.
            place.position = moved.get(&place.position).copied().unwrap_or(0);
        }
        let new = Self {
            journal: Some(journal),
            clock: self.clock.clone(),
            ..Self::of(draft, ledger, Snapshots::new(draft, true))
        };
        Ok((new, erased))
    }

    /// Copies the versions from before the first erased event, and folds the others again. Returns how many those were.
    pub(super) fn rewrite_versions(
        &mut self,
        new: &mut Self,
        first_erased: Option<u64>,
    ) -> Result<u64, Error> {
        let (base, mut rebuilt) = (new.ledger.base, 0);
        if base.place.events > 0 {
            new.snapshots.save(
                Shelf::Kept,
                base.fingerprint,
                fold::load_kept(&mut self.snapshots, &base)?.to_bytes(),
            )?;
        }
        for at in 0..new.ledger.versions.len() {
            let mut version = new.ledger.versions[at].clone();
            let shelves = [version.pinned.then_some(Shelf::Kept), version.on_sled.then_some(Shelf::Sled)];
            let (shelves, point) = (shelves.into_iter().flatten(), &mut version.point);
            let bytes = if first_erased.is_none_or(|first| point.place.events < first) {
                let mut copies = shelves
                    .clone()
                    .filter_map(|shelf| self.snapshots.load(shelf, point.fingerprint).transpose());
                copies.next().transpose()?
            } else {
                // A pinned one may be from before a quarantine that has since become permanent.
                if !new.ledger.is_on_fold(&base, point.actions) {
                    point.actions = new.ledger.actions;
                }
                let model: Model = new.fold(point.place.events, point.actions)?;
                let bytes = model.to_bytes();
                (point.fingerprint, version.learned) = (Fingerprint::of(&bytes), model.learned());
                (version.revision, rebuilt) = (new.ledger.spec.revision()?, rebuilt + 1);
                Some(bytes)
            };
            if let Some(bytes) = bytes {
                // The next is folded from this one.
                new.snapshots.retain(Shelf::Latest, &BTreeSet::new())?;
                shelves
                    .chain([Shelf::Latest])
                    .try_for_each(|shelf| new.snapshots.save(shelf, version.point.fingerprint, &bytes[..]))?;
            }
            new.ledger.versions[at] = crate::ledger::Version { repaired: None, ..version };
        }
        Ok(rebuilt)
    }

    /// Returns how many were erased.
    pub(super) fn rewrite_joins(
        &mut self,
        draft: &ModelDir,
        wanted: &Wanted,
        lines_of: LinesOf,
    ) -> Result<u64, Error> {
        if !self.dir.joins().exists() {
            return Ok(0);
        }
        let (is_bandit, mut lines) = (self.ledger.spec.bandit.is_some(), Vec::new());
        let (mut joins, (counts, clock)) =
            (Joins::read(&self.dir, if is_bandit { u64::MAX } else { 0 })?, JoinCounts::read(&self.dir));
        let (open, erased) = joins.copy_to(draft, |body, note| {
            lines.clear();
            if is_bandit {
                lines_of(body, note, &mut lines)?;
            } else {
                let label = note.map(codec::read::<Label>).transpose()?;
                codec::read::<Wait>(body)?.write_line(&mut lines, &self.ledger.spec, label.as_ref());
            }
            self.with_lines(&lines, |_, batch| Ok(wanted.rows_of(&batch.block).is_empty()))
        })?;
        JoinCounts { open, ..counts }.write(draft, clock)?;
        Ok(erased)
    }
}
