//! What a build without librdkafka has in its place.

use std::sync::atomic::AtomicBool;

use crate::{Error, Run, Settings};

/// None can be made.
pub enum Cluster {}

impl Cluster {
    pub fn new(_: &Settings) -> Result<Self, Error> {
        Err(Error::Unusable(
            "this build has no Kafka client; use the container image, or build one with \
             `cargo install --locked --path crates/cli --features kafka`"
                .into(),
        ))
    }

    pub fn sample(&self, _topic: &str, _stop: &AtomicBool) -> Result<Vec<u8>, Error> {
        match *self {}
    }

    pub fn run(&self, _: &Run) -> Result<(), Error> {
        match *self {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_configured_topic_is_refused_with_how_to_get_the_client() {
        let (mut settings, feed) = Settings::default().at("kafka://127.0.0.1:1/orders").unwrap();
        settings.check().unwrap();
        settings.models.insert("m".into(), feed);
        assert!(settings.check().unwrap_err().to_string().contains("--features kafka"));
    }
}
