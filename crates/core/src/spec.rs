//! What a model learns, and the role of each column.
//!
//! [`Options`] is what a user asks for, with gaps. A [`Spec`] has the gaps filled, once, and from
//! then on governs every input format.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};

use crate::bandit::{self, Combine, Explorer, Terms};
use crate::batch::{self, Update};
use crate::rules::Rule;

pub const MAX_COLUMNS: usize = 4096;
pub const MAX_CLASSES: usize = 1000;
pub const MAX_LAG: u32 = 1000;
pub const MAX_LABEL_WINDOW: SignedDuration = SignedDuration::from_hours(366 * 24);
/// Larger numbers reject their row, so that sums of squares stay finite.
pub const MAX_MAGNITUDE: f64 = 1e100;
/// The target of a spec that was given none.
pub const NO_TARGET: &str = "_label";

/// Declares an enum whose variants have one spelling in flags, configuration and output.
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$doc])* #[serde(rename = $text)] $variant,)+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|variant| variant.name() == text);
                found.copied().ok_or_else(|| format!("expected one of {}", [$($text),+].join(", ")))
            }
        }
    };
}

named_enum! {
    pub enum Task {
        Classify = "classify",
        Regress = "regress",
 Decide = "decide",
        /// Many labels at once, each a column of zeros and ones.
        Multilabel = "multilabel",
        Cluster = "cluster",
        Anomaly = "anomaly",
        /// Gives each row a few coordinates in place of its many columns.
        Reduce = "reduce",
    }
}

impl Task {
    /// Whether it learns from its target. The others use theirs only for scoring, and need not have one.
    pub fn has_labels(self) -> bool {
        !matches!(self, Task::Cluster | Task::Anomaly | Task::Reduce)
    }

    /// Whether it learns one target a row, which lags, the user's rule and the guard's watch on labels all need.
    pub fn has_one_target(self) -> bool {
        matches!(self, Task::Classify | Task::Regress | Task::Decide)
    }

    /// Whether its target's values are names and not quantities.
    pub fn has_classes(self) -> bool {
        self == Task::Classify || !self.has_labels()
    }
}

named_enum! {
    /// A column's role. Blocks order their columns by this, then by name.
    pub enum Kind {
        Numeric = "numeric",
        Time = "time",
 /// The probability with which a decision's action was shown.
 Probability = "probability",
        Weight = "weight",
        Target = "target",
        Categorical = "categorical",
        Text = "text",
 /// The action that a decision showed.
 Action = "action",
        /// The prediction of the user's own rule.
        Baseline = "baseline",
        /// Journalled and open to filters, but not learned from.
        Ignored = "ignored",
    }
}

impl Kind {
    /// Whether a block holds this column's values as numbers, and not as words.
    pub fn is_number(self) -> bool {
        self <= Kind::Target
    }
}

named_enum! {
    /// How to read a date such as 01/02/2024.
    pub enum DateOrder {
        DayFirst = "dmy",
        MonthFirst = "mdy",
    }
}

