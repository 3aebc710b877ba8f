//! Every way of changing a model, as a value. Applying one reads no clock but the model's own, so
//! replicas that apply the same ones in the same order end alike.

use std::any::Any;

use axum::body::Bytes;
use eddy_bandit::{Credit, Decision};
use eddy_core::Spec;
use eddy_core::spec::{DateOrder, Options};
use eddy_formats::value::DecimalMark;
use eddy_formats::{Format, Input, ReadOptions, labelling};
use eddy_store::ModelDir;
use eddy_stream::admission::Bulk;
use eddy_stream::delivery::Id;
use eddy_stream::erase::Erase;
use eddy_stream::orders::Order;
use eddy_stream::waitlist::Wait;
use eddy_stream::{Error, Retention, StoredModel};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Event, Open};
use crate::problem::Problem;

/// What a model starts from.
#[derive(Clone, Serialize, Deserialize)]
pub enum Seed {
    Spec(Box<Spec>),
    Export(Bytes),
}

impl Seed {
    pub fn check(self) -> Result<Self, Problem> {
        match &self {
            Seed::Spec(spec) => drop(eddy_core::Model::new(spec).map_err(Error::from)?),
            Seed::Export(file) => match eddy_stream::read_export(file) {
                Err(Error::Codec(cause)) => {
                    return Err(Problem::unusable(format!("the file cannot be imported: {cause}")));
                }
                read => drop(read?),
            },
        }
        Ok(self)
    }

    pub fn plant(&self, dir: &ModelDir, time: Timestamp) -> Result<StoredModel, Error> {
        match self {
            Seed::Spec(spec) => StoredModel::create_at(dir, spec, time),
            Seed::Export(file) => StoredModel::import_at(dir, file, time),
        }
    }
}

/// Many rows, as they were posted.
#[derive(Serialize, Deserialize)]
pub struct Rows {
    pub body: Bytes,
    pub format: Format,
    pub decimal: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
}

impl Rows {
    fn into_input(self, columns: &[&str]) -> Result<Input, Problem> {
        let Self { body, format, decimal, date_order } = self;
        let options = ReadOptions { format: Some(format), decimal, date_order, ..ReadOptions::default() };
        Input::of(body, &options, columns)
            .map_err(|error| Problem::unusable(format!("the body cannot be used: {error}")))
    }
}

/// For what users write in more than one shape, which only a format that describes itself can hold.
mod as_json {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    pub fn serialize<S: Serializer>(value: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::to_string(value).map_err(ser::Error::custom)?.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: de::DeserializeOwned>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
pub enum Command {
    Event(Event),
    Label(Event),
    Wait(Id, Box<Wait>),
    Decide(Box<Decision>),
    Reward(Box<Credit>),
    Activate(String),
    Erase(#[serde(with = "as_json")] Box<Erase>),
    Records(std::sync::Arc<eddy_stream::topics::Records>),
    Change(Box<Change>),
}

/// Those that need nothing but the stored model, and gain nothing from being taken in groups.
#[derive(Serialize, Deserialize)]
pub enum Change {
    /// Each with the number of its line.
    Examples(Vec<u64>, Vec<Event>),
    /// With the ids of the request, and the moment up to which labels are known.
    Rows(Rows, Option<[Id; 2]>, Option<Timestamp>),
    /// With the label that all are given.
    Labels(Rows, Option<String>),
    Correct(Id, Wait),
    Order(#[serde(with = "as_json")] Order),
    Amend(#[serde(with = "as_json")] Box<Options>),
    Retain(Option<SignedDuration>, Option<u64>),
}

/// Its type follows from its command.
pub type Outcome = Box<dyn Any + Send>;

pub fn outcome<T: Send + 'static>(result: Result<T, impl Into<Problem>>) -> Result<Outcome, Problem> {
    Ok(Box::new(result.map_err(Into::into)?))
}

impl Change {
    pub fn adds_events(&self) -> bool {
        matches!(self, Change::Examples(..) | Change::Rows(..) | Change::Labels(..))
    }

    pub fn apply(self, open: &mut Open) -> Result<Outcome, Problem> {
        let (stored, threads) = (&mut open.stored, open.threads);
        match self {
            Change::Examples(lines, events) => outcome(open.learn_examples((lines, events))),
            Change::Rows(rows, ids, as_of) => {
                let input = rows.into_input(&stored.ledger().spec.column_names())?;
                outcome(open.learn_rows(input, Bulk { ids, as_of, threads }))
            }
            Change::Labels(rows, value) => {
                let spec = &stored.ledger().spec;
                let input = rows.into_input(&[spec.id.as_deref().unwrap_or(labelling::ID), &spec.target])?;
                outcome(stored.label(input, value.as_deref(), &mut ()))
            }
            Change::Correct(id, wait) => outcome(stored.correct(id, &wait)),
            Change::Order(order) => outcome(order.carry_out(stored)),
            Change::Amend(options) => outcome(stored.amend(&options)),
            Change::Retain(age, bytes) => {
                let Retention { max_age, max_bytes } = stored.ledger().retention;
                outcome(stored.set_retention(Retention {
                    max_age: age.unwrap_or(max_age),
                    max_bytes: bytes.unwrap_or(max_bytes),
                }))
            }
        }
    }
}
