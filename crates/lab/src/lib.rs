//! Eddy's laboratory: streams whose truth is known, and drills on them.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`scenarios`] | Seeded streams from a small online shop |
//! | [`games`] | Scenarios for bandits, played in closed loop |
//! | [`table`] | Rows, written as CSV or JSON Lines |
//! | [`source`] | A scenario, a file or a journal, read as often as need be |
//! | [`faults`] | Faults and drift, injected into any of those |
//! | [`drill`] | Runs a model through them, measures it and reports |
//! | [`compare`], [`validate`] | Batch against online; training scores against test scores |
//! | [`explore`] | Clusters, maps and association rules |
//! | [`report`] | One page of HTML, with its tables and charts |
//! | `random` | Draws that are the same on every machine |

pub mod compare;
pub mod drill;
pub mod explore;
pub mod faults;
pub mod games;
mod random;
pub mod report;
pub mod scenarios;
pub mod source;
pub mod table;
pub mod validate;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Stream(#[from] eddy_stream::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A drill or a fault asks for what cannot be done.
    #[error("{0}")]
    Unusable(String),
}

macro_rules! through_stream {
    ($($error:ty),+) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Error::Stream(error.into())
            }
        }
    )+};
}

impl From<eddy_bandit::Error> for Error {
    fn from(error: eddy_bandit::Error) -> Self {
        match error {
            eddy_bandit::Error::Stream(error) => error.into(),
            refusal => Error::Unusable(refusal.to_string()),
        }
    }
}

through_stream!(eddy_formats::InputError, eddy_store::StoreError, eddy_core::SpecError);
