//! `learn` from a Kafka topic.

use anyhow::Result;
use eddy_core::Spec;
use eddy_core::spec::Options;

use super::Context;
use crate::args::Learn;
use crate::reading::Reading;

pub fn learn(
    context: &Context,
    _: &Learn,
    (url, _): (&str, &Reading),
    _: (Option<Spec>, Options),
) -> Result<()> {
    eddy_kafka::Cluster::new(&context.config.kafka.at(url)?.0)?;
    Ok(())
}
