//! Guesses the task and each column's type from the first rows.
//!
//! It sees only names and the text of values, so every format and column order gets the same guess.

use std::collections::{BTreeMap, BTreeSet};

use eddy_core::spec::{DateOrder, MAX_COLUMNS, NO_TARGET, Options, Setting};
use eddy_core::{Kind, Spec, SpecError, Task, learners};

use crate::parser::Cells;
use crate::sink::MAX_NAME_BYTES;
use crate::value::{DecimalMark, Notation, is_missing, ungroup};
use crate::{InputError, decisions, jsonl, time, vw, write};

/// A whole-number target with more values than this is a quantity.
const MOST_NUMBERED_CLASSES: usize = 20;
/// What stands for the name of a CSV column that has none, before its position.
pub const UNNAMED: &str = "_column";

/// The values of each column in the first rows, missing ones left out.
#[derive(Debug, Default)]
pub struct Sample {
    pub rows: usize,
    pub columns: BTreeMap<String, Vec<String>>,
}

impl Sample {
    pub fn of(names: &[String], records: Vec<Cells>) -> Self {
        let mut columns: BTreeMap<_, _> = names.iter().map(|name| (name.clone(), Vec::new())).collect();
        let rows = records.len();
        for (name, value) in records.into_iter().flat_map(|Cells(cells)| cells) {
            if jsonl::sparse_name(&name).is_none() {
                columns.entry(name).or_default().extend(Some(value).filter(|value| !is_missing(value)));
            }
        }
        Self { rows, columns }
    }

    pub fn values(&self, name: &str) -> Vec<&str> {
        self.columns.get(name).into_iter().flatten().map(String::as_str).collect()
    }

    /// Many names, of which a row has few: counts of words, say, in which absent means zero.
    fn is_sparse(&self) -> bool {
        let cells: usize = self.columns.values().map(Vec::len).sum();
        self.columns.len() > 200 && cells * 10 < self.rows * self.columns.len()
    }

    /// The decimal mark, if the rows show it. It is an error if it matters and they do not.
    pub fn decimal_mark(&self, matters: impl Fn(&str) -> bool) -> Result<Option<DecimalMark>, InputError> {
        let reads = |decimal, text: &str| {
            Notation { decimal: Some(decimal), date_order: None }.any_number(text).is_some()
        };
        let (mut points, mut commas, mut doubt) = (0, 0, None);
        for (column, values) in self.columns.iter().filter(|(name, _)| matters(name)) {
            let is_number =
                |text: &&String| reads(DecimalMark::Point, text) || reads(DecimalMark::Comma, text);
            let marked = || values.iter().filter(|text| text.contains([',', '.']));
            // Lists such as `1,2,3` beside `1,2` say nothing about numbers.
            if !values.iter().any(|text| text.contains(',')) {
                points +=
                    marked().filter(|text| ungroup(text, '.', ',').is_none() && is_number(text)).count();
            } else if marked().filter(is_number).count() * 10 >= marked().count() * 9 {
                for text in marked() {
                    match (reads(DecimalMark::Point, text), reads(DecimalMark::Comma, text)) {
                        (true, false) => points += 1,
                        (false, true) => commas += 1,
                        (true, true) if text.contains(',') => _ = doubt.get_or_insert((column, text)),
                        _ => {}
                    }
                }
            }
        }
        match doubt {
            _ if commas > points => Ok(Some(DecimalMark::Comma)),
            _ if points > 0 => Ok(Some(DecimalMark::Point)),
            Some((column, value)) => {
                Err(InputError::AmbiguousNumber { column: column.clone(), value: value.clone() })
            }
            None => Ok(None),
        }
    }