named_enum! {
    pub enum GuardMode {
        Off = "off",
        /// Opens incidents and gives verdicts, but changes neither the model nor what is served.
        Alert = "alert",
        Repair = "repair",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub task: Task,
    /// For many labels, their columns in order, with commas between.
    pub target: String,
    pub learner: String,
    pub settings: BTreeMap<String, String>,
    pub update: Update,
    pub seed: u64,
    /// How many earlier targets serve as features.
    pub lag: u32,
    /// The column that says when an event happened.
    pub time: Option<String>,
    /// The class that precision, recall and PR-AUC are about.
    pub positive: Option<String>,
    /// Whether a label has to be a number.
    pub numeric_target: bool,
    /// Whether a name outside `columns` is a hashed feature that is zero when absent, and not a new column.
    pub sparse: bool,
    pub date_order: Option<DateOrder>,
    pub columns: BTreeMap<String, Kind>,
    /// By column. They decide which rows are taken, so unlike the rest they may change.
    pub rules: BTreeMap<String, Rule>,
    pub bandit: Option<Terms>,
    /// The column by which an event is known again, and found by its label.
    pub id: Option<String>,
    /// How long every event waits before it is learned, and what with if no label has come.
    pub label_window: Option<SignedDuration>,
    pub default_target: Option<String>,
    /// The chance from which the positive class is the answer.
    pub threshold: Option<f64>,
    /// The column that says when each label came. It belongs to one run of `eval` or `compare`, and is never stored.
    #[serde(skip)]
    pub label_time: Option<String>,
}

/// The columns that `target` names.
fn targets(target: &str, task: Option<Task>) -> impl Iterator<Item = &str> {
    let is_list = task == Some(Task::Multilabel);
    target.split(move |c| is_list && c == ',').map(move |name| if is_list { name.trim() } else { name })
}

impl Spec {
    /// The default learner on no columns but the target.
    pub fn new(task: Task, target: &str) -> Self {
        Self {
            task,
            target: target.into(),
            learner: crate::learners::default_for(task).into(),
            settings: BTreeMap::new(),
            update: Update::Online,
            seed: 0,
            lag: 0,
            time: None,
            positive: None,
            numeric_target: !task.has_classes(),
            sparse: false,
            date_order: None,
            columns: targets(target, Some(task)).map(|name| (name.into(), Kind::Target)).collect(),
            rules: BTreeMap::new(),
            bandit: (task == Task::Decide).then(Terms::default),
            id: None,
            label_window: None,
            default_target: None,
            threshold: None,
            label_time: None,
        }
    }

    /// That of the arithmetic which this spec is learned by.
    pub fn revision(&self) -> Result<u32, SpecError> {
        Ok(if self.task == Task::Decide {
            bandit::REVISION
        } else {
            crate::learners::revision(&self.learner)? + self.update.rows().map_or(0, |_| batch::REVISION)
        })
    }

    /// Without the settings that its learner, under its update, does not have.
    pub fn with_own_settings(mut self) -> Result<Self, SpecError> {
        let known = crate::learners::settings_under(&self.learner, self.update)?;
        self.settings.retain(|key, _| known.iter().any(|setting| setting.key == key));
        Ok(self)
    }

    /// The column that says when an event happened: the one that was named, or else the only one of times.
    pub fn time_column(&self) -> Option<&str> {
        let mut times = self.columns_of(Kind::Time);
        self.time.as_deref().or(times.next().filter(|_| times.next().is_none()))
    }

    pub fn column_names(&self) -> Vec<&str> {
        self.columns.keys().map(String::as_str).collect()
    }

    /// The columns that predictions are made from.
    pub fn features(&self) -> impl Iterator<Item = &str> {
        [Kind::Numeric, Kind::Time, Kind::Categorical, Kind::Text]
            .into_iter()
            .flat_map(|kind| self.columns_of(kind))
    }

    pub fn columns_of(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.columns.iter().filter(move |(_, found)| **found == kind).map(|(name, _)| name.as_str())
    }
}

/// What a user asked for. The keys are those of the flags and of a `[models.NAME]` table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    #[serde(deserialize_with = "one_or_many")]
    pub target: Option<String>,
    pub task: Option<Task>,
    pub learner: Option<String>,
    pub set: BTreeMap<String, Setting>,
    pub update: Option<Update>,
    pub seed: Option<u64>,
    pub lag: Option<u32>,
    pub time: Option<String>,
    pub positive: Option<Setting>,
    pub weight: Option<String>,
    pub baseline: Option<String>,
    pub date_order: Option<DateOrder>,
    pub numeric: Vec<String>,
    pub categorical: Vec<String>,
    pub text: Vec<String>,
    pub ignore: Vec<String>,
    pub rules: BTreeMap<String, Rule<Setting>>,
    pub guard: Option<GuardMode>,
    /// The most events for which the guard disbelieves labels.
    pub hold: Option<u64>,
    /// A log's columns. `reward` is another name for `target`.
    pub action: Option<String>,
    pub reward: Option<String>,
    pub probability: Option<String>,
    pub explorer: Option<Explorer>,
    pub reward_window: Option<Age>,
    pub default_reward: Option<Setting>,
    pub rewards: Option<Combine>,
    pub rollout: Option<f64>,
    pub id: Option<String>,
    pub label_window: Option<Age>,
    pub default_target: Option<Setting>,
    /// The column that says when a label came. Only `eval` and `compare` wait for it.
    pub label_time: Option<String>,
    pub threshold: Option<f64>,
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected the name of a column, or a list of them")]
    enum Names {
        One(String),
        Many(Vec<String>),
    }
    Ok(Option::deserialize(deserializer)?.map(|names| match names {
        Names::One(name) => name,
        Names::Many(names) => names.join(","),
    }))
}

impl Options {
    /// The task that was asked for, or else the one that the learner implies.
    pub fn implied_task(&self) -> Option<Task> {
        let tasks = || crate::learners::tasks_of(self.learner.as_deref()?).ok();
        self.task.or_else(|| tasks()?.first().copied().filter(|task| !task.has_labels()))
    }

