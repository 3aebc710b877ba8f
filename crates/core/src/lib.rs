//! The pure heart of Eddy: no I/O, clock or threads, and the same bits on every CPU.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`spec`], [`rules`] | What a model learns, and the role and limits of each column |
//! | [`block`], [`offers`] | Events as they came, many to a buffer; the actions of those that are decisions |
//! | [`features`] | Events as learners see them: scaled numbers and hashed tokens |
//! | [`learner`], [`learners`], [`settings`] | The trait, the registry of all that implement it, and what `--set` reads |
//! | [`batch`] | Fits on many rows at once, frozen or refitted |
//! | [`bandit`] | Expects a reward of each action, and explores |
//! | [`model`] | All that events teach, and its fingerprint |
//! | [`findings`] | What a learner has learned, in the user's own names |
//! | [`view`] | Frozen copies of a model that is still learning |
//! | [`metrics`] | Test-then-train scores beside the baselines |
//! | [`cutoff`] | Which class is the answer, under a threshold |
//! | [`detectors`] | ADWIN and Page-Hinkley |
//! | [`codec`] | The one binary encoding |
//! | [`simd`], [`random`] | The choice of vector instructions; draws that are the same everywhere |

pub mod bandit;
pub mod batch;
pub mod block;
pub mod codec;
pub mod cutoff;
pub mod detectors;
pub mod features;
pub mod findings;
pub mod learner;
pub mod learners;
pub mod metrics;
pub mod model;
pub mod offers;
pub mod random;
mod rows;
pub mod rules;
pub mod settings;
pub mod simd;
pub mod spec;
pub mod view;

pub use block::{Block, Layout};
pub use features::Batch;
pub use model::{Cursor, Fingerprint, Model};
pub use spec::{Kind, Spec, SpecError, Task};
