//! A contextual bandit: expects a reward of each action, and turns that into probabilities.
//!
//! | Module | Job |
//! | --- | --- |
//! | `terms` | The part of a spec that only a bandit has |
//! | `menu` | A row's context and actions, as tokens and scaled numbers |
//! | `crossed` | A linear model over every pair of a context's and an action's features |
//! | `policy` | Learns from rewards, episodes and preferences |
//! | `explorer`, `widths` | From estimates to probabilities; how unsure each estimate is |
//! | `draw` | From probabilities to a choice, by the decision's id |
//!
//! Every explorer works out its whole distribution first and draws from that, so the probability that
//! is logged is the one that was drawn with. See `crates/bandit/tests/bandit/explorers.rs`.

mod crossed;
mod draw;
mod explorer;
mod menu;
mod policy;
mod terms;
mod widths;

pub use draw::{Drawn, draw};
pub use explorer::Explorer;
pub(crate) use menu::Menu;
pub(crate) use policy::{Feedback, Policy};
pub use terms::{Combine, Terms};

/// Raised when the same decisions would give other bits.
pub const REVISION: u32 = 1;
