//! The processor: learns from a stream, and undoes any part of it.
//!
//! ```text
//! model = fold(spec, journal - quarantined events)
//! ```
//!
//! | Module | Job |
//! | --- | --- |
//! | `pipeline` | Parses on every core, and hands blocks on in order |
//! | `learning` | Test-then-train over a block; [`evaluate`] and [`predict`] |
//! | `stored` | A [`StoredModel`]: opening, recovery and versions |
//! | `ingest` | Journals and learns an input, resuming a file where it left off |
//! | [`ledger`], `record` | All that is known about a model but its weights; the journal's records |
//! | `fold` | The one replay, behind recovery, repair, old versions and verification |
//! | `operations`, `filter`, `event_set` | Quarantine, rollback and release, and what they apply to |
//! | [`guard`] | Notices bad data, protects what is served, and repairs |
//! | `retention`, `transfer`, `verify` | Bounded history; export and import; checking it all |
//! | [`report`] | What commands print as JSON |

mod error;
mod event_set;
mod filter;
mod fold;
pub mod guard;
mod ingest;
mod learning;
pub mod ledger;
mod operations;
mod pipeline;
mod record;
pub mod report;
mod retention;
mod stored;
mod transfer;
mod verify;

pub use error::Error;
pub use event_set::EventSet;
pub use filter::{Condition, Filter, Matcher};
pub use fold::Visit;
pub use ingest::{Ingested, LearnOptions};
pub use learning::{Observer, Served, Tally, evaluate, predict};
pub use operations::{Change, Request, RollbackTo};
pub use retention::Retention;
pub use stored::{Access, Clock, StoredModel};
pub use verify::Verification;
