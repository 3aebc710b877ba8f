//! The command line.

mod spec;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};
use eddy_core::Task;

use eddy_core::batch::MOST_ROWS;

use eddy_core::spec::{DateOrder, GuardMode};
use eddy_formats::Format;
use eddy_formats::value::DecimalMark;
use eddy_lab::faults::Fault;
use eddy_lab::games::{Contender, Feedback};
use eddy_lab::validate::Split;
use eddy_stream::orders::Listing;
use eddy_stream::when::{self, Age};
use jiff::Timestamp;

use crate::console::LogFormat;
pub use spec::{ColumnTypes, SpecArgs};

/// Online learning you can undo.
#[derive(Parser)]
#[command(name = "eddy", version, after_help = "Start with `eddy demo`.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Global {
    /// Where models are kept [default: eddy-data]
    #[arg(long, global = true, value_name = "DIR", env = "EDDY_STORE")]
    pub store: Option<PathBuf>,
    /// A TOML file of settings and model specs
    #[arg(long, global = true, value_name = "FILE", env = "EDDY_CONFIG")]
    pub config: Option<PathBuf>,
    /// Act on a server's models, and not on a store
    #[arg(long, global = true, value_name = "URL", env = "EDDY_SERVER", hide_env_values = true)]
    pub server: Option<String>,
    /// The server's token; the variable keeps it out of the list of processes
    #[arg(long, global = true, env = "EDDY_TOKEN", hide_env_values = true, hide_short_help = true)]
    pub token: Option<String>,
    /// PEM certificates to trust for the server, in place of the public ones
    #[arg(long, global = true, value_name = "FILE", env = "EDDY_CA", hide_short_help = true)]
    pub ca: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Threads that read input, and grow a forest; the result is the same for any number [default: one a core, up to 8]
    #[arg(long, global = true, value_name = "N", env = "EDDY_THREADS")]
    pub threads: Option<NonZeroUsize>,
    /// Force a vector level: scalar, sse2, sse4.2, avx2, avx512 or neon
    #[arg(long, global = true, value_name = "LEVEL", env = "EDDY_SIMD", hide_short_help = true)]
    pub simd: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch the guard catch a burst of bad data and repair a model, with no set-up
    Demo(Demo),
    /// Test-then-train on a file, storing nothing
    #[command(after_help = "Example: eddy eval orders.csv --target returned")]
    Eval {
        #[command(flatten)]
        input: InputArgs,
        #[command(flatten)]
        run: RunArgs,
        #[command(flatten)]
        split: SplitArgs,
    },
    /// Weigh a frozen model against a refitted and an online one, on a file or a stored model's journal
    #[command(after_help = "Example: eddy compare orders.csv --target returned --report compare.html")]
    Compare(Compare),
    /// Make a new model by replaying another's journal under a changed spec
    #[command(after_help = "Example: eddy fork returns returns-online --update online")]
    Fork {
        name: String,
        new: String,
        #[command(flatten)]
        spec: SpecArgs,
    },
    /// Test-then-train on a file, journalled, versioned and guarded
    #[command(after_help = "Example: eddy learn returns orders.csv --target returned")]
    Learn(Learn),
    /// Give labels to the events that wait for them, from a file of ids and targets
    #[command(after_help = "Example: eddy label fraud chargebacks.csv")]
    Label(Label),
    /// Write a model's predictions for a file as CSV
    #[command(after_help = "Example: eddy predict returns new.csv > predictions.csv")]
    Predict(Predict),
    /// Show what a model has learned: weights, rules or centres, and the influence of each input
    #[command(after_help = "Example: eddy inspect returns")]
    Inspect {
        name: String,
        /// The most rows of each table
        #[arg(long, value_name = "N", default_value_t = eddy_stream::inspect::USUAL_ROWS)]
        top: usize,
    },
    /// Show a model's state and scores, or list the models
    Status { name: Option<String> },
    /// Show a model's versions, its incidents and what was done to it
    History { name: String },
    /// Write journalled events as JSON Lines
    #[command(after_help = "Example: eddy events returns | eddy eval - --like returns")]
    Events(Events),
    /// Take a version now
    Snapshot {
        name: String,
        /// Keep it for good
        #[arg(long)]
        pin: bool,
        /// Let go of a pinned version
        #[arg(long, value_name = "VERSION", conflicts_with = "pin")]
        unpin: Option<u64>,
        #[command(flatten)]
        action: ActionArgs,
    },
    /// Go back to a version or a time; `release` undoes it
    #[command(after_help = "Example: eddy rollback returns --to \"2h ago\"")]
    Rollback {
        name: String,
        /// A version number, or a time
        #[arg(long, value_name = "VERSION|TIME")]
        to: String,
        /// Go by the model's time column, and not by arrival
        #[arg(long)]
        event_time: bool,
        #[command(flatten)]
        action: ActionArgs,
    },
    /// Take past events out, and keep all that was learned from the others
    #[command(after_help = "Example: eddy quarantine returns --where source=partner-7 --since \"2h ago\"")]
    Quarantine {
        name: String,
        /// The events that this incident is about, which ends it if it is open
        #[arg(long, value_name = "ID", conflicts_with = "FilterArgs")]
        incident: Option<u64>,
        #[command(flatten)]
        filter: FilterArgs,
        #[command(flatten)]
        action: ActionArgs,
    },
    /// Lift a quarantine or undo a rollback
    Release {
        name: String,
        /// The quarantine's number, as `status` shows it
        id: u64,
        #[command(flatten)]
        action: ActionArgs,
    },
    /// Quarantine matching events as they arrive, until `unblock`
    #[command(after_help = "Example: eddy block fraud --where source=partner-7 --since \"6h ago\"")]
    Block {
        name: String,
        /// Events with this value in this column; repeat it for more
        #[arg(long = "where", value_name = "COL=VALUE", required = true)]
        conditions: Vec<String>,
        /// Also take those that have arrived since then
        #[arg(long, value_name = "TIME", value_parser = when::instant)]
        since: Option<Timestamp>,
        #[command(flatten)]
        action: ActionArgs,
    },
    /// Let new events past a block; what it took stays out until `release`
    #[command(after_help = "Example: eddy unblock fraud 1")]
    Unblock {
        name: String,
        /// The block's number, as `status` shows it
        id: u64,
        #[command(flatten)]
        action: ActionArgs,
    },
    /// Stop learning, while serving and journalling go on
    Pause {
        name: String,
        #[command(flatten)]
        action: ActionArgs,
    },
    /// Learn what came during a pause, and go on
    Resume {
        name: String,
        #[command(flatten)]
        action: ActionArgs,
    },
    /// Remove events for good, from the journal and from every version
    #[command(after_help = "Example: eddy erase fraud --where customer=c-17 --yes")]
    Erase {
        name: String,
        /// Events with this value in this column; repeat it for more
        #[arg(long = "where", value_name = "COL=VALUE", required = true)]
        conditions: Vec<String>,
        /// It cannot be undone, so without this it only counts them
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        action: ActionArgs,
    },
    /// Set the chance from which the positive class is the answer; nothing is relearned
    #[command(after_help = "Example: eddy threshold fraud 0.2")]
    Threshold {
        name: String,
        threshold: f64,
        #[command(flatten)]
        action: ActionArgs,
    },
    /// Settle an open incident as a real change, and serve what was learned from it
    Accept {
        name: String,
        #[command(flatten)]
        action: ActionArgs,
    },
    /// Set the share of a bandit's decisions that its policy gets, beside your rule
    #[command(after_help = "Example: eddy rollout coupons 0.25")]
    Rollout {
        name: String,
        /// From 0, at which it only watches and learns, to 1
        #[arg(value_parser = share)]
        share: f64,
        #[command(flatten)]
        action: ActionArgs,
    },
    /// Estimate what another policy would have earned on a log of decisions, or on a stored bandit's
    #[command(
        after_help = "Example: eddy ope log.csv --action item --reward click --probability p --policy uniform"
    )]
    Ope(Ope),
    /// Find clusters, maps and association rules in a file or a stored model, and write a report
    #[command(after_help = "Example: eddy explore orders.csv --target returned")]
    Explore(crate::commands::explore::Explore),
    /// Check every checksum, replay the journal and compare fingerprints
    Verify { name: String },
    /// Write a version and its spec as one file
    Export {
        name: String,
        /// The file to write, or - for standard output
        file: PathBuf,
        /// Export this version, and not the newest
        #[arg(long)]
        version: Option<u64>,
    },
    /// Start a new model from an exported file
    Import {
        name: String,
        /// The file to read, or - for standard input
        file: PathBuf,
    },
    /// Write a simulated stream, or your own with faults in it; or play a bandit's scenario
    #[command(
        after_help = "Example: eddy simulate orders --events 50000 --fault flipped:20001-21000 > orders.csv"
    )]
    Simulate(Simulate),
    /// Rehearse faults on a throwaway model, or run replay tests
    #[command(after_help = "Example: eddy drill config/drills/*.toml")]
    Drill(Drills),
    /// List the learners and the explorers, with their settings
    Learners {
        /// Write the tables of the manual
        #[arg(long)]
        markdown: bool,
    },
    /// Serve every model in the store over HTTP
    #[command(
        after_help = "Tokens come from EDDY_APP_TOKEN and EDDY_ADMIN_TOKEN, or from files that --config names."
    )]
    Serve(Serve),
    /// Copy models to a new store and verify them; it is safe while they learn
    Backup {
        folder: PathBuf,
        /// [default: all]
        names: Vec<String>,
    },
    /// Work with a configuration file
    #[command(subcommand)]
    Config(ConfigCommand),
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Check its keys, specs, tokens and certificates, and start nothing
    Check {
        /// [default: that of --config]
        file: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Demo {
    /// Serve the console, with a classifier and a bandit on live simulated traffic
    #[arg(long)]
    pub serve: bool,
    /// Where to serve it [default: 127.0.0.1:7070]
    #[arg(long, value_name = "ADDR", requires = "serve")]
    pub listen: Option<std::net::SocketAddr>,
}

#[derive(Args, Default)]
pub struct Serve {
    /// Any address but loopback needs tokens [default: 127.0.0.1:7070]
    #[arg(long, value_name = "ADDR", env = "EDDY_LISTEN")]
    pub listen: Option<std::net::SocketAddr>,
    /// Be one of several replicas, whose journal is on JetStream at nats://HOST:PORT; the variable keeps a password out of the list of processes
    #[arg(long, value_name = "URLS", env = "EDDY_JOURNAL", hide_env_values = true)]
    pub journal: Option<String>,
    /// Replicas of one group serve the same models [default: default]
    #[arg(long, value_name = "NAME", env = "EDDY_GROUP")]
    pub group: Option<String>,
    /// A certificate chain, as PEM
    #[arg(long, value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    #[arg(long, value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// text or json [default: text]
    #[arg(long, value_name = "FORMAT", env = "EDDY_LOG")]
    pub log: Option<LogFormat>,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|rate| (0.01..=1e9).contains(rate))
        .ok_or("expected events a second, of at least 0.01")
}

