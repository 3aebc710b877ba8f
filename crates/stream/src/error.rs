//! What can go wrong, as facts. The caller adds the hint.

use eddy_core::codec::CodecError;
use eddy_core::{Fingerprint, SpecError};
use eddy_formats::InputError;
use eddy_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Spec(#[from] SpecError),
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Output(std::io::Error),
    #[error("there is no model `{0}`")]
    NoModel(String),
    #[error("there is already a model `{0}`")]
    ModelExists(String),
    #[error("`{model}` has no version {wanted}; {}", nearest_text(.nearest))]
    NoVersion { model: String, wanted: u64, nearest: Vec<u64> },
    #[error("`{model}` has no quarantine {wanted}")]
    NoQuarantine { model: String, wanted: u64 },
    #[error("`{model}` has no incident {wanted}")]
    NoIncident { model: String, wanted: u64 },
    #[error("`{model}` has {events} events, so there is no event {wanted}")]
    NoSuchEvent { model: String, wanted: u64, events: u64 },
    #[error("{0}")]
    BadOrder(String),
    #[error("`{model}` has {has}, and a model's spec cannot change")]
    SpecDiffers { model: String, has: String },
    #[error("this id has been used for another body, whose events are not all quarantined")]
    IdInUse,
    #[error("the events that wait for labels are at the limit of {0}")]
    TooManyWaiting(u64),
    #[error("this would erase {} of `{model}`, and any that wait, which cannot be undone; confirm it with `yes`", crate::text::counted(*.events, "event"))]
    Unconfirmed { model: String, events: u64 },
    #[error("no event of `{0}` matches")]
    NothingMatches(String),
    #[error("`{model}` can be repaired from event {} on, which arrived after {since:.0}; its earlier history has been trimmed", .horizon + 1)]
    BeyondHorizon { model: String, horizon: u64, since: jiff::Timestamp },
    #[error("`{0}` has no column that says when an event happened")]
    NoEventTime(String),
    #[error("no event can have `{value}` in `{column}`, which holds {wanted}")]
    BadCondition { column: String, value: String, wanted: &'static str },
    #[error("{} is missing or damaged, and the events that it was learned from are no longer journalled", .0.display())]
    LostSnapshot(std::path::PathBuf),
    #[error("replaying the journal to event {events} gives {replayed}, and {recorded} was recorded")]
    Mismatch { events: u64, recorded: Fingerprint, replayed: Fingerprint },
    #[error("the model cannot be read: {0}")]
    Codec(#[from] CodecError),
}

fn nearest_text(versions: &[u64]) -> String {
    match versions {
        [earlier, later] => format!("the nearest kept are {earlier} and {later}"),
        _ => format!("the nearest kept is {}", versions.first().unwrap_or(&0)),
    }
}
