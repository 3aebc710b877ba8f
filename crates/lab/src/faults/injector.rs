//! Puts faults into a stream, and hands on the true events beside the spoiled ones.

use std::sync::Arc;

use eddy_core::block::Place;
use eddy_core::spec::MAX_MAGNITUDE;
use eddy_core::{Batch, Block, Kind as Role, Layout, Spec};
use eddy_formats::{resolve_column, write};
use eddy_stream::{EventSet, Matcher};

use super::survey::{Cell, Sample, Survey};
use super::{Fault, Kind};
use crate::Error;
use crate::random::Random;
use crate::source::Source;

const PIECE_ROWS: usize = 2048;

/// Some events, twice.
#[derive(Default)]
pub struct Piece {
    /// With drift, and without faults.
    pub clean: Batch,
    pub faulty: Batch,
    /// For each faulty row, its clean row. A duplicate has none.
    pub origins: Vec<Option<usize>>,
    /// The number of the last clean event.
    pub through: u64,
}

/// A fault, fitted to a stream.
struct Plan {
    fault: Fault,
    columns: Vec<String>,
    matcher: Option<Matcher>,
    stuck_at: Cell,
}

pub struct Injector<'a> {
    source: &'a Source,
    survey: Survey,
    plans: Vec<Plan>,
    seed: u64,
}

/// The cells of one row that differ from the source's.
type Edits = Vec<(Place, Cell)>;

impl Plan {
    fn new(fault: &Fault, spec: &Spec, survey: &Survey) -> Result<Self, Error> {
        let refuse = |flaw: &str| Error::Unusable(format!("the fault `{}` {flaw}", fault.kind));
        if let Some(flaw) = fault.flaw() {
            return Err(refuse(flaw));
        } else if fault.span().0 > survey.events {
            return Err(refuse(&format!(
                "starts at event {}, and the stream has {}",
                fault.span().0,
                survey.events
            )));
        }
        let columns = match &fault.column {
            Some(name) => vec![resolve_column(name, spec.columns.keys())?.clone()],
            None if fault.kind.is_drift() => {
                let movable = spec.columns_of(Role::Numeric).chain(spec.columns_of(Role::Categorical));
                Some(movable.step_by(2).map(String::from).collect::<Vec<_>>())
                    .filter(|columns| !columns.is_empty())
                    .ok_or_else(|| refuse("needs a numeric or categorical column"))?
            }
            None if !spec.task.has_one_target() => {
                return Err(refuse(&format!(
                    "needs a `column`, since the task `{}` learns no one target",
                    spec.task
                )));
            }
            None => vec![spec.target.clone()],
        };
        let role = spec.columns[&columns[0]];
        let is_number = role == Role::Numeric || role == Role::Target && !spec.task.has_classes();
        if matches!(fault.kind, Kind::Unit | Kind::Zeroed | Kind::Wild) && !is_number {
            return Err(refuse(&format!("needs a numeric column, and `{}` is {role}", columns[0])));
        }
        let stuck_at = match (
            fault.value.as_ref().map(|value| write::label(&value.to_string(), spec.numeric_target)),
            spec.task,
        ) {
            (None, _) => survey.commonest_label(),
            (Some(label), task) if task.has_classes() => Cell::Word(label.into()),
            (Some(label), _) => {
                Cell::Number(label.parse().map_err(|_| refuse("needs a number as its `value`"))?)
            }
        };
        let matcher = fault.condition.as_ref().map(|condition| condition.matcher(spec)).transpose()?;
        Ok(Self { fault: fault.clone(), columns, matcher, stuck_at })
    }

    /// `labels` are those that a shuffle has still to deal out.
    fn spoil(
        &self,
        column: &str,
        cell: Cell,
        survey: &Survey,
        labels: &mut Vec<Cell>,
        random: &mut Random,
    ) -> Cell {
        let (unknown, is_target) =
            (Sample::default(), survey.layout.numbers[survey.layout.target()].name == column);
        let sample = survey.samples.get(column).unwrap_or(&unknown);
        match (self.fault.kind, cell) {
            (Kind::Missing, _) => Cell::Missing,
            (Kind::Zeroed, _) => Cell::Number(0.0),
            (_, Cell::Missing) => Cell::Missing,
            (Kind::Stuck, _) => self.stuck_at.clone(),
            (Kind::Shuffled, _) if !labels.is_empty() => {
                labels.swap_remove((random.uniform() * labels.len() as f64) as usize)
            }
            (Kind::Unit, Cell::Number(number)) => Cell::Number(number * self.fault.factor.unwrap_or(1000.0)),
            (Kind::Wild, Cell::Number(number)) => {
                let distance = libm::exp10(3.0 + 3.0 * random.uniform()) * sample.spread();
                Cell::Number(number + if random.chance(0.5) { distance } else { -distance })
            }
            (kind, label) if kind == Kind::Flipped || kind.is_drift() && is_target => survey.flipped(&label),
            (kind, cell) if kind.is_drift() => sample.mirror(&cell, random),
            (_, cell) => cell,
        }
    }
}

