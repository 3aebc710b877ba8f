//! One decision on each line: Eddy's own, DSJSON, or a table's row. `docs/decisions.md` has the keys.

use eddy_core::block::Place;
use eddy_core::offers::{Decision, MAX_SLOTS, Offers};
use eddy_core::spec::MAX_COLUMNS;
use eddy_core::{Block, Kind};

use super::features::{Dialect, TEXT, flatten};
use super::offering::{Offering, Outcome, refuse, within_limit};
use super::parts::{Parts, label_of_dsjson, number};
use super::tree::{Json, Tree};
use super::{ACTION, ID, PROBABILITY, REWARD};
use crate::Purpose;
use crate::chunks::Chunk;
use crate::jsonl::{NameBudget, sparse_name};
use crate::named::NamedRow;
use crate::parser::Cells;
use crate::sink::{MAX_NAME_BYTES, Refusal, Sink};
use crate::value::is_missing;
use crate::vw::WEIGHT;
use crate::write::NOTES;

fn each_cell_of_row(
    line: Json,
    mut visit: impl FnMut(&str, Json) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    flatten(line, Dialect::Columns, (&mut String::new(), &mut Default::default()), &mut |name, value, _| {
        if NOTES.contains(&name) { Ok(()) } else { visit(name, value) }
    })
}

#[derive(Debug, Clone, Default)]
pub struct DecisionLines {
    tree: Tree,
    reader: Reader,
}

#[derive(Debug, Clone, Default)]
struct Reader {
    row: NamedRow,
    /// The text of the row's cells.
    cells: String,
    name: String,
    category: String,
    budget: NameBudget,
    /// For the block, and for that of the contexts that its decisions led to.
    offerings: [Offering; 2],
}

impl DecisionLines {
    /// The names and values of a line's columns, for guessing their types.
    pub fn cells(&mut self, line: &str) -> Option<Cells> {
        let (line, mut cells) = (self.tree.parse(line).ok()?, Vec::new());
        let Some(parts) = Parts::of(line) else {
            let read = each_cell_of_row(line, |name, value| {
                cells.push((name.into(), value.spelled().trim().into()));
                Ok(())
            });
            return read.ok().map(|()| Cells(cells));
        };
        cells.push((ID.into(), parts.id().map(Json::spelled).unwrap_or_default().into()));
        cells.extend(parts.weight().ok()?.map(|weight| (WEIGHT.into(), weight.to_string())));
        for parts in [parts].into_iter().chain(parts.next()) {
            let add = |name: &str, value: Json, is_tag: bool| {
                // In this dialect a string is a category, however much it looks like a number.
                let is_category = parts.is_loose && value.text().is_some_and(|text| !is_missing(text.trim()));
                let text = format!("{}{}", if is_category { "'" } else { "" }, value.spelled().trim());
                cells.extend((!is_tag).then(|| (name.into(), text)));
                Ok(())
            };
            parts.each_value(add).ok()?;
        }
        Some(Cells(cells))
    }

    pub fn parse(&mut self, chunk: &Chunk, sink: &mut Sink, block: &mut Block) {
        self.reader.offerings.iter_mut().for_each(Offering::start);
        let (bytes, mut start) = (chunk.bytes(), 0);
        for (end, number) in memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]).zip(chunk.first_line..) {
            let text = &bytes[std::mem::replace(&mut start, end + 1).min(end)..end];
            if text.trim_ascii().is_empty() {
                continue;
            }
            let line = str::from_utf8(text).map_err(|_| Refusal::NotUtf8);
            let line = line.and_then(|line| self.tree.parse(line).map_err(Refusal::Other));
            let outcome = line.and_then(|line| match Parts::of(line) {
                Some(parts) => self.reader.decision(parts, sink, block),
                None => self.reader.table_row(line, sink, block),
            });
            if !sink.settle(block, outcome, number, text) {
                return;
            }
        }
    }
}

impl Reader {
    fn open(&mut self, sink: &Sink) {
        self.row.open(sink);
        self.cells.clear();
    }

    /// Adds a cell's text, and returns where it starts.
    fn spell(&mut self, spell: impl FnOnce(&mut String)) -> usize {
        self.cells.push(' ');
        let start = self.cells.len();
        spell(&mut self.cells);
        start
    }

    fn put(
        &mut self,
        name: &str,
        spell: impl FnOnce(&mut String),
        sink: &Sink,
        block: &mut Block,
    ) -> Result<(), Refusal> {
        let start = self.spell(spell);
        self.row.put_named(sink, name, (&self.cells, start), block)
    }

    fn read(&mut self, sink: &mut Sink, block: &mut Block) -> Result<(), Refusal> {
        fearless_simd::dispatch!(eddy_core::simd::level(), simd => self.row.read(simd, self.cells.as_bytes(), sink, block))
    }

