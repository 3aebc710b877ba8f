//! What Eddy keeps on disk. It stores bytes, and knows nothing of what they mean.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`journal`] | The truth: segments of checksummed frames |
//! | [`snapshots`] | Models by fingerprint, on sled and in files |
//! | `directory` | A store's models, their names and their locks |
//! | [`files`] | Whole files that appear all at once or not at all |
//!
//! `docs/storage.md` walks through each point at which a process may die.

mod chunked;
mod directory;
pub mod files;
pub mod journal;
pub mod snapshots;

use std::io;
use std::path::{Path, PathBuf};

pub use directory::{Lock, ModelDir, Store};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("the journal is damaged in {} at byte {offset}: {cause}", segment.display())]
    Damaged { segment: PathBuf, offset: u64, cause: String },
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: eddy_core::codec::CodecError },
    #[error(
        "`{0}` cannot name a model: use 1 to 64 letters, digits, `-`, `_` and `.`, starting with a letter or digit"
    )]
    BadName(String),
    #[error("`{0}` is being changed by another process")]
    Busy(String),
    #[error("a record of {0} bytes is past the journal's limit of {max} MiB", max = journal::MAX_FRAME_BYTES >> 20)]
    FrameTooLarge(usize),
}

/// Names the file that an I/O error is about.
trait At<T> {
    fn at(self, path: &Path) -> Result<T, StoreError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|cause| StoreError::Io { path: path.into(), cause })
    }
}