    /// The order of day and month that the rows show, or else `fallback`.
    pub fn date_order(
        &self,
        matters: impl Fn(&str) -> bool,
        fallback: Option<DateOrder>,
    ) -> Result<Option<DateOrder>, InputError> {
        let (mut day_first, mut month_first, mut doubt) = (0, 0, None);
        for (column, values) in self.columns.iter().filter(|(name, _)| matters(name)) {
            let reads = |text: &str, order| time::date(text, order).is_some();
            let slashed =
                values.iter().filter(|text| text.matches(['/', '-']).count() >= 2 && !reads(text, None));
            let readings: Vec<_> = slashed
                .map(|text| {
                    (reads(text, Some(DateOrder::DayFirst)), reads(text, Some(DateOrder::MonthFirst)))
                })
                .collect();
            if readings.iter().filter(|&&(day, month)| day || month).count() * 10 >= values.len().max(1) * 9 {
                day_first += readings.iter().filter(|&&reading| reading == (true, false)).count();
                month_first += readings.iter().filter(|&&reading| reading == (false, true)).count();
                doubt.get_or_insert((column, &values[0]));
            }
        }
        match doubt {
            _ if day_first > month_first => Ok(Some(DateOrder::DayFirst)),
            _ if month_first > day_first => Ok(Some(DateOrder::MonthFirst)),
            Some((column, value)) if fallback.is_none() => {
                Err(InputError::AmbiguousDate { column: column.clone(), value: value.clone() })
            }
            _ => Ok(fallback),
        }
    }
}

/// The first few names, for a message.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 12;
    let names: Vec<_> = names.into_iter().collect();
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| write::shortened(name, 40)).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The one of `columns` that a user means by `name`: itself, or the same in another letter case.
pub fn resolve_column<'a>(
    name: &str,
    columns: impl Iterator<Item = &'a String> + Clone,
) -> Result<&'a String, InputError> {
    let lower = name.trim().to_lowercase();
    let mut alike = columns.clone().filter(|column| column.to_lowercase() == lower);
    let only_alike = alike.next().filter(|_| alike.next().is_none());
    columns.clone().find(|column| *column == name).or(only_alike).ok_or_else(|| {
        let likeness =
            columns.clone().map(|column| (strsim::jaro_winkler(&lower, &column.to_lowercase()), column));
        let closest =
            likeness.filter(|(score, _)| *score > 0.8).max_by(|left, right| left.0.total_cmp(&right.0));
        InputError::NoSuchColumn {
            name: name.into(),
            columns: listed(columns.map(String::as_str)),
            closest: closest.map(|(_, column)| column.clone()),
        }
    })
}

fn distinct<'a>(values: impl IntoIterator<Item = &'a str>) -> usize {
    values.into_iter().collect::<BTreeSet<_>>().len()
}

/// Whether `fits` holds for all but a few values, which are then faults and not categories.
fn mostly(values: &[&str], fits: impl Fn(&str) -> bool) -> bool {
    if !values.iter().step_by(values.len() / 64 + 1).any(|value| fits(value)) {
        return false;
    }
    let (fitting, others): (Vec<&str>, Vec<&str>) = values.iter().partition(|value| fits(value));
    let few_kinds = || distinct(others.iter().copied()) * 10 <= distinct(fitting.iter().copied());
    fitting.len() > others.len() && (others.len() <= (values.len() / 50).max(1) || few_kinds())
}

fn kind_of(values: &[&str], notation: Notation) -> Kind {
    // Such an id would lose digits as a number.
    let is_long_id = |text: &str| text.len() > 15 && text.bytes().all(|byte| byte.is_ascii_digit());
    if mostly(values, |text| notation.any_number(text).is_some()) && !mostly(values, is_long_id) {
        return Kind::Numeric;
    } else if mostly(values, |text| time::date(text, notation.date_order).is_some()) {
        return Kind::Time;
    }
    let words: usize = values.iter().map(|text| text.split_whitespace().count()).sum();
    let is_prose = words >= 4 * values.len() && distinct(values.iter().copied()) * 4 > values.len();
    if is_prose { Kind::Text } else { Kind::Categorical }
}

pub fn kind_of_new_column(spec: &Spec, name: &str, values: &[&str], notation: Notation) -> Kind {
    match name {
        vw::WEIGHT if spec.columns_of(Kind::Weight).next().is_none() => Kind::Weight,
        vw::WEIGHT | vw::BASE | vw::TAG => Kind::Ignored,
        decisions::ID if spec.task == Task::Decide => Kind::Ignored,
        _ if name.starts_with(UNNAMED) || write::NOTES.contains(&name) => Kind::Ignored,
        _ => kind_of(values, notation),
    }
}