fn days(text: &str) -> Result<std::ops::RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let days = first
        .parse()
        .ok()
        .zip(last.parse().ok())
        .filter(|&(first, last)| (1..=last).contains(&first) && last <= 100_000);
    days.map(|(first, last)| first..=last).ok_or("expected a day or a range of them, such as 31 or 1-30")
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a share from 0 to 1")
}

#[derive(Args)]
pub struct Compare {
    /// How many labelled events the frozen model is fitted on [default: a fifth]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MOST_ROWS as i64))]
    pub frozen: Option<u32>,
    /// How many lie between refits [default: a twentieth]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MOST_ROWS as i64))]
    pub refit: Option<u32>,
    /// Write a page with charts
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    pub spec: SpecArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Train, then test")]
#[command(group = clap::ArgGroup::new("validation").args(["split", "sweep"]).multiple(true).conflicts_with("predictions"))]
pub struct SplitArgs {
    /// holdout:0.3, kfold:5 or time:5: give training and test scores, and the gap between them
    #[arg(long)]
    pub split: Option<Split>,
    /// Draw that gap against a setting, as in depth=1,2,4,8
    #[arg(long, value_name = "KEY=A,B,C", value_parser = sweep)]
    pub sweep: Option<(String, Vec<String>)>,
    /// Write it as a page
    #[arg(long, value_name = "FILE", requires = "validation")]
    pub report: Option<PathBuf>,
}

fn sweep(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (key, values) = text.split_once('=').ok_or("expected KEY=A,B,C, such as depth=1,2,4,8")?;
    Ok((key.trim().into(), values.split(',').map(|value| value.trim().into()).collect()))
}

#[derive(Args)]
pub struct Ope {
    /// uniform, baseline, action:ID, or learned, which learns as it goes under the spec; an explorer's name is that too
    #[arg(long, default_value = "learned")]
    pub policy: String,
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    pub spec: SpecArgs,
}

#[derive(Args)]
pub struct Predict {
    pub name: String,
    /// Predict with this version, and not the newest
    #[arg(long)]
    pub version: Option<u64>,
    /// Add the inputs that moved each prediction most: three, or as in --explain=5
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "3")]
    pub explain: Option<NonZeroUsize>,
    /// With an autoencoder: add the numeric columns, with their gaps filled in
    #[arg(long)]
    pub fill: bool,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