    fn table_row(&mut self, line: Json, sink: &mut Sink, block: &mut Block) -> Result<(), Refusal> {
        self.open(sink);
        each_cell_of_row(line, |name, value| self.put(name, |cell| value.spell(cell), sink, block))?;
        self.read(sink, block)
    }

    /// Whether a value can go into its column, or have one.
    fn fits(&mut self, place: Option<Place>, value: Json, parts: Parts, sink: &mut Sink) -> bool {
        match place {
            Some(place) if self.row.has(sink, place) => false,
            Some(Place::Number(column))
                if column < sink.numeric_columns && (parts.is_loose || value.number().is_some()) =>
            {
                value.number().is_some()
            }
            Some(Place::Number(column)) => {
                let text = value.spelled();
                sink.number(column, text.as_bytes(), 0..text.len(), &mut Vec::new()).is_ok()
            }
            Some(Place::Word(_)) => true,
            None => !sink.columns_settled,
        }
    }

    fn context(&mut self, parts: Parts, sink: &mut Sink, block: &mut Block) -> Result<(), Refusal> {
        self.open(sink);
        // Names that found no room among the columns have been learned beside them.
        let is_crowded = sink.purpose == Purpose::Predict && sink.spec.columns.len() > MAX_COLUMNS / 2;
        parts.each_value(|name, value, is_tag| {
            let place = sink.names.get(name.as_bytes());
            let kind = place.map(|place| sink.layout.column(place).kind);
            let size = value.number().map(|number| within_limit(name, number)).transpose()?;
            if matches!(
                kind,
                Some(Kind::Target | Kind::Action | Kind::Probability | Kind::Baseline | Kind::Weight)
            ) {
                return Ok(());
            } else if name.len() > MAX_NAME_BYTES {
                return refuse(format!("a name in it is longer than the limit of {MAX_NAME_BYTES} bytes"));
            }
            let is_lenient = parts.is_loose || parts.is_answered;
            let is_set_apart = place.is_none() && sparse_name(name).is_some();
            if is_tag
                || !is_set_apart
                    && (is_lenient && !self.fits(place, value, parts, sink) || is_crowded && place.is_none())
            {
                let name = size.map_or_else(|| format!("{name}={}", value.spelled().trim()), |_| name.into());
                block.sparse.names.push(name.as_bytes());
                block.sparse.values.push(size.unwrap_or(1.0));
                return Ok(());
            }
            let start = self.spell(|cell| value.spell(cell));
            match place {
                Some(place) => self.row.put(sink, place, start..self.cells.len()),
                None => self.row.put_named(sink, name, (&self.cells, start), block),
            }
        })
    }

    fn features(
        &mut self,
        which: usize,
        features: Json,
        dialect: Dialect,
        offers: &mut Offers,
    ) -> Result<(), Refusal> {
        let Self { name, category, offerings, budget, .. } = self;
        let mut add = |name: &str, value: f64| {
            let name = offerings[which].name(offers, name.as_bytes());
            offers.features.push(name);
            offers.values.push(value);
        };
        flatten(features, dialect, (name, budget), &mut |name, value, _| {
            if let Some(number) = value.number() {
                add(name, within_limit(name, number)?);
            } else if value.flag() == Some(true) {
                add(name, f64::NAN);
            }
            let is_split = dialect == Dialect::Loose && name.ends_with(TEXT);
            // Its words share one name, wherever it lies.
            let name = if is_split { "text" } else { name };
            let words = value.text().unwrap_or_default().split(|c: char| is_split && c == ' ').map(str::trim);

            for word in words.filter(|word| !word.is_empty()) {
                category.clear();
                category.extend([name, "=", word]);
                add(category, f64::NAN);
            }
            Ok(())
        })
    }

    fn action(
        &mut self,
        which: usize,
        parts: Parts,
        action: Json,
        offers: &mut Offers,
    ) -> Result<(), Refusal> {
        let (mut id, mut cost) = (Some(action), None);
        self.name.clear();
        if parts.is_dsjson {
            // Personalizer repeats the tag as a feature, which an id is already.
            let repeated = action.get("i").and_then(|identity| identity.get("id"));
            (id, cost) = (action.get("_tag").or(repeated), number(action, "_cost")?);
            let is_identity = |key: &str| {
                key == "i" && repeated.map(Json::spelled) == id.map(Json::spelled) && id.is_some()
            };
            for (key, value) in action.members().filter(|(key, _)| !key.starts_with('_') || *key == TEXT) {
                if !is_identity(key) {
                    key.trim().clone_into(&mut self.name);
                    self.features(which, value, Dialect::Loose, offers)?;
                }
            }
        } else if action.is_object() {
            if let Some((key, _)) =
                action.members().find(|(key, _)| !["id", "features", "cost"].contains(key))
            {
                let key = crate::write::shortened(key, 60);
                return refuse(format!(
                    "an action has the key `{key}`; it may have `id`, `features` and `cost`"
                ));
            }
            (id, cost) = (action.get("id"), number(action, "cost")?);
            match action.get("features") {
                Some(features) if parts.is_loose => self.features(which, features, Dialect::Loose, offers)?,
                Some(features) if features.is_object() => {
                    self.features(which, features, Dialect::Tags, offers)?
                }
                Some(_) => return refuse("an action's `features` is not an object"),
                None => {}
            }
        }
        self.category.clear();
        id.inspect(|id| id.spell(&mut self.category));
        self.offerings[which].close_action(offers, id.map(|_| self.category.as_bytes()), cost)
    }