/// The task, and whether labels must be numbers.
fn task_of(labels: &[&str], notation: Notation) -> (Task, bool) {
    if !mostly(labels, |text| notation.any_number(text).is_some()) && !is_flag_among_faults(labels) {
        return (Task::Classify, false);
    }
    let numbers: Vec<f64> = labels.iter().filter_map(|text| notation.number(text)).collect();
    let kinds = numbers.iter().map(|number| number.to_bits()).collect::<BTreeSet<_>>().len();
    let whole = numbers.iter().all(|number| number.fract() == 0.0);
    let few = kinds <= MOST_NUMBERED_CLASSES && kinds * 2 <= numbers.len();
    let flags = numbers.iter().all(|number| number.abs() <= 1.0);
    (if whole && (few || flags) { Task::Classify } else { Task::Regress }, true)
}

/// Labels of 0 and 1, with odd ones that never repeat.
fn is_flag_among_faults(labels: &[&str]) -> bool {
    let others: Vec<&str> = labels.iter().copied().filter(|label| label.parse::<i8>().is_err()).collect();
    others.len() * 2 < labels.len() && distinct(others.iter().copied()) == others.len()
}

/// The role of each column that the options name. `open` allows names that have not come yet.
pub fn named_roles(
    options: &Options,
    sample: &Sample,
    open: bool,
) -> Result<BTreeMap<String, Kind>, InputError> {
    let mut roles = BTreeMap::new();
    for (name, kind) in options.roles() {
        let name = match resolve_column(name, sample.columns.keys()) {
            Ok(name) => name.as_str(),
            Err(_) if open => name,
            Err(error) => return Err(error),
        };
        match *roles.entry(name.to_owned()).or_insert(kind) {
            // That asks for labels to be read as words.
            Kind::Target if kind == Kind::Categorical => {}
            first if first != kind => {
                return Err(InputError::TwoRoles { name: name.into(), first, second: kind });
            }
            _ => {}
        }
    }
    Ok(roles)
}

/// Every bandit has columns for a probability and an id, since it may come to make decisions of its own.
fn add_roles_of_decisions(roles: &mut BTreeMap<String, Kind>, sample: &Sample) -> Result<(), InputError> {
    let count = |wanted| roles.values().filter(|&&kind| kind == wanted).count();
    if count(Kind::Target) > 1 {
        let wanted = "the same column as `target`, which is another name for it".into();
        return Err(
            SpecError::BadValue { key: "reward".into(), value: "another column".into(), wanted }.into()
        );
    } else if count(Kind::Probability) == 0 {
        let usual = resolve_column(decisions::PROBABILITY, sample.columns.keys())
            .map_or(decisions::PROBABILITY, |name| name);
        roles
            .insert(if roles.contains_key(usual) { "_probability" } else { usual }.into(), Kind::Probability);
    }
    roles.entry(decisions::ID.into()).or_insert(Kind::Ignored);
    Ok(())
}

