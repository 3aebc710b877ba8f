//! A model's shared journal: a JetStream stream, with an object store beside it for snapshots.
//!
//! JetStream does the ordering, the replication and the elections. This crate does not know what the bytes mean.
//!
//! | Module | Job |
//! | --- | --- |
//! | `group` | The connection, and the models that one group of replicas serves |
//! | `log` | One model's messages and objects |

mod group;
mod log;

pub use group::{Group, Settings};
pub use log::{Bounds, Log, Message, Object, Reader};

/// It never holds the address, which may have a password in it.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

fn failed<E: std::fmt::Display>(doing: &str) -> impl Fn(E) -> Error {
    move |cause| Error(format!("JetStream could not {doing}: {cause}"))
}
