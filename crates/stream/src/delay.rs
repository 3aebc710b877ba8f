//! A recorded stream as production would have met it: each event predicted when it happened, and
//! learned only when its label came or its window closed.

use std::collections::BTreeMap;
use std::sync::Arc;

use eddy_core::block::Place;
use eddy_core::{Batch, Block, Cursor, Layout, Model, Spec};
use eddy_formats::value::Notation;
use eddy_formats::{time, write};
use jiff::Timestamp;

use crate::Error;
use crate::admission::times_in;
use crate::ids::{Ids, ids_in};

/// When each row's label came, in microseconds. The error is a cell that is no time.
fn label_times<'a>(spec: &Spec, block: &'a Block) -> impl Fn(usize) -> Result<Option<i64>, String> + use<'a> {
    let (place, order) =
        (spec.label_time.as_deref().and_then(|name| block.layout.place(name)), spec.date_order);
    move |row| {
        let Some((place @ Place::Word(_), value)) =
            place.and_then(|place| Some((place, write::value(block, row, place)?)))
        else {
            return Ok(None);
        };
        let (name, text) = (&block.layout.column(place).name, value.to_string());
        let found =
            time::date(&text, order).or_else(|| time::since_epoch(Notation::default().number(&text)?));
        found
            .map(|at| Some(at as i64))
            .ok_or_else(|| format!("`{name}` is `{}`, which is not a time", write::shortened(&text, 60)))
    }
}

/// Makes a history what a stored model would journal of it: no id twice, and the default where no label came.
pub struct Completion {
    ids: Ids,
    events: u64,
}

impl Completion {
    pub fn of(spec: &Spec) -> Option<Self> {
        let has_work = spec.id.is_some() || spec.default_target.is_some() || spec.label_time.is_some();
        has_work.then(|| Self { ids: Ids::default(), events: 0 })
    }

    pub fn apply(&mut self, spec: &Spec, block: &Block) -> Block {
        let (ids, label_time) = (ids_in(spec, block).unwrap_or_default(), label_times(spec, block));
        let mut out = Block { layout: block.layout.clone(), ..Block::default() };
        for row in 0..block.rows() {
            let id = ids.get(row).copied().flatten();
            if id.is_some_and(|id| self.ids.get(&id).is_some()) {
                continue;
            }
            self.events += 1;
            if let Err(reason) = label_time(row) {
                out.reject(0, reason, b"");
                continue;
            }
            id.into_iter().for_each(|id| self.ids.insert_event(id, self.events));
            out.push_completed(block, row, spec.default_target.as_deref());
        }
        out
    }
}

#[derive(Clone)]
struct Pending {
    block: Arc<Block>,
    row: usize,
    /// Its label came after its window had closed.
    is_missed: bool,
}

/// The events that have been predicted and not yet learned.
#[derive(Clone)]
pub struct Delay {
    spec: Arc<Spec>,
    layout: Arc<Layout>,
    /// By when each is due, and then in order.
    pending: BTreeMap<(i64, u64), Pending>,
    clock: i64,
    events: u64,
}

/// What is learned while one block is predicted.
pub struct Schedule {
    due: Batch,
    /// For each row of the block, how many of those come before it.
    before: Vec<usize>,
}

impl Delay {
    /// `None` if no event would wait.
    pub fn of(spec: &Spec) -> Result<Option<Self>, Error> {
        match (spec.time_column(), &spec.label_time) {
            (None, Some(_)) => Err(Error::BadOrder(
                "a label's time needs its event's, so name that column with `time`".into(),
            )),
            (Some(_), label_time) if label_time.is_some() || spec.label_window.is_some() => {
                let (spec, layout) = (Arc::new(spec.clone()), Arc::new(Layout::of(spec)));
                Ok(Some(Self {
                    spec,
                    layout,
                    pending: BTreeMap::new(),
                    clock: Timestamp::MIN.as_microsecond(),
                    events: 0,
                }))
            }
            _ => Ok(None),
        }
    }

    fn take_due(&mut self, due: &mut Block, by: i64) {
        while let Some(entry) = self.pending.first_entry().filter(|entry| entry.key().0 <= by) {
            let Pending { block, row, is_missed } = entry.remove();
            match &self.spec.default_target {
                None if is_missed => {}
                default => {
                    due.push_row(&block, row);
                    default
                        .iter()
                        .filter(|_| is_missed)
                        .for_each(|label| due.set_target(due.rows() - 1, label));
                }
            }
        }
    }

    pub fn schedule(&mut self, block: &Block) -> Schedule {
        let (happened, label_time) = (times_in(&self.spec, block), label_times(&self.spec, block));
        let (shared, window) =
            (Arc::new(block.clone()), self.spec.label_window.map(|window| window.as_micros() as i64));
        self.layout = block.layout.clone();
        let (mut due, mut before) = (Block { layout: self.layout.clone(), ..Block::default() }, Vec::new());
        for row in 0..block.rows() {
            self.clock = self.clock.max(happened(row).map_or(i64::MIN, Timestamp::as_microsecond));
            self.take_due(&mut due, self.clock);
            before.push(due.rows());
            let came = label_time(row).ok().flatten().map_or(self.clock, |came| came.max(self.clock));
            let when = window.map_or(came, |window| self.clock + window);
            self.events += 1;
            self.pending
                .insert((when, self.events), Pending { block: shared.clone(), row, is_missed: came > when });
        }
        Schedule { due: due.into(), before }
    }

    /// Lets all the time pass that is left.
    pub fn rest(&mut self) -> Batch {
        let mut due = Block { layout: self.layout.clone(), ..Block::default() };
        self.take_due(&mut due, i64::MAX);
        due.into()
    }
}

impl Schedule {
    /// For each row of the block, how many labelled ones are learned just before it.
    pub fn labels_before_each(&self) -> impl Iterator<Item = usize> {
        let (block, starts) = (&self.due.block, [0].iter().chain(&self.before));
        starts.zip(&self.before).map(|(&start, &end)| {
            (start..end).filter(|&row| block.target(row).is_some() && block.weight(row) > 0.0).count()
        })
    }

    /// Predicts each row of `asked`, the scheduled block, after learning what was due by then, if `learns` allows.
    pub fn play(
        &self,
        model: &mut Model,
        asked: &Batch,
        learns: impl Fn(&Model) -> bool,
        mut visit: impl FnMut(&mut Model, &mut Cursor, usize),
    ) {
        let (mut learning, mut asking, mut learned) = (model.cursor(&self.due), model.cursor(asked), 0);
        for (row, &before) in self.before.iter().enumerate() {
            let slots = model.slots();
            for due in std::mem::replace(&mut learned, before)..before {
                if learns(model) {
                    model.learn(&mut learning, due);
                }
            }
            if model.slots() != slots {
                asking = model.cursor(asked);
            }
            visit(model, &mut asking, row);
        }
    }
}
