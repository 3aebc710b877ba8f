//! Reads frames in order, and tells a torn tail from damage.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use eddy_core::codec::{self, CodecError};

use super::{HEADER_BYTES, Header, Mark, segment_path, segment_starts};
use crate::{At, ModelDir, StoreError};

/// A place where the journal ends badly.
#[derive(Debug, Clone, PartialEq)]
pub struct Tail {
    pub segment: PathBuf,
    pub offset: u64,
    /// The files are shorter than what had been synced, which no crash explains.
    pub lost_synced_bytes: bool,
}

pub struct Frames {
    journal: PathBuf,
    starts: Vec<u64>,
    synced: Option<u64>,
    open: Option<BufReader<File>>,
    path: PathBuf,
    /// Where the last frame read starts, and where the next does.
    current: u64,
    position: u64,
    tail: Option<Tail>,
}

impl Frames {
    pub fn open(dir: &ModelDir, from: u64) -> Result<Self, StoreError> {
        // The mark is read first, since a writer may be adding to both.
        let synced = Mark::read(dir)?.map(|mark| mark.synced);
        let starts = segment_starts(dir)?;
        Ok(Self {
            journal: dir.journal(),
            starts,
            synced,
            open: None,
            path: PathBuf::new(),
            current: from,
            position: from,
            tail: None,
        })
    }

    /// The end of the last good frame.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Goes to a frame in one of the segments that there were at the opening.
    pub fn seek(&mut self, position: u64) -> Result<(), StoreError> {
        // At a segment's start, the open file is still the one before.
        let start = self.segment_of(position);
        let is_open = start == self.segment_of(self.position) && start != Some(self.position);
        match self.open.as_mut().filter(|_| is_open) {
            Some(file) => file.seek_relative(position as i64 - self.position as i64).at(&self.journal)?,
            None => self.open = None,
        }
        self.position = position;
        Ok(())
    }

    /// Set once the frames have run out, if they did not end cleanly.
    pub fn tail(&self) -> Option<&Tail> {
        self.tail.as_ref()
    }

    /// The start of the segment that holds `position`.
    fn segment_of(&self, position: u64) -> Option<u64> {
        self.starts.iter().copied().rfind(|&start| start <= position)
    }

    fn place(&self, position: u64) -> (PathBuf, u64) {
        let start = self.segment_of(position).unwrap_or(position);
        (segment_path(&self.journal, start), position - start)
    }

    /// Reports a fault in the frame that was read last.
    pub fn damage(&self, cause: impl ToString) -> StoreError {
        let (segment, offset) = self.place(self.current);
        StoreError::Damaged { segment, offset, cause: cause.to_string() }
    }

    /// Reads the next frame into `payload`, and returns its position.
    pub fn next(&mut self, payload: &mut Vec<u8>) -> Result<Option<u64>, StoreError> {
        self.current = self.position;
        let Some(start) = self.segment_of(self.position) else {
            return Err(self.damage("the segment is missing"));
        };
        let offset = self.position - start;
        if offset == 0 || self.open.is_none() {
            self.path = segment_path(&self.journal, start);
        }
        let path = &self.path;
        let file = match &mut self.open {
            Some(file) if offset > 0 => file,
            closed => {
                let mut file = File::open(path).at(path)?;
                file.seek(SeekFrom::Start(offset)).at(path)?;
                closed.insert(BufReader::new(file))
            }
        };
        let mut read = |length: usize, into: &mut Vec<u8>| {
            into.clear();
            into.reserve(length);
            file.by_ref().take(length as u64).read_to_end(into).at(path)
        };

        let count = read(HEADER_BYTES, payload)?;
        let Some(bytes) = payload.first_chunk() else { return self.ends_early(count > 0) };
        let Some(header) = Header::from_bytes(bytes, self.position) else {
            return self.bad_frame("a frame's header fails its check");
        };
        if header.format > codec::FORMAT.into() {
            return Err(StoreError::Unreadable {
                path: path.clone(),
                cause: CodecError::Newer { found: header.format as u16 },
            });
        } else if read(header.length as usize, payload)? < header.length as usize {
            return self.ends_early(true);
        } else if Header::of(&[payload]).checksum != header.checksum {
            return self.bad_frame("a frame fails its checksum");
        }
        self.position += (HEADER_BYTES + payload.len()) as u64;
        Ok(Some(self.current))
    }

    fn ends_early(&mut self, within_frame: bool) -> Result<Option<u64>, StoreError> {
        if self.starts.last().is_some_and(|&last| last > self.position) {
            return self.bad_frame("the segment ends early, or the next is missing");
        }
        let lost_synced_bytes = self.synced.is_some_and(|synced| synced > self.position);
        let (segment, offset) = self.place(self.position);
        self.tail =
            (within_frame || lost_synced_bytes).then_some(Tail { segment, offset, lost_synced_bytes });
        Ok(None)
    }

    fn bad_frame(&mut self, cause: &str) -> Result<Option<u64>, StoreError> {
        if self.synced.is_none_or(|synced| synced > self.position) {
            return Err(self.damage(cause));
        }
        let (segment, offset) = self.place(self.position);
        self.tail = Some(Tail { segment, offset, lost_synced_bytes: false });
        Ok(None)
    }
}