pub struct Learn {
    pub name: String,
    /// Learn the file from its start, even if it has been learned before
    #[arg(long)]
    pub again: bool,
    /// off, alert or repair: what to do about bad data; it is remembered [default: repair]
    #[arg(long, value_name = "MODE")]
    pub guard: Option<GuardMode>,
    /// The most events for which the guard disbelieves labels; it is remembered [default: grows with the history]
    #[arg(long, value_name = "EVENTS")]
    pub hold: Option<u64>,
    /// How long events stay repairable; it is remembered [default: 30d]
    #[arg(long, value_name = "AGE")]
    pub keep_for: Option<Age>,
    /// The most journal to keep; it is remembered [default: 20GiB]
    #[arg(long, value_name = "SIZE")]
    pub keep_size: Option<ByteSize>,
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Args)]
pub struct Label {
    pub name: String,
    /// Give every id this label, for a file that holds none
    #[arg(long, value_name = "LABEL", allow_hyphen_values = true)]
    pub value: Option<String>,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
pub struct Events {
    pub name: String,
    /// Include quarantined events, marked with `_quarantine`
    #[arg(long)]
    pub quarantined: bool,
    /// Include rejected rows, marked with `_rejected`
    #[arg(long)]
    pub rejected: bool,
    /// Add each event's number and time of arrival, as `_event` and `_arrived`
    #[arg(long)]
    pub numbered: bool,
    /// jsonl, or for a bandit dsjson [default: jsonl]
    #[arg(long)]
    pub format: Option<Format>,
    #[command(flatten)]
    pub filter: FilterArgs,
}

#[derive(Args)]
pub struct Simulate {
    /// orders, churn, demand, tickets, customers or fraud; for a bandit coupons, abc or gridworld; or a file of your own
    #[arg(value_name = "SCENARIO|FILE")]
    pub stream: String,
    /// [default: 10000, or the whole file]
    #[arg(long, value_name = "N")]
    pub events: Option<u64>,
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// What to write: csv, tsv, jsonl or dsjson [default: csv; jsonl for a file that is not a table; scores for a bandit]
    #[arg(long)]
    pub format: Option<Format>,
    /// Such as flipped:2001-3000 or unit:2001-3000,column=amount,where=source=app; repeat it for more
    ///
    /// Faults: flipped, shuffled, stuck, unit, zeroed, missing, wild, duplicates. Drift: abrupt, gradual, recurring.
    /// Keys: column, where, share, factor, value, copies.
    #[arg(long = "fault", visible_alias = "drift", value_name = "KIND:EVENTS[,KEY=VALUE]")]
    pub faults: Vec<Fault>,
    /// Send it to a server, or to one model's URL; the model is made if it is not there
    #[arg(long, value_name = "URL", conflicts_with = "format")]
    pub to: Option<String>,
    /// Events a second [default: as fast as it takes them]
    #[arg(long, value_name = "N", requires = "to", value_parser = rate)]
    pub rate: Option<f64>,
    /// For fraud: only the orders of these days, with the chargebacks that are known after the last
    #[arg(long, value_name = "A-B", conflicts_with = "events", value_parser = days)]
    pub days: Option<std::ops::RangeInclusive<u64>>,
    /// With --days: in their place, the chargebacks that are reported on those days
    #[arg(long, requires = "days", conflicts_with_all = ["faults", "to"])]
    pub labels: bool,
    /// A file's column of labels
    #[arg(long, value_name = "COL")]
    pub target: Option<String>,
    /// classify or regress; decide plays a file's classes as actions [default: guessed]
    #[arg(long)]
    pub task: Option<Task>,
    #[command(flatten)]
    pub play: Play,
}

#[derive(Args)]
#[command(next_help_heading = "For a bandit")]
pub struct Play {
    /// Such as epsilon,epsilon=0.2; repeat it for more [default: all, or squarecb for a log or a server]
    #[arg(long = "explorer", value_name = "NAME[,KEY=VALUE]")]
    pub explorers: Vec<Contender>,
    /// Give the mean over this many seeds
    #[arg(long, value_name = "N")]
    pub runs: Option<NonZeroU64>,
    /// Start beside the scenario's rule, and give the policy these shares in stages of equal length
    #[arg(long, value_name = "SHARES", value_delimiter = ',', value_parser = share)]
    pub rollout: Vec<f64>,
    /// rewards or preferences [default: rewards]
    #[arg(long)]
    pub feedback: Option<Feedback>,
    /// How many decisions are made before a reward is learned [default: 0]
    #[arg(long, value_name = "N")]
    pub delay: Option<usize>,
}

impl Play {
    pub fn is_given(&self) -> bool {
        let Self { explorers, runs, rollout, feedback, delay } = self;
        !explorers.is_empty()
            || runs.is_some()
            || !rollout.is_empty()
            || feedback.is_some()
            || delay.is_some()
    }
}

#[derive(Args)]
pub struct Drills {
    /// Drills, as TOML
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Write the fingerprint and metrics that each replay test comes to into its file
    #[arg(long)]
    pub bless: bool,
    /// off, alert or repair, in place of each drill's own
    #[arg(long, value_name = "MODE", conflicts_with = "bless")]
    pub guard: Option<GuardMode>,
    /// With --server: events a second during a fault
    #[arg(long, value_name = "N", default_value = "20", value_parser = rate)]
    pub rate: f64,
    /// With --server: the guard only alerts, the fault flows until you stop it, and the drill times your repair
    #[arg(long, conflicts_with_all = ["bless", "guard"])]
    pub manual: bool,
    /// How long a manual drill waits for that
    #[arg(long, value_name = "AGE", default_value = "30m")]
    pub within: Age,
    /// Where to write the report
    #[arg(long, value_name = "FILE", default_value = "eddy-drills.html")]
    pub html: PathBuf,
    /// Where to write the results as JUnit XML
    #[arg(long, value_name = "FILE", default_value = "eddy-drills.xml")]
    pub junit: PathBuf,
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// A file, which may be compressed with gzip or zstd, or - for standard input; for `learn`, also kafka://BROKERS/TOPIC
    #[arg(help_heading = None::<&str>)]
    pub file: PathBuf,
    /// csv, tsv, jsonl, vw, libsvm or dsjson [default: by its name or first line]
    #[arg(long)]
    pub format: Option<Format>,
    /// Wait at the end of the file for more lines, until interrupted
    #[arg(long)]
    pub follow: bool,
    /// Such as latin1, when it is neither UTF-8 nor UTF-16 with a byte-order mark
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// point or comma: what marks decimals, when the first rows do not show it
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<DecimalMark>,
    /// dmy or mdy: how to read 01/02/2024, when the first rows do not show it
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
}

/// What `eval` and `learn` share.
#[derive(Args)]
pub struct RunArgs {
    /// Write what was predicted for each event, before it was learned, as CSV
    #[arg(long, value_name = "FILE", help_heading = None::<&str>)]
    pub predictions: Option<PathBuf>,
    #[command(flatten)]
    pub spec: SpecArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Which events (all must hold)")]
pub struct FilterArgs {
    /// Event numbers, such as 20001-21000, 7,9 or 500- (to the end)
    #[arg(long, value_name = "A-B")]
    events: Option<String>,
    /// Events with this value in this column; repeat it for more
    #[arg(long = "where", value_name = "COL=VALUE")]
    conditions: Vec<String>,
    /// RFC 3339, or such as "2h ago"
    #[arg(long, value_name = "TIME", value_parser = when::instant)]
    since: Option<Timestamp>,
    #[arg(long, value_name = "TIME", value_parser = when::instant)]
    until: Option<Timestamp>,
    /// Go by the model's time column, and not by arrival
    #[arg(long)]
    event_time: bool,
}

impl From<FilterArgs> for Listing {
    fn from(FilterArgs { events, conditions, since, until, event_time }: FilterArgs) -> Self {
        let [since, until] = [since, until].map(|time| time.map(|time| time.to_string()));
        Listing { events, conditions, since, until, event_time, ..Listing::default() }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Record")]
pub struct ActionArgs {
    /// Show the result, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Why, for the history
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Who, for the history [default: your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl ActionArgs {
    /// Whether it is a dry run, why, and who.
    pub fn record(self) -> (bool, Option<String>, Option<String>) {
        let user = || ["USER", "LOGNAME", "USERNAME"].iter().find_map(|name| std::env::var(name).ok());
        (self.dry_run, self.reason, self.by.or_else(user))
    }
}
