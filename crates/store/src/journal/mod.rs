//! The journal: one long run of checksummed frames, kept in segment files.
//!
//! A position is a byte offset in that run, and a segment is named by the position of its start.
//! After each sync a [`Mark`] records how much is durable. A bad frame before the mark is damage,
//! and is reported with its place; one after it is a torn tail, which a crash may leave.
//! See `tests/journal.rs`.

mod reader;
mod writer;

use std::path::{Path, PathBuf};

use eddy_core::codec::{self, CodecError};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed};

pub use reader::{Frames, Tail};
pub use writer::Journal;

use crate::{At, ModelDir, StoreError, files};

pub const MAX_FRAME_BYTES: usize = 256 << 20;
const HEADER_BYTES: usize = 20;

/// Stands before each frame's payload.
#[derive(Debug, PartialEq)]
struct Header {
    length: u32,
    format: u32,
    checksum: u64,
}

impl Header {
    fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = Xxh3Default::new();
        parts.iter().for_each(|part| hasher.update(part));
        let length = parts.iter().map(|part| part.len()).sum::<usize>() as u32;
        Self { length, format: codec::FORMAT.into(), checksum: hasher.digest() }
    }

    /// The header checks itself and its position, so a wrong length is never followed and a frame
    /// is good only in its own place.
    fn to_bytes(&self, position: u64) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[..4].copy_from_slice(&self.length.to_le_bytes());
        bytes[4..8].copy_from_slice(&self.format.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.checksum.to_le_bytes());
        let check = xxh3_64_with_seed(&bytes[..16], position) as u32;
        bytes[16..].copy_from_slice(&check.to_le_bytes());
        bytes
    }

    fn from_bytes(bytes: &[u8; HEADER_BYTES], position: u64) -> Option<Self> {
        let header = Self {
            length: u32::from_le_bytes(*bytes.first_chunk()?),
            format: u32::from_le_bytes(*bytes[4..].first_chunk()?),
            checksum: u64::from_le_bytes(*bytes[8..].first_chunk()?),
        };
        (header.to_bytes(position) == *bytes && header.length as usize <= MAX_FRAME_BYTES).then_some(header)
    }
}

/// How much of the journal is known to be on disk.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    #[serde(with = "fixed")]
    pub synced: u64,
    /// A frame from which the journal's owner can resume.
    #[serde(with = "fixed")]
    pub checkpoint: u64,
}

/// The mark is overwritten in place, so its size must not vary.
mod fixed {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        value.to_le_bytes().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        <[u8; 8]>::deserialize(deserializer).map(u64::from_le_bytes)
    }
}

impl Mark {
    fn path(dir: &ModelDir) -> PathBuf {
        dir.join("synced")
    }

    /// `None` if it is missing or damaged. Every bad frame but a short last one is then damage.
    pub fn read(dir: &ModelDir) -> Result<Option<Self>, StoreError> {
        let path = Self::path(dir);
        match codec::unseal(&files::absent_is_fine(std::fs::read(&path)).at(&path)?) {
            Err(cause @ CodecError::Newer { .. }) => Err(StoreError::Unreadable { path, cause }),
            mark => Ok(mark.ok()),
        }
    }
}

fn segment_path(journal: &Path, start: u64) -> PathBuf {
    journal.join(format!("{start:020}.log"))
}

/// Where each segment starts, in order.
pub fn segment_starts(dir: &ModelDir) -> Result<Vec<u64>, StoreError> {
    let start = |path: &PathBuf| path.file_name()?.to_str()?.strip_suffix(".log")?.parse::<u64>().ok();
    Ok(files::list(&dir.journal())?.iter().filter_map(start).collect())
}
