//! The flags of a spec.

use std::collections::BTreeMap;

use clap::Args;
use eddy_core::Task;
use eddy_core::bandit::{Combine, Explorer};
use eddy_core::batch::Update;
use eddy_core::rules::Rule;
use eddy_core::spec::{Age, Options, Setting};

use super::share;
use crate::failure::Refusal;

#[derive(Args)]
#[command(next_help_heading = "Spec")]
pub struct SpecArgs {
    /// Use the spec of a stored model, or of a [models.NAME] table
    #[arg(long, value_name = "NAME")]
    pub like: Option<String>,
    /// The column to predict, or for many labels a list; for cluster and anomaly it is only scored against
    #[arg(long, value_name = "COL")]
    target: Option<String>,
    /// classify, regress, multilabel, cluster, anomaly, reduce or decide [default: guessed]
    #[arg(long)]
    task: Option<Task>,
    /// See `eddy learners`; `eval` compares several [default: linear, kmeans, half-space or pca, by the task]
    #[arg(long = "learner", value_name = "NAME", value_delimiter = ',')]
    pub learners: Vec<String>,
    /// A setting of the learner or the explorer; repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    set: Vec<(String, Setting)>,
    /// online; frozen:N for one batch fit on the first N labelled events; or refit:N for one every N [default: online]
    #[arg(long, value_name = "WHEN")]
    update: Option<Update>,
    /// For learners that draw at random
    #[arg(long)]
    seed: Option<u64>,
    /// The column that says when an event happened; its calendar parts are features
    #[arg(long, value_name = "COL")]
    time: Option<String>,
    /// Use the last N targets as features
    #[arg(long, value_name = "N")]
    lag: Option<u32>,
    #[command(flatten)]
    types: ColumnTypes,
    /// The column that says how much each row counts
    #[arg(long, value_name = "COL")]
    weight: Option<String>,
    /// The column with your own rule's prediction or action, to be scored beside the model
    #[arg(long, value_name = "COL")]
    baseline: Option<String>,
    /// The class that precision, recall and PR-AUC are about
    #[arg(long, value_name = "LABEL", allow_hyphen_values = true)]
    positive: Option<Setting>,
    /// Reject rows that break it: amount=0..5000, 'source=web|app' or id=required; repeat it for more
    #[arg(long = "rule", value_name = "COL=RULE", value_parser = rule)]
    rules: Vec<(String, Rule<Setting>)>,
    /// The column of ids: an event that comes again is learned once, and a label can find it later
    #[arg(long, value_name = "COL", help_heading = LATE)]
    id: Option<String>,
    /// How long every event waits for its label before it is learned, such as 7d
    #[arg(long, value_name = "AGE", help_heading = LATE)]
    label_window: Option<Age>,
    /// What it is learned with if none comes
    #[arg(long, value_name = "LABEL", help_heading = LATE, allow_hyphen_values = true)]
    default_target: Option<Setting>,
    /// The column that says when each label came, which eval and compare then wait for
    #[arg(long, value_name = "COL", help_heading = LATE)]
    label_time: Option<String>,
    /// The chance from which the positive class is the answer [default: the likeliest class is]
    #[arg(long, value_name = "P")]
    threshold: Option<f64>,
    /// A table's column of the actions that were shown [default: action]
    #[arg(long, value_name = "COL", help_heading = BANDIT)]
    action: Option<String>,
    /// Its column of rewards [default: reward]
    #[arg(long, value_name = "COL", help_heading = BANDIT, conflicts_with = "target")]
    reward: Option<String>,
    /// Its column of the probabilities that those actions had [default: probability]
    #[arg(long, value_name = "COL", help_heading = BANDIT)]
    probability: Option<String>,
    /// squarecb, epsilon, softmax, ucb, thompson or gradient [default: squarecb]
    #[arg(long, value_name = "NAME", help_heading = BANDIT)]
    explorer: Option<Explorer>,
    /// How long a served decision waits for its reward [default: 10m]
    #[arg(long, value_name = "AGE", help_heading = BANDIT)]
    reward_window: Option<Age>,
    /// What it is learned with if none comes: a number, or none [default: 0]
    #[arg(long, value_name = "N", help_heading = BANDIT, allow_hyphen_values = true)]
    default_reward: Option<Setting>,
    /// first or sum: what becomes of several [default: first]
    #[arg(long, value_name = "HOW", help_heading = BANDIT)]
    rewards: Option<Combine>,
    /// The policy's share beside your rule [default: 1]
    #[arg(long, value_name = "SHARE", help_heading = BANDIT, value_parser = share)]
    rollout: Option<f64>,
}

#[derive(Args)]
pub struct ColumnTypes {
    /// Columns to read as numbers
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub numeric: Vec<String>,
    /// Columns whose values are categories
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub categorical: Vec<String>,
    /// Columns to split into words
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub text: Vec<String>,
    /// Columns not to learn from; a stored model still journals them
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub ignore: Vec<String>,
}

const LATE: &str = "Spec of labels that come late";
const BANDIT: &str = "Spec of a bandit";

fn rule(text: &str) -> Result<(String, Rule<Setting>), String> {
    let (column, rule) = text.split_once('=').ok_or("expected COLUMN=RULE, such as amount=0..5000")?;
    Ok((column.trim().into(), rule.trim().parse()?))
}

fn setting(text: &str) -> Result<(String, Setting), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    let Ok(value) = value.trim().parse();
    Ok((key.trim().into(), value))
}

impl SpecArgs {
    /// For the commands that have one model.
    pub fn check_one_learner(&self) -> Result<(), Refusal> {
        match self.learners.len() {
            0 | 1 => Ok(()),
            _ => Err(Refusal::new("a model has one learner")
                .hint("`eddy eval` compares several, and `auto` blends four")),
        }
    }

    pub fn options(&self) -> Options {
        let mut rules = BTreeMap::<_, Rule<Setting>>::new();
        for (column, rule) in self.rules.clone() {
            rules.entry(column).or_default().extend(rule);
        }
        Options {
            target: self.target.clone(),
            task: self.task,
            learner: self.learners.first().cloned(),
            set: self.set.iter().cloned().collect(),
            update: self.update,
            seed: self.seed,
            lag: self.lag,
            time: self.time.clone(),
            positive: self.positive.clone(),
            weight: self.weight.clone(),
            baseline: self.baseline.clone(),
            numeric: self.types.numeric.clone(),
            categorical: self.types.categorical.clone(),
            text: self.types.text.clone(),
            ignore: self.types.ignore.clone(),
            rules,
            action: self.action.clone(),
            reward: self.reward.clone(),
            probability: self.probability.clone(),
            explorer: self.explorer,
            reward_window: self.reward_window,
            default_reward: self.default_reward.clone(),
            rewards: self.rewards,
            rollout: self.rollout,
            id: self.id.clone(),
            label_window: self.label_window,
            default_target: self.default_target.clone(),
            label_time: self.label_time.clone(),
            threshold: self.threshold,
            ..Options::default()
        }
    }
}