    /// These options, with `fallback` for those not given.
    pub fn or(self, mut fallback: Options) -> Options {
        let list = |own: Vec<String>, other| if own.is_empty() { other } else { own };
        fallback.set.extend(self.set);
        fallback.rules.extend(self.rules);
        Options {
            target: self.target.or(fallback.target),
            task: self.task.or(fallback.task),
            learner: self.learner.or(fallback.learner),
            set: fallback.set,
            update: self.update.or(fallback.update),
            seed: self.seed.or(fallback.seed),
            lag: self.lag.or(fallback.lag),
            time: self.time.or(fallback.time),
            positive: self.positive.or(fallback.positive),
            weight: self.weight.or(fallback.weight),
            baseline: self.baseline.or(fallback.baseline),
            date_order: self.date_order.or(fallback.date_order),
            numeric: list(self.numeric, fallback.numeric),
            categorical: list(self.categorical, fallback.categorical),
            text: list(self.text, fallback.text),
            ignore: list(self.ignore, fallback.ignore),
            rules: fallback.rules,
            guard: self.guard.or(fallback.guard),
            hold: self.hold.or(fallback.hold),
            action: self.action.or(fallback.action),
            reward: self.reward.or(fallback.reward),
            probability: self.probability.or(fallback.probability),
            explorer: self.explorer.or(fallback.explorer),
            reward_window: self.reward_window.or(fallback.reward_window),
            default_reward: self.default_reward.or(fallback.default_reward),
            rewards: self.rewards.or(fallback.rewards),
            rollout: self.rollout.or(fallback.rollout),
            id: self.id.or(fallback.id),
            label_window: self.label_window.or(fallback.label_window),
            default_target: self.default_target.or(fallback.default_target),
            label_time: self.label_time.or(fallback.label_time),
            threshold: self.threshold.or(fallback.threshold),
        }
    }

    /// The first key that is given and that only a bandit has.
    pub fn bandit_key(&self) -> Option<&'static str> {
        let keys = [
            ("action", self.action.is_some()),
            ("reward", self.reward.is_some()),
            ("probability", self.probability.is_some()),
            ("explorer", self.explorer.is_some()),
            ("reward_window", self.reward_window.is_some()),
            ("default_reward", self.default_reward.is_some()),
            ("rewards", self.rewards.is_some()),
            ("rollout", self.rollout.is_some()),
        ];
        keys.into_iter().find_map(|(key, is_given)| is_given.then_some(key))
    }

    /// Each column that is named, with the role that it is given.
    pub fn roles(&self) -> impl Iterator<Item = (&str, Kind)> {
        let others = [
            (self.reward.as_slice(), Kind::Target),
            (self.action.as_slice(), Kind::Action),
            (self.probability.as_slice(), Kind::Probability),
            (self.time.as_slice(), Kind::Time),
            (self.weight.as_slice(), Kind::Weight),
            (self.baseline.as_slice(), Kind::Baseline),
            (&self.numeric, Kind::Numeric),
            (&self.categorical, Kind::Categorical),
            (&self.text, Kind::Text),
            (&self.ignore, Kind::Ignored),
            (self.id.as_slice(), Kind::Ignored),
            (self.label_time.as_slice(), Kind::Ignored),
        ]
        .into_iter()
        .flat_map(|(names, kind)| names.iter().map(move |name| (name.as_str(), kind)));
        let targets = self.target.iter().flat_map(|target| targets(target, self.task));
        targets.map(|name| (name, Kind::Target)).chain(others)
    }
}

/// A value that configuration may write as a number, a boolean or a string.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Setting {
    Flag(bool),
    Number(f64),
    Word(String),
}

impl Default for Setting {
    fn default() -> Self {
        Setting::Word(String::new())
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Setting::Flag(flag) => flag.fmt(f),
            Setting::Number(number) => number.fmt(f),
            Setting::Word(word) => word.fmt(f),
        }
    }
}

impl FromStr for Setting {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.parse().ok().filter(|number: &f64| number.to_string() == text);
        Ok(number.map_or_else(|| Setting::Word(text.into()), Setting::Number))
    }
}

/// A length of time, such as `30d` or `12h`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Age(pub SignedDuration);

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration =
            text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let age = duration.ok().filter(SignedDuration::is_positive).map(Age);
        age.ok_or_else(|| format!("`{text}` is not a length of time such as 30d or 12h"))
    }
}

impl TryFrom<String> for Age {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SpecError {
    #[error("there is no learner `{name}`; there are {known}")]
    UnknownLearner { name: String, known: String },
    #[error("`{learner}` is for {tasks}, and the task is `{task}`, which {able} can do")]
    WrongTask { learner: String, tasks: String, task: Task, able: String },
    #[error("`{learner}` only learns online; {able} have a batch fit")]
    NoBatchFit { learner: String, able: String },
    #[error("`{key}` needs one target to be learned, which the task `{task}` does not have")]
    NeedsOneTarget { key: &'static str, task: Task },
    #[error("`{learner}` has no setting `{key}`; it has {known}")]
    UnknownSetting { learner: String, key: String, known: String },
    #[error("`{key}` cannot be `{value}`: it must be {wanted}")]
    BadValue { key: String, value: String, wanted: String },
    #[error("`{key}` is only for the task `decide`, and this one is `{task}`")]
    NotABandit { key: &'static str, task: Task },
    #[error("`{key}` is for events that wait for a label, which those of the task `{task}` do not")]
    NotForLabels { key: &'static str, task: Task },
}