/// Adds a row of `from` to `out`, which has the same layout.
fn push(out: &mut Block, from: &Block, row: usize, edits: &Edits) {
    out.push_reworded(from, row, |column| {
        let edit = edits.iter().rfind(|(place, _)| *place == Place::Word(column));
        edit.map(|(_, cell)| if let Cell::Word(word) = cell { &word[..] } else { b"" })
    });
    let (row, width) = (out.rows() - 1, out.layout.numbers.len());
    for (place, cell) in edits {
        let &Place::Number(column) = place else { continue };
        match cell {
            Cell::Missing => out.numbers[row * width + column] = f64::NAN,
            Cell::Number(number) => {
                out.numbers[row * width + column] = number.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE) + 0.0
            }
            Cell::Word(label) => out.set_target(row, &String::from_utf8_lossy(label)),
        }
    }
}

impl Piece {
    fn hand_on(
        &mut self,
        layout: &Arc<Layout>,
        take: &mut impl FnMut(&Piece) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if !self.origins.is_empty() {
            self.clean.tokenise();
            self.faulty.tokenise();
            take(self)?;
        }
        self.clean.block.reset(layout.clone());
        self.faulty.block.reset(layout.clone());
        self.origins.clear();
        Ok(())
    }
}

impl<'a> Injector<'a> {
    pub fn new(source: &'a Source, faults: &[Fault], seed: u64) -> Result<Self, Error> {
        let (survey, mut spec) = (Survey::of(source, faults)?, source.spec.clone());
        if survey.events == 0 {
            return Err(Error::Unusable("the stream has no events".into()));
        }
        spec.columns.extend(survey.layout.columns().map(|(column, _)| (column.name.clone(), column.kind)));
        let plans = faults.iter().map(|fault| Plan::new(fault, &spec, &survey)).collect::<Result<_, _>>()?;
        Ok(Self { source, survey, plans, seed })
    }

    /// How many events the source has.
    pub fn events(&self) -> u64 {
        self.survey.events
    }

    /// Hands on the whole stream, the same each time, in pieces that end at each of `cuts`. Returns
    /// the events that each fault spoiled, by their numbers in the faulty stream.
    pub fn run(
        &self,
        cuts: &[u64],
        mut take: impl FnMut(&Piece) -> Result<(), Error>,
    ) -> Result<Vec<EventSet>, Error> {
        let mut cuts = cuts.to_vec();
        cuts.sort();
        let (mut piece, mut edits, mut sent) = (Piece::default(), Edits::new(), 0);
        // The scenarios draw from the seed itself, and faults must not move in step with them.
        let (mut random, mut labels) = (Random::new(!self.seed), self.survey.labels.clone());
        let mut spoiled = vec![EventSet::default(); self.plans.len()];
        self.source.each_row(|event, block, row| {
            if piece.clean.block.layout != block.layout
                || piece.origins.len() >= PIECE_ROWS
                || cuts.binary_search(&piece.through).is_ok()
            {
                piece.hand_on(&block.layout, &mut take)?;
            }
            edits.clear();
            let mut copies = 0;
            for is_drift in [true, false] {
                for (index, plan) in
                    self.plans.iter().enumerate().filter(|(_, plan)| plan.fault.kind.is_drift() == is_drift)
                {
                    let chance = plan.fault.chance(event);
                    let is_matched = || {
                        plan.matcher
                            .as_ref()
                            .is_none_or(|matcher| matcher.passes(block, row, matcher.place(block)))
                    };
                    if !(chance > 0.0
                        && block.rejection(row).is_none()
                        && is_matched()
                        && random.chance(chance))
                    {
                        continue;
                    }
                    for (column, place) in plan.columns.iter().filter_map(|name| block.layout.find(name)) {
                        let edited =
                            edits.iter().rfind(|(other, _)| *other == place).map(|(_, cell)| cell.clone());
                        let cell = edited.unwrap_or_else(|| Cell::at(block, row, place));
                        edits.push((
                            place,
                            plan.spoil(&column.name, cell, &self.survey, &mut labels[index], &mut random),
                        ));
                    }
                    if plan.fault.kind == Kind::Duplicates {
                        let more = u64::from(plan.fault.copies.unwrap_or(2));
                        spoiled[index].push(sent + 2 + copies, sent + 1 + copies + more);
                        copies += more;
                    } else {
                        spoiled[index].push(sent + 1, sent + 1);
                    }
                }
                if is_drift {
                    push(&mut piece.clean.block, block, row, &edits);
                }
            }
            for copy in 0..=copies {
                push(&mut piece.faulty.block, block, row, &edits);
                piece.origins.push((copy == 0).then(|| piece.clean.block.rows() - 1));
            }
            (piece.through, sent) = (event, sent + 1 + copies);
            Ok(())
        })?;
        piece.hand_on(&self.survey.layout, &mut take)?;
        match self.plans.iter().zip(&spoiled).find(|(_, events)| events.count() == 0) {
            Some((plan, _)) => {
                Err(Error::Unusable(format!("the fault `{}` touches no event", plan.fault.kind)))
            }
            None => Ok(spoiled),
        }
    }
}