    fn actions(&mut self, which: usize, parts: Parts, offers: &mut Offers) -> Result<(), Refusal> {
        self.offerings[which].open(offers);
        self.budget = NameBudget::default();
        let Some(actions) = parts.actions else { return Ok(()) };
        actions.items().try_for_each(|action| self.action(which, parts, action, offers))?;
        let offering = &self.offerings[which];
        match (offering.count(offers), offering.repeated) {
            (0, _) => refuse("its actions are not a list of at least one"),
            _ if parts.is_dsjson => {
                offering.drop_unfit_ids(offers);
                Ok(())
            }
            (_, Some(id)) => refuse(format!("two of its actions are called `{}`", offers.name(id as usize))),
            (count, _) if (1..count).contains(&offering.with_id) => {
                refuse("some of its actions have no `id`")
            }
            _ => Ok(()),
        }
    }

    fn decision(&mut self, parts: Parts, sink: &mut Sink, block: &mut Block) -> Result<(), Refusal> {
        let next = parts.next().map(|next| self.next(next, sink, block.next_mut())).transpose()?;
        self.context(parts, sink, block)?;
        if let (Some(id), Some(Place::Word(_))) = (parts.id(), sink.names.get(ID.as_bytes())) {
            self.put(ID, |cell| id.spell(cell), sink, block)?;
        }
        if let Some(weight) = parts.weight()? {
            let name = sink.spec.columns_of(Kind::Weight).next().unwrap_or(WEIGHT);
            self.put(name, |cell| cell.push_str(zmij::Buffer::new().format(weight)), sink, block)?;
        }
        self.read(sink, block)?;
        self.actions(0, parts, &mut block.offers)?;

        let (offering, offers) = (&self.offerings[0], &mut block.offers);
        let place = |key: &str| {
            parts.own(key).map(|id| offering.place_of(offers, key, id.spelled().as_bytes())).transpose()
        };
        let own_number = |key| parts.own.map_or(Ok(None), |own| number(own, key));
        let mut decision = Decision {
            shown: place(ACTION)?,
            baseline: place("baseline_action")?,
            worse: place("worse")?,
            slot: own_number("slot")?.unwrap_or(0.0) as u32,
            rollout: own_number("rollout")?,
            decided: parts.own("decided").and_then(|time| time.text()?.parse().ok()),
            next,
            ..Decision::default()
        };
        let mut outcome = Outcome { reward: own_number(REWARD)?, probability: own_number(PROBABILITY)? };
        if parts.is_dsjson {
            label_of_dsjson(parts.line, offering, offers, &mut decision, &mut outcome)?;
        } else if let Some(chances) = parts.own("probabilities") {
            let actions = offering.actions(offers).iter_mut();
            actions.zip(chances.items()).for_each(|(action, chance)| action.chance = chance.number());
        }
        if decision.slot as usize >= MAX_SLOTS {
            return refuse(format!("its `slot` is not below the limit of {MAX_SLOTS}"));
        } else if decision.worse.is_some() && (decision.shown.is_none() || decision.shown == decision.worse) {
            return refuse("a preference needs two actions, one as `action` and another as `worse`");
        }
        offering.close(sink, block, decision, outcome)
    }

    /// Adds a row to the block of contexts that decisions led to, and returns its place there.
    fn next(&mut self, parts: Parts, sink: &mut Sink, block: &mut Block) -> Result<u32, Refusal> {
        if !parts.line.is_object()
            || parts.line.members().any(|(key, _)| !["context", "actions"].contains(&key))
        {
            return refuse("`next` must be an object with a `context`, and `actions` if they are others");
        }
        self.context(parts, sink, block)?;
        self.read(sink, block)?;
        self.actions(1, parts, &mut block.offers)?;
        self.offerings[1].close(sink, block, Decision::default(), Outcome::default())?;
        block.close_row();
        Ok(block.rows() as u32 - 1)
    }
}
