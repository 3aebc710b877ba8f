//! Fits that see all of their rows at once, and the learner that runs them on a schedule.
//!
//! | Module | Job |
//! | --- | --- |
//! | `update`, `catalogue` | When a model is fitted; which learners have a fit, and its settings |
//! | `scheduled`, `window` | The learner, and the rows that it keeps for its next fit |
//! | `design` | Those rows, exactly standardised |
//! | `linear`, `lbfgs` | Least squares and logistic regression |
//! | `cart`, `forest` | Trees |
//! | `neighbours`, `machine` | kNN and the kernel SVM |
//! | `structure`, [`lloyd`], [`eigen`] | k-means and principal components |
//! | `passes` | An online learner, over the same rows several times |

mod cart;
mod catalogue;
mod design;
pub mod eigen;
mod forest;
mod lbfgs;
mod linear;
pub mod lloyd;
mod machine;
mod neighbours;
mod passes;
mod scheduled;
mod structure;
mod update;
mod window;

pub use catalogue::{FITS, FitEntry, find};
pub(crate) use scheduled::Scheduled;
pub use update::{MOST_ROWS, Update};

/// In place of a learner's name, in the bytes of any model that is fitted on a schedule.
pub(crate) const STORED_NAME: &str = "batch";
/// Raised when the same rows would give other bits.
pub(crate) const REVISION: u32 = 1;
