//! Kafka as a source and a sink.

mod settings;

pub use settings::{Feed, SCHEME, Settings};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unusable(String),
}

pub struct Cluster;

impl Cluster {
    pub fn new(_: &Settings) -> Result<Self, Error> {
        Err(Error::Unusable("this build has no Kafka client".into()))
    }
}
