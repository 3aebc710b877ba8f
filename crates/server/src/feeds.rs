//! The consumers that bring Kafka's records to models.
#![allow(dead_code)]

use std::sync::Arc;

use eddy_stream::StoredModel;
use eddy_stream::topics::{Records, Taken};

use crate::model::{Desk, Handle};
use crate::models::Models;
use crate::problem::Problem;

pub fn take(_: &mut StoredModel, _: Option<&Desk>, _: &Records) -> Result<Taken, Problem> {
    let _ = (Handle::take_records, Desk::reward_all);
    Err(Problem::unusable("this build has no Kafka client"))
}

#[derive(Default)]
pub struct Feeds {}

impl Feeds {
    pub fn start(&mut self, _: &Arc<Models>) -> std::io::Result<()> {
        Ok(())
    }

    pub async fn stop(self) {}
}
