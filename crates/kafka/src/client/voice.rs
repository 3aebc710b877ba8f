//! librdkafka's complaints, with no secrets in them and not too often.

use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::lock;
use crate::Error;

const QUIET: Duration = Duration::from_secs(30);

pub struct Voice {
    model: String,
    secrets: Arc<[String]>,
    spoke: Mutex<Option<Instant>>,
    /// What last went wrong with a connection. A request that fails for it says only that time ran out.
    cause: Mutex<Option<String>>,
}

impl Voice {
    pub fn new(model: &str, secrets: Arc<[String]>) -> Self {
        Self { model: model.into(), secrets, spoke: Mutex::default(), cause: Mutex::default() }
    }

    pub fn redact(&self, text: String) -> String {
        self.secrets.iter().fold(text, |text, secret| text.replace(secret, "[secret]"))
    }

    pub fn warn(&self, what: impl Display) {
        let mut spoke = lock(&self.spoke);
        if spoke.is_none_or(|then| then.elapsed() >= QUIET) {
            *spoke = Some(Instant::now());
            tracing::warn!(model = self.model, "Kafka: {}", self.redact(what.to_string()));
        }
    }

    pub fn failure(&self, error: impl Display) -> Error {
        Error::Kafka(self.redact(lock(&self.cause).take().unwrap_or_else(|| error.to_string())))
    }
}

/// For a client that only complains, by way of the `voice` that it has.
macro_rules! speaks_through_its_voice {
    ($context:ty) => {
        impl rdkafka::ClientContext for $context {
            fn log(&self, _: rdkafka::config::RDKafkaLogLevel, _: &str, _: &str) {}

            fn error(&self, _: rdkafka::error::KafkaError, reason: &str) {
                self.voice.warn(reason);
            }
        }
    };
}
pub(super) use speaks_through_its_voice;

/// On its own it keeps the cause for [`failure`](Voice::failure), and says nothing.
impl ClientContext for Voice {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *lock(&self.cause) = Some(reason.into());
        }
    }
}

impl ConsumerContext for Voice {}
