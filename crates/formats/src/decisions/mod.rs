//! Logs of decisions. A table's rows need nothing from here; the formats that list their actions do.
//!
//! | Module | Job |
//! | --- | --- |
//! | `offering` | Puts a decision's actions into a block, and checks it |
//! | `json`, `parts` | Eddy's own lines and DSJSON; where each keeps what |
//! | `tree`, `features` | A parsed line; nested values as named features |
//! | [`write`] | Both of those, from a block |
//!
//! VW's `cb_adf` is read in `vw/adf.rs`.

mod features;
mod json;
mod offering;
mod parts;
mod tree;
pub mod write;

use eddy_core::spec::Options;

pub(crate) use json::DecisionLines;
pub(crate) use offering::{Offering, Outcome};
pub use parts::LOOSE;

/// What a log's columns are called unless the spec says otherwise. A context that uses one of these
/// names has it as `context.NAME`.
pub const ACTION: &str = "action";
pub const REWARD: &str = "reward";
pub const PROBABILITY: &str = "probability";
pub const ID: &str = "_id";

/// `options`, with the usual names for the columns that they leave out.
pub(crate) fn with_usual_names(options: &Options) -> Options {
    let or = |name: &Option<String>, usual: &str| name.clone().or(Some(usual.into()));
    Options {
        target: or(&options.target.clone().or(options.reward.clone()), REWARD),
        action: or(&options.action, ACTION),
        ..options.clone()
    }
}
