//! The HTTP service: many models from one store, on the same processor as the command line.
//!
//! An acknowledgement means synced. Predictions read a frozen view, so they never wait for the disk,
//! a snapshot or a repair. Each model has threads of its own, so a slow one holds up no other.
//! See `tests/tests/service.rs`.
//!
//! | Module | Job |
//! | --- | --- |
//! | `listen`, `settings` | Connections, TLS and shutdown; what can be set, and the limits |
//! | `access`, `problem` | Who may do what; errors as RFC 9457 objects |
//! | `routes` | The handlers, from which the OpenAPI document is made; the console, whose files are in `console/` |
//! | `models`, `model` | The open models; each one's learner, view, ids and joins |
//! | `replica` | A model whose journal is shared with other replicas, on JetStream |
//! | `feeds` | The consumers that bring Kafka's records to models |
//! | `drills`, `demo` | Drills on scratch models; the faults that a demo offers |
//! | `metrics`, `webhook` | What is told to the outside |
//! | [`client`] | The other end, for commands that go through a server |

mod access;
pub mod client;
mod demo;
mod drills;
mod feeds;
mod listen;
mod metrics;
mod model;
mod models;
mod problem;
mod replica;
mod routes;
mod settings;
mod webhook;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use demo::DemoFault;
pub use eddy_jetstream::Settings as JournalSettings;
pub use listen::{Error, Server, stop_signal};
pub use replica::is_replica;
pub use settings::{Limits, Settings, Token};

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
