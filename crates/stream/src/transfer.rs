//! Moves a version between stores as one file.

use std::borrow::Cow;

use eddy_core::{Fingerprint, Model, Spec, codec};
use eddy_store::ModelDir;
use serde::{Deserialize, Serialize};

use crate::ledger::Cause;
use crate::{Error, StoredModel, Tally};

#[derive(Serialize, Deserialize)]
struct Exported<'a> {
    spec: Cow<'a, Spec>,
    events: u64,
    #[serde(with = "serde_bytes")]
    model: &'a [u8],
}

/// The export of a model that has learned nothing.
pub fn empty_export(spec: &Spec) -> Result<Vec<u8>, Error> {
    Ok(codec::seal(&Exported { spec: Cow::Borrowed(spec), events: 0, model: &Model::new(spec)?.to_bytes() }))
}

pub fn read_export(file: &[u8]) -> Result<(Spec, Model), Error> {
    let Exported { spec, model, .. } = codec::unseal(file)?;
    Ok((spec.into_owned(), Model::from_bytes(model)?))
}

impl StoredModel {
    /// A version, or the model as it is now, with its spec. It holds no events. With `serving`, now
    /// means the model that answers, which during an incident is only fit to predict.
    pub fn export(&mut self, version: Option<u64>, serving: bool) -> Result<(Fingerprint, Vec<u8>), Error> {
        let (events, model) = match version {
            Some(number) => (self.version(number)?.point.place.events, self.model_at(number)?.to_bytes()),
            None if serving => (self.ledger.tally.events, self.serving_model()?.to_bytes()),
            None => (self.ledger.tally.events, self.model()?.to_bytes()),
        };
        Ok((
            Fingerprint::of(&model),
            codec::seal(&Exported { spec: Cow::Borrowed(&self.ledger.spec), events, model: &model }),
        ))
    }

    /// Starts a new model from an export. Its events go on being numbered from where they were.
    pub fn import(dir: &ModelDir, file: &[u8]) -> Result<Self, Error> {
        Self::import_at(dir, file, jiff::Timestamp::now())
    }

    pub fn import_at(dir: &ModelDir, file: &[u8], time: jiff::Timestamp) -> Result<Self, Error> {
        let Exported { spec, events, model } = codec::unseal(file)?;
        let tally = Tally::after(&spec, events);
        Self::create_from(dir, &spec, Model::from_bytes(model)?, tally, (Cause::Imported, time))
    }
}
