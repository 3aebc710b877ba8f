//! The `[kafka]` table, and `kafka://` addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use eddy_core::Spec;
use eddy_core::spec::Setting;
use eddy_stream::when::Age;
use serde::Deserialize;

use crate::Error;

pub const SCHEME: &str = "kafka://";
const LONGEST_TOPIC: usize = 249;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `HOST:PORT`, with commas between several.
    pub brokers: String,
    /// librdkafka's properties, and the files that hold the values of others.
    pub client: BTreeMap<String, Setting>,
    pub secret_files: BTreeMap<String, PathBuf>,
    pub models: BTreeMap<String, Feed>,
}

/// Any property may be a secret.
impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings").field("models", &self.models).finish_non_exhaustive()
    }
}

/// One model's topics.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Feed {
    pub events: Option<String>,
    #[serde(alias = "rewards")]
    pub labels: Option<String>,
    pub predictions: Option<String>,
    pub rejected: Option<String>,
    /// Where offsets are committed. By default `eddy-NAME`.
    pub group: Option<String>,
    /// Join the group and read only a share of the partitions. It is for replicas of one journal.
    pub shared: bool,
    /// By how much a label may have been produced before its event.
    pub label_patience: Option<Age>,
    /// Raising a topic's makes its records new.
    pub generations: BTreeMap<String, u32>,
}

fn unusable<T>(reason: impl Into<String>) -> Result<T, Error> {
    Err(Error::Unusable(reason.into()))
}

fn check_brokers(brokers: &str) -> Result<(), Error> {
    match brokers {
        "" => unusable("no Kafka brokers are named"),
        _ if brokers.contains('@') => unusable(
            "a broker's address takes no user or password; set EDDY_KAFKA_SASL_USERNAME and EDDY_KAFKA_SASL_PASSWORD",
        ),
        _ => Ok(()),
    }
}

impl Feed {
    /// Checks that the topics are of use to a model with this spec.
    pub fn check_model(&self, spec: &Spec) -> Result<(), Error> {
        match spec.bandit {
            Some(_) if self.predictions.is_some() => {
                unusable("a bandit's events are past decisions, so it writes no predictions")
            }
            None if self.events.is_some() && self.labels.is_some() && spec.id.is_none() => {
                unusable("labels find their events by id, so the model needs an `id` column")
            }
            _ => Ok(()),
        }
    }

    fn check(&self) -> Result<(), Error> {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
        let mut seen = BTreeSet::new();
        for topic in [&self.events, &self.labels, &self.predictions, &self.rejected].into_iter().flatten() {
            if !(1..=LONGEST_TOPIC).contains(&topic.len()) || !topic.chars().all(is_allowed) {
                return unusable(format!(
                    "a topic's name has 1 to {LONGEST_TOPIC} letters, digits, `.`, `_` or `-`"
                ));
            } else if !seen.insert(topic) {
                return unusable(format!("the topic `{topic}` is named for two uses"));
            }
        }
        let is_read =
            |topic: &String| [&self.events, &self.labels].iter().any(|read| read.as_ref() == Some(topic));
        match self.generations.keys().find(|topic| !is_read(topic)) {
            Some(topic) => unusable(format!("`generations` names `{topic}`, which is not read")),
            None if self.events.is_none() && self.labels.is_none() => {
                unusable("no topic is named to read from")
            }
            None => Ok(()),
        }
    }
}

impl Settings {
    /// Makes the files that it names relative to `folder`.
    pub fn resolve_paths(&mut self, folder: &Path) {
        self.secret_files.values_mut().for_each(|file| *file = folder.join(&file));
        for (key, value) in &mut self.client {
            // `probe` asks librdkafka to look for the system's authorities.
            if key.ends_with(".location") && value.to_string() != "probe" {
                *value = Setting::Word(folder.join(value.to_string()).to_string_lossy().into());
            }
        }
    }

    /// Checks all that can be checked without a broker.
    pub fn check(&self) -> Result<(), Error> {
        if self.models.is_empty() {
            return Ok(());
        }
        check_brokers(&self.brokers)?;
        for (name, feed) in &self.models {
            feed.check()
                .or_else(|error| unusable(format!("[kafka.models.{name}] cannot be used: {error}")))?;
        }
        crate::Cluster::new(self).map(drop)
    }

    /// The settings and the topics for `kafka://BROKERS/TOPIC?KEY=VALUE`. Errors never repeat the address.
    pub fn at(&self, address: &str) -> Result<(Self, Feed), Error> {
        let address = address.strip_prefix(SCHEME).unwrap_or(address);
        address.contains('@').then(|| check_brokers(address)).transpose()?;
        let (place, query) = address.split_once('?').unwrap_or((address, ""));
        let Some((brokers, topic)) = place.split_once('/') else {
            return unusable(format!("the address names no topic; write it as {SCHEME}BROKERS/TOPIC"));
        };
        let brokers = if brokers.is_empty() { &self.brokers } else { brokers };
        check_brokers(brokers)?;
        let feed: Feed = serde_html_form::from_str(query)
            .or_else(|error| unusable(format!("the address cannot be used: {error}")))?;
        if feed.events.is_some() || feed.shared {
            return unusable("`events` and `shared` are for a server's configuration");
        }
        let feed = Feed { events: Some(topic.into()), ..feed };
        feed.check().map(|()| (Self { brokers: brokers.into(), ..self.clone() }, feed))
    }
}
