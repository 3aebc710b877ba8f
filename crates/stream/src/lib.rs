//! The processor: learns from a stream, and undoes any part of it.
//!
//! ```text
//! model = fold(spec, journal - quarantined events)
//! ```
//!
//! | Module | Job |
//! | --- | --- |
//! | `pipeline`, [`crew`] | Parses on every core, and hands blocks on in order; threads for learners |
//! | `learning` | Test-then-train over a block; [`evaluate`] and [`predict`] |
//! | `stored` | A [`StoredModel`]: opening, recovery and versions |
//! | `ingest` | Journals and learns an input, resuming a file where it left off |
//! | [`topics`] | Takes the records of a partitioned log, each once |
//! | [`ledger`], `record` | All that is known about a model but its weights; the journal's records |
//! | `fold` | The one replay, behind recovery, repair, old versions and verification |
//! | `operations`, `filter`, `event_set` | Quarantine, rollback and release, and what they apply to |
//! | [`guard`] | Notices bad data, protects what is served, and repairs |
//! | `retention`, `transfer`, `fork`, `verify` | Bounded history; export and import; a journal under another spec; checking it all |
//! | [`admission`], `ids`, [`delivery`] | What each arriving row is; the ids learned lately; what a frame holds beside its rows |
//! | [`waitlist`], [`late`], [`delay`] | Events that wait for labels; the labels and windows; the same on a recorded stream |
//! | `standing`, [`erase`], `agreement` | Blocks and pauses; removing events for good; changes to a spec |
//! | [`joins`] | Answers that wait for their labels or rewards |
//! | [`orders`], [`when`], `backup` | An operator's orders, and times as they are typed; copying a live model |
//! | [`inspect`] | What a stored model has learned |
//! | [`timeline`], [`glance`], [`preview`] | Scores along the stream; a cheap look at a live model; what an order would do |
//! | [`report`], [`text`] | What commands print, as JSON and as text |

pub mod admission;
mod agreement;
mod backup;
pub mod crew;
pub mod delay;
pub mod delivery;
pub mod erase;
mod error;
mod event_set;
mod filter;
mod fold;
mod fork;
pub mod glance;
pub mod guard;
mod ids;
mod ingest;
pub mod inspect;
pub mod joins;
pub mod late;
mod learning;
pub mod ledger;
mod operations;
pub mod orders;
mod pipeline;
pub mod preview;
mod record;
pub mod report;
mod retention;
mod standing;
mod stored;
pub mod text;
pub mod timeline;
pub mod topics;
mod transfer;
mod verify;
pub mod waitlist;
pub mod when;

pub use agreement::check_agreement;
pub use backup::back_up;
pub use error::Error;
pub use event_set::EventSet;
pub use filter::{Condition, Filter, Matcher};
pub use fold::Visit;
pub use ids::ids_in;
pub use ingest::{Ingested, LearnOptions};
pub use learning::{Observer, Served, Tally, evaluate, evaluate_all, predict};
pub use operations::{Change, Request, RollbackTo};
pub use retention::Retention;
pub use stored::{Access, Clock, StoredModel, Traffic};
pub use transfer::{empty_export, read_export};
pub use verify::Verification;
