//! Eddy's laboratory: streams whose truth is known, and drills on them.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`scenarios`] | Seeded streams from a small online shop |
//! | [`table`] | Rows, written as CSV or JSON Lines |
//! | [`source`] | A scenario, a file or a journal, read as often as need be |
//! | [`faults`] | Faults and drift, injected into any of those |
//! | [`drill`] | Runs a model through them, measures it and reports |
//! | `random` | Draws that are the same on every machine |

pub mod drill;
pub mod faults;
mod random;
pub mod scenarios;
pub mod source;
pub mod table;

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

through_stream!(eddy_formats::InputError, eddy_store::StoreError, eddy_core::SpecError);
