//! Learns what has been posted: many single events as one frame, or one request's rows.

use std::collections::HashSet;
use std::sync::Arc;

use axum::http::StatusCode;
use eddy_bandit::Closing;
use eddy_core::Spec;
use eddy_core::spec::MAX_CLASSES;
use eddy_formats::{Chunk, Input, Parser, Purpose};
use eddy_stream::Observer;
use eddy_stream::delivery::{Delivery, Id, Joined};
use serde::Serialize;
use utoipa::ToSchema;

use super::learner::Open;
use crate::problem::Problem;

const REJECTIONS_LISTED: usize = 1000;
const FRAME_EVENTS: usize = 4096;

pub struct Event {
    /// A line of JSON, with its line end.
    pub line: Vec<u8>,
    pub id: Option<Id>,
    pub joined: Option<Joined>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Rejection {
    pub event: u64,
    pub line: Option<u64>,
    pub reason: String,
}

/// What became of one request's events.
#[derive(Debug, Clone, Default, Serialize, ToSchema)]
pub struct Counts {
    /// How many were journalled, and the number of the last.
    pub events: u64,
    pub last_event: Option<u64>,
    /// Leaves out rows with no label too, unless the learner needs none.
    pub learned: u64,
    pub rejected: u64,
    /// Events, or lines of many rows, that were passed over since they had come before under this id.
    pub duplicates: u64,
    /// The first 1,000.
    pub rejections: Vec<Rejection>,
}

impl Observer for Counts {
    fn rejected(&mut self, event: u64, line: Option<u64>, reason: &str) {
        self.rejected += 1;
        if self.rejections.len() < REJECTIONS_LISTED {
            self.rejections.push(Rejection { event, line, reason: reason.into() });
        }
    }
}

/// Unlike [`Counts`], it keeps every rejection.
#[derive(Default)]
struct Reasons(Vec<(u64, String)>);

impl Observer for Reasons {
    fn rejected(&mut self, event: u64, _: Option<u64>, reason: &str) {
        self.0.push((event, reason.into()));
    }
}

impl Open {
    pub fn adopt(&mut self, spec: Arc<Spec>) {
        if !Arc::ptr_eq(self.parser.spec(), &spec) {
            self.parser = Parser::of_json_lines(spec, Purpose::Learn);
        }
    }

    /// The events must have no id in common, and either all be late labels or none.
    pub fn learn_events(&mut self, events: Vec<Event>) -> Result<Vec<Counts>, Problem> {
        self.parser.follow(&self.stored.ledger().spec);
        let lines = events.iter().map(|event| &event.line[..]).collect::<Vec<_>>().concat();
        self.parser.parse(&Chunk::of(&lines, 1), &mut self.batch.block);
        self.batch.tokenise();
        let block = &self.batch.block;
        assert_eq!(block.rows(), events.len(), "each event is one line");
        // A rejected event may be put right and sent again under its id.
        let model = self.stored.model()?;
        let (classes, teaching): (_, Vec<_>) =
            (model.classes(), (0..block.rows()).map(|row| model.teaches(block, row)).collect());
        let is_one_too_many = |row| {
            classes.len() == MAX_CLASSES
                && block.layout.classes
                && block.target(row).is_some_and(|label| !classes.contains(&block.classes[label as usize]))
        };
        let taken = events
            .iter()
            .enumerate()
            .filter(|&(row, _)| block.rejection(row).is_none() && !is_one_too_many(row));
        let ids: Vec<_> = taken.filter_map(|(_, event)| Some((event.id?, u64::MAX))).collect();
        let joined: Vec<_> = events.into_iter().filter_map(|event| event.joined).collect();
        let (before, has_joins, mut reasons) =
            (self.stored.ledger().tally.events, !joined.is_empty(), Reasons::default());
        self.stored.deliver(
            &self.batch,
            Delivery { ids: ids.clone(), joined, windows_closed: 0 },
            &mut reasons,
        )?;
        ids.into_iter().for_each(|(id, lines)| self.ids.insert(id, lines, before));

        let is_left_out = |event| {
            has_joins && self.stored.ledger().in_force().any(|quarantine| quarantine.events.contains(event))
        };
        let mut reasons = reasons.0.into_iter().peekable();
        let counts = (0..block.rows()).zip(before + 1..).map(|(row, event)| {
            let mut counts = Counts { events: 1, last_event: Some(event), ..Counts::default() };
            match reasons.next_if(|(rejected, _)| *rejected == event) {
                Some((_, reason)) => counts.rejected(event, None, &reason),
                None => counts.learned = u64::from(teaching[row] && !is_left_out(event)),
            }
            self.count(&counts);
            counts
        });
        Ok(counts.collect())
    }

