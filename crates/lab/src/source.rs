//! A scenario, a file or a journal, read as often as need be.

use std::io::BufWriter;
use std::path::Path;

use eddy_core::block::Rejection;
use eddy_core::spec::Options;
use eddy_core::{Block, Spec};
use eddy_formats::{Chunk, Format, Input, InputError, Origin, Purpose, ReadOptions};
use eddy_stream::delay::Completion;
use eddy_stream::{EventSet, Filter, StoredModel};
use tempfile::NamedTempFile;

use crate::scenarios::Scenario;
use crate::{Error, table};

const ROWS_AT_ONCE: usize = 2048;

enum Rows {
    File(Origin, ReadOptions),
    Journal(Box<StoredModel>),
}

pub struct Source {
    pub spec: Spec,
    /// A table's columns, in its own order.
    pub header: Option<Vec<String>>,
    /// No more events than this are read.
    pub limit: u64,
    /// Whether a repeated id is dropped, and a missing label given the default.
    completes: bool,
    rows: Rows,
    _written: Option<NamedTempFile>,
}

#[derive(Debug, Default)]
pub struct Census {
    pub events: u64,
    pub rejected: u64,
    /// Events with a target and some weight.
    pub labelled: usize,
}

pub(crate) fn is_labelled(block: &Block, row: usize) -> bool {
    block.target(row).is_some() && block.weight(row) > 0.0
}

impl Source {
    pub fn check_rereadable(path: &Path) -> Result<(), Error> {
        if path.metadata().is_ok_and(|found| !found.is_file()) || Origin::from(path) == Origin::StandardInput
        {
            return Err(Error::Unusable(format!(
                "{} is not a file, and the stream is read more than once",
                path.display()
            )));
        }
        Ok(())
    }

    pub fn file(path: &Path, read_options: ReadOptions, options: &Options) -> Result<Self, Error> {
        Self::check_rereadable(path)?;
        let (origin, expected) =
            (Origin::from(path), options.roles().map(|(name, _)| name).collect::<Vec<_>>());
        let input = Input::open(&origin, &read_options, &expected)?;
        let (spec, header) = (input.guess(options)?, input.header().map(<[String]>::to_vec));
        Ok(Self { header, ..Self::of_file(origin, read_options, spec) })
    }

    pub fn as_written(self) -> Self {
        Self { completes: false, ..self }
    }

    /// A file whose spec is known.
    pub fn of_file(origin: Origin, read_options: ReadOptions, spec: Spec) -> Self {
        Self {
            spec,
            header: None,
            limit: u64::MAX,
            completes: true,
            rows: Rows::File(origin, read_options),
            _written: None,
        }
    }

    pub fn scenario(scenario: &Scenario, seed: u64, events: usize, options: &Options) -> Result<Self, Error> {
        let options =
            options.clone().or(Options { target: Some(scenario.target().into()), ..(scenario.options)() });
        Self::table(scenario.columns, scenario.rows(seed).take(events), &options)
    }

    pub fn table(
        columns: &[&str],
        rows: impl Iterator<Item = table::Row>,
        options: &Options,
    ) -> Result<Self, Error> {
        let file = tempfile::Builder::new().suffix(".csv").tempfile()?;
        table::write(BufWriter::new(&file), Format::Csv, columns, rows)?;
        Self::temporary(file, options)
    }

    pub(crate) fn temporary(file: NamedTempFile, options: &Options) -> Result<Self, Error> {
        let source = Self::file(file.path(), ReadOptions::default(), options)?;
        Ok(Self { _written: Some(file), ..source })
    }

    /// A temporary file of events, whose spec is known.
    pub fn written(file: NamedTempFile, spec: Spec) -> Self {
        let rows = Rows::File(Origin::from(file.path()), ReadOptions::default());
        Self { spec, header: None, limit: u64::MAX, completes: true, rows, _written: Some(file) }
    }

    /// The events that a stored model has learned and still has, numbered afresh.
    pub fn journal(stored: StoredModel) -> Self {
        let spec = stored.ledger().spec.clone();
        Self {
            spec,
            header: None,
            limit: u64::MAX,
            completes: true,
            rows: Rows::Journal(Box::new(stored)),
            _written: None,
        }
    }

    pub fn census(&self, mut rejected: impl FnMut(u64, &Rejection)) -> Result<Census, Error> {
        let mut census = Census::default();
        self.each_row(|event, block, row| {
            census.events = event;
            census.labelled += usize::from(is_labelled(block, row));
            census.rejected +=
                block.rejection(row).map(|rejection| rejected(event, rejection)).map_or(0, |()| 1);
            Ok(())
        })?;
        Ok(census)
    }

    /// Visits each event's number, block and row.
    pub fn each_row(
        &self,
        mut visit: impl FnMut(u64, &Block, usize) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut event = 0;
        let mut take = |block: &Block, row| {
            event += 1;
            if event <= self.limit { visit(event, block, row) } else { Ok(()) }
        };
        match &self.rows {
            Rows::File(origin, options) => {
                let input = Input::open(origin, options, &self.spec.column_names())?;
                let mut parser = input.parser(&self.spec, Purpose::Learn)?;
                let (mut chunks, mut completion) = (
                    input.into_chunks(&parser).without_hash(),
                    Completion::of(&self.spec).filter(|_| self.completes),
                );
                let (mut chunk, mut block, mut read) = (Chunk::default(), Block::default(), 0);
                while read < self.limit && chunks.next(&mut chunk, ROWS_AT_ONCE).map_err(InputError::from)? {
                    parser.parse(&chunk, &mut block);
                    completion.iter_mut().for_each(|completion| block = completion.apply(&self.spec, &block));
                    (0..block.rows()).try_for_each(|row| take(&block, row))?;
                    read += block.rows() as u64;
                }
                Ok(())
            }
            Rows::Journal(stored) => {
                let ledger = stored.ledger();
                let (left_out, first) = (ledger.quarantined(), ledger.base.place.events + 1);
                let last = self.limit.saturating_add(first + left_out.count()).min(ledger.tally.events);
                stored.each_event(
                    &Filter { events: Some(EventSet::range(first, last)), ..Filter::default() },
                    |found, row| {
                        if left_out.contains(found.first_event + row as u64) {
                            Ok(())
                        } else {
                            take(found.block, row)
                        }
                    },
                )
            }
        }
    }
}