/// A spec for the `roles` that were named, with the task guessed. It has no other columns yet.
pub fn spec_for(
    options: &Options,
    mut roles: BTreeMap<String, Kind>,
    sample: &Sample,
    notation: Notation,
) -> Result<Spec, InputError> {
    if options.task == Some(Task::Decide) {
        add_roles_of_decisions(&mut roles, sample)?;
    }
    if options.task.is_some_and(|task| !task.has_labels()) && roles.values().all(|&kind| kind != Kind::Target)
    {
        roles.insert(NO_TARGET.into(), Kind::Target);
    }
    let all = |wanted| roles.iter().filter(move |(_, kind)| **kind == wanted).map(|(name, _)| name.as_str());
    let (named, target) =
        (|wanted| all(wanted).next().map(String::from), all(Kind::Target).collect::<Vec<_>>().join(","));
    if target.is_empty() {
        // A misspelt learner may be why a target is thought to be needed.
        options.learner.as_deref().map(learners::tasks_of).transpose()?;
        return Err(InputError::NoTarget { columns: listed(sample.columns.keys().map(String::as_str)) });
    }
    // Where only one class is ever reported, the default is all that shows the other.
    let (mut labels, default) =
        (sample.values(&target), options.default_target.as_ref().map(Setting::to_string));
    labels.extend(
        default
            .iter()
            .flat_map(|label| std::iter::repeat_n(label.as_str(), sample.rows.saturating_sub(labels.len())))
            .collect::<Vec<_>>(),
    );
    let as_words = options.categorical.iter().any(|name| name.eq_ignore_ascii_case(&target));
    let (task, numeric_target) = match (options.task, task_of(&labels, notation)) {
        (Some(task), _) if !task.has_classes() => (task, true),
        (Some(task), (_, numeric)) if !task.has_labels() => (task, numeric && !as_words),
        _ if as_words => (Task::Classify, false),
        (None, _) if sample.rows == 0 => return Err(InputError::Empty),
        (None, _) if labels.is_empty() => return Err(InputError::NoLabels(target)),
        (asked, (guessed, numeric)) => (asked.unwrap_or(guessed), numeric),
    };
    if let Some(key) = options.bandit_key().filter(|_| task != Task::Decide) {
        return Err(SpecError::NotABandit { key, task }.into());
    }
    let defaults = Spec::new(task, &target);
    let mut spec = Spec {
        learner: options.learner.clone().unwrap_or_else(|| defaults.learner.clone()),
        settings: options.set.iter().map(|(key, value)| (key.clone(), value.to_string())).collect(),
        update: options.update.unwrap_or_default(),
        seed: options.seed.unwrap_or(defaults.seed),
        lag: options.lag.unwrap_or(defaults.lag),
        time: named(Kind::Time),

        numeric_target,
        sparse: sample.is_sparse(),
        date_order: notation.date_order,
        columns: roles,
        bandit: defaults.bandit.map(|terms| terms.with(options)).transpose()?,
        ..defaults
    };
    crate::labelling::adopt_labelling(&mut spec, options).map(|()| spec)
}

/// A spec for a model that has seen no row. Its other columns are typed as they come.
pub fn spec_without_rows(options: &Options) -> Result<Spec, InputError> {
    let (sample, notation) = (Sample::default(), Notation { decimal: None, date_order: options.date_order });
    let options = &match options.implied_task() {
        Some(Task::Decide) => decisions::with_usual_names(options),
        task => Options { task, ..options.clone() },
    };
    let lacks_target = options.target.as_deref().is_none_or(|target| target.trim().is_empty());
    if options.task.is_none_or(|task| task.has_labels() && lacks_target) {
        return Err(InputError::NoRowsToGuessFrom);
    }
    let mut spec = spec_for(options, named_roles(options, &sample, true)?, &sample, notation)?;
    for (name, rule) in &options.rules {
        let is_number = |value| matches!(value, &Setting::Number(_));
        let is_numeric = rule.min.or(rule.max).is_some() || rule.allowed.first().is_some_and(is_number);
        // A rule that says only `required` does not show its column's type.
        if is_numeric || !rule.allowed.is_empty() {
            spec.columns.entry(name.clone()).or_insert(if is_numeric {
                Kind::Numeric
            } else {
                Kind::Categorical
            });
        }
    }
    add_columns(&mut spec, &sample, notation, false)?;
    spec.rules = crate::resolve_rules(&spec, &options.rules)?;
    Ok(spec)
}

/// Adds the sample's other columns. Of sparse ones, only the numbers that most rows have.
pub fn add_columns(
    spec: &mut Spec,
    sample: &Sample,
    notation: Notation,
    is_vw: bool,
) -> Result<(), InputError> {
    for (name, values) in &sample.columns {
        if values.is_empty()
            || name.len() > MAX_NAME_BYTES
            || spec.columns.contains_key(name)
            || (is_vw && name == vw::LABEL)
        {
            continue;
        }
        let kind = kind_of_new_column(spec, name, &sample.values(name), notation);
        let common = values.len() * 2 >= sample.rows && (kind == Kind::Numeric || !is_vw);
        if !spec.sparse || common || matches!(kind, Kind::Weight | Kind::Ignored) {
            spec.columns.insert(name.clone(), kind);
        }
    }
    match spec.columns.len() {
        count if count > MAX_COLUMNS => Err(InputError::TooManyColumns(count)),
        _ => Ok(()),
    }
}
