//! librdkafka's settings: Eddy's defaults, then the configuration, its secret files and the environment.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::ClientConfig;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::error::KafkaError;

use super::voice::Voice;
use crate::{Error, Settings};

const VARIABLE_PREFIX: &str = "EDDY_KAFKA_";
/// Only these come from the environment, where Kubernetes also puts the addresses of services.
const FROM_VARIABLES: [&str; 3] = ["sasl.", "ssl.", "security."];
const SECRET_WORDS: [&str; 6] = ["password", "passphrase", "secret", "key.pem", "jaas", "oauthbearer.config"];
/// The promise that each record is taken once rests on these, or they have keys of their own.
const RESERVED: [&str; 9] = [
    "bootstrap.servers",
    "metadata.broker.list",
    "group.id",
    "enable.auto.commit",
    "auto.commit.enable",
    "enable.auto.offset.store",
    "auto.offset.reset",
    "enable.partition.eof",
    "transactional.id",
];

/// How to reach some brokers.
pub struct Cluster {
    properties: BTreeMap<String, String>,
    secrets: Arc<[String]>,
}

impl Cluster {
    /// Checks the properties, and connects to nothing.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let mut properties: BTreeMap<_, _> =
            settings.client.iter().map(|(key, value)| (key.clone(), value.to_string())).collect();
        for (key, file) in &settings.secret_files {
            let text = std::fs::read_to_string(file)
                .map_err(|error| Error::Unusable(format!("cannot read the file for `{key}`: {error}")))?;
            properties.insert(key.clone(), text.trim_end_matches(['\r', '\n']).into());
        }
        properties.extend(std::env::vars_os().filter_map(|(name, value)| {
            let key = name.to_str()?.strip_prefix(VARIABLE_PREFIX)?.to_lowercase().replace('_', ".");
            let is_meant = FROM_VARIABLES.iter().any(|start| key.starts_with(start)) && !value.is_empty();
            Some((key, value.into_string().ok()?)).filter(|_| is_meant)
        }));
        let is_reserved = |key: &&String| RESERVED.contains(&key.strip_prefix("topic.").unwrap_or(key));
        if let Some(key) = properties.keys().find(is_reserved) {
            return Err(Error::Unusable(format!("the Kafka property `{key}` is Eddy's own to set")));
        }
        let is_secret = |key: &String| {
            settings.secret_files.contains_key(key) || SECRET_WORDS.iter().any(|word| key.contains(word))
        };
        let secrets = properties.iter().filter(|(key, value)| is_secret(key) && !value.is_empty());
        let secrets = secrets.map(|(_, value)| value.clone()).collect();
        properties.insert("bootstrap.servers".into(), settings.brokers.clone());
        let cluster = Self { properties, secrets };
        cluster.config(&[]).create_native_config().map_err(|error| cluster.refusal(error))?;
        Ok(cluster)
    }

    fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let given = self.properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let all = [("client.id", "eddy")].into_iter().chain(defaults.iter().copied()).chain(given);
        all.map(|(key, value)| (key.into(), value.into())).collect()
    }

    fn refusal(&self, error: KafkaError) -> Error {
        let reason = match error {
            // Its own message ends with the value.
            KafkaError::ClientConfig(_, reason, key, _) => {
                format!("the Kafka property `{key}` cannot be used: {reason}")
            }
            other => format!("the Kafka properties cannot be used: {other}"),
        };
        Error::Unusable(self.voice("").redact(reason))
    }

    pub(super) fn voice(&self, model: &str) -> Voice {
        Voice::new(model, self.secrets.clone())
    }

    pub(super) fn connect<C: rdkafka::ClientContext, T: FromClientConfigAndContext<C>>(
        &self,
        defaults: &[(&str, &str)],
        context: C,
    ) -> Result<T, Error> {
        self.config(defaults).create_with_context(context).map_err(|error| self.refusal(error))
    }
}