    pub fn learn_closed(&mut self, closing: &Closing) -> Result<(), Problem> {
        let (before, mut counts) = (self.stored.model()?.learned(), Counts::default());
        closing.learn(&mut self.stored, (&mut self.parser, &mut self.batch), &mut counts)?;
        if let Some(first) = counts.rejections.first() {
            let reason = eddy_formats::write::printable(&first.reason);
            tracing::warn!(
                model = self.stored.name(),
                "{} closed decisions are rejected, the first because {reason}",
                counts.rejected
            );
        }
        // A repair on the way may have taken others out, or put them back.
        let events = self.batch.block.rows() as u64;
        let learned = self.stored.model()?.learned().saturating_sub(before).min(events - counts.rejected);
        self.count(&Counts { events, learned, ..counts });
        Ok(())
    }

    /// One request's events, each with its line. Any id may have come before.
    pub fn learn_examples(&mut self, examples: Vec<(u64, Event)>) -> Result<Counts, Problem> {
        let (mut total, mut examples) = (Counts::default(), examples.into_iter().peekable());
        while examples.peek().is_some() {
            let (mut ids, mut frame) = (HashSet::new(), Vec::new());
            // A repeated id waits for the next frame, since its first try may yet be rejected.
            while let Some((line, event)) = examples
                .next_if(|(_, event)| frame.len() < FRAME_EVENTS && event.id.is_none_or(|id| ids.insert(id)))
            {
                match event.id.and_then(|id| self.ids.lines(&id)) {
                    Some(_) => total.duplicates += 1,
                    None => frame.push((line, event)),
                }
            }
            let (lines, events): (Vec<_>, Vec<_>) = frame.into_iter().unzip();
            for (line, counts) in lines.into_iter().zip(self.learn_events(events)?) {
                (total.events, total.learned, total.last_event) =
                    (total.events + 1, total.learned + counts.learned, counts.last_event);
                counts
                    .rejections
                    .iter()
                    .for_each(|rejection| total.rejected(rejection.event, Some(line), &rejection.reason));
            }
        }
        self.count(&Counts { duplicates: total.duplicates, ..Counts::default() });
        Ok(total)
    }

    /// `ids` are the request's, and that of it together with the body.
    pub fn learn_rows(&mut self, input: Input, ids: Option<[Id; 2]>) -> Result<Counts, Problem> {
        let taken = match ids.map(|ids| ids.map(|id| self.ids.lines(&id))) {
            Some([Some(_), None]) => {
                return Err(Problem::new(StatusCode::CONFLICT, "this id has been used for another body"));
            }
            Some([_, Some(lines)]) => lines,
            _ => 0,
        };
        let (mut counts, ids) = (Counts::default(), ids.as_slice().as_flattened());
        let tally =
            |open: &Self| (open.stored.ledger().tally.events, open.stored.ledger().tally.scorer.scored());
        let (events_before, scored_before) = tally(self);
        let (duplicates, lines) = self.stored.deliver_rows(input, (ids, taken), self.threads, &mut counts)?;
        let (events, scored) = tally(self);
        ids.iter().filter(|_| lines > 0).for_each(|&id| self.ids.insert(id, lines, events));
        let last_event = Some(events).filter(|&last| last > events_before);
        let counts = Counts {
            events: events - events_before,
            last_event,
            learned: scored - scored_before,
            duplicates,
            ..counts
        };
        self.count(&counts);
        Ok(counts)
    }

    pub fn count(&self, counts: &Counts) {
        let &Counts { events, learned, rejected, duplicates, .. } = counts;
        for (counter, count) in
            self.counters.iter().zip([learned, events - learned - rejected, rejected, duplicates])
        {
            counter.inc_by(count as f64);
        }
    }
}
