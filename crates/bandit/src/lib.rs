//! The decision service: chooses an action, logs its probability, joins the reward and learns.
//!
//! ```
//! use eddy_bandit::{Ask, Bandit, Reward, Store};
//! use serde_json::json;
//!
//! # let folder = tempfile::tempdir()?;
//! let place = Store::new(folder.path()).model("coupons")?;
//! let mut bandit = Bandit::create(&place, &serde_json::from_value(json!({ "reward_window": "10m" }))?)?;
//!
//! let actions = vec![json!({ "id": "none" }), json!({ "id": "five-off", "cost": 0.05 })];
//! let decision = bandit.decide(&Ask { context: Some(json!({ "cart": 42.5 })), actions, ..Ask::default() })?;
//! println!("show {}, drawn with probability {}", decision.action(), decision.probability());
//!
//! bandit.reward(&Reward::new(&decision.id, 1.0))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Module | Job |
//! | --- | --- |
//! | `requests` | What an application asks and reports |
//! | `decision` | Makes a decision, and turns one whose window has closed into events |
//! | `windows` | The join: decisions that wait for their rewards, on disk |
//! | `embedded`, `memory` | A bandit in a store, for a Rust program; one that keeps nothing, for simulations |
//! | [`ope`] | What another policy would have earned on a log |

mod decision;
mod embedded;
mod memory;
pub mod ope;
mod requests;
mod windows;

pub use decision::{Decision, Question, Server};
pub use eddy_store::Store;
pub use eddy_stream::joins::Receipt;
pub use embedded::Bandit;
pub use memory::InMemory;
pub use requests::{Ask, Name, Next, Preference, Reward};
pub use windows::{Closing, Credit, Windows, lines_of_join};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Stream(#[from] eddy_stream::Error),
    /// The request is at fault, and nothing has changed.
    #[error("{0}")]
    Unusable(String),
    #[error("the decisions that wait for rewards are at the limit of {0}")]
    Full(u64),
}

impl From<eddy_store::StoreError> for Error {
    fn from(error: eddy_store::StoreError) -> Self {
        Error::Stream(error.into())
    }
}

fn unusable<T>(reason: impl Into<String>) -> Result<T, Error> {
    Err(Error::Unusable(reason.into()))
}
