//! Cuts a source into chunks of whole records, which can be parsed in any order.
//!
//! It also keeps a running hash of what it has handed out, by which a file is resumed.

use std::io;
use std::time::{Duration, Instant};

use memchr::{memchr, memchr_iter, memrchr};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use crate::csv::quoted;
use crate::source::{Fill, Source};
use crate::vw::adf;

pub const MAX_ROW_BYTES: usize = 4 << 20;
/// A chunk and the block made from it fit in a core's own cache.
const CHUNK_BYTES: usize = 192 << 10;
/// How long a live source's rows wait for company.
const PATIENCE: Duration = Duration::from_millis(100);

/// The start of an input, up to the end of some record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefix {
    pub bytes: u64,
    pub hash: u128,
    pub lines: u64,
}

/// What has become of a last row that had no line end.
pub enum OpenRow {
    Same,
    Longer,
    Different,
}

#[derive(Debug, Default)]
pub struct Chunk {
    /// Longer than `length`, so that reading into it needs no clearing.
    buffer: Vec<u8>,
    length: usize,
    pub first_line: u64,
    /// The chunk is only the start of one row, which was over the limit.
    pub(crate) oversized: bool,
    /// The chunk is the input's last row, which has no line end and so may be unfinished.
    pub unterminated: bool,
    /// The source has nothing more for now. Such a chunk may be empty.
    pub caught_up: bool,
    /// The input up to the last line end in this chunk, if a hash is being kept.
    pub through: Prefix,
}

impl Chunk {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    /// The number of the last line that it holds any of.
    pub fn last_line(&self) -> u64 {
        self.first_line + line_ends(self.bytes()) as u64 + u64::from(self.unterminated || self.oversized) - 1
    }

    /// A chunk of whole lines from memory.
    pub fn of(bytes: &[u8], first_line: u64) -> Self {
        Self { buffer: bytes.to_vec(), length: bytes.len(), first_line, ..Self::default() }
    }
}

/// What ends a record.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Ending {
    LineEnd,
    /// With the delimiter of a format in which a quoted cell may hold line ends.
    UnquotedLineEnd(u8),
    BlankLine,
}

pub struct Chunks {
    source: Source,
    ending: Ending,
    /// Lines end in a bare carriage return.
    returns_only: bool,
    carry: Vec<u8>,
    hasher: Option<Xxh3Default>,
    bytes: u64,
    lines: u64,
    bytes_per_line: usize,
    most_lines: usize,
}

impl Chunks {
    /// `header` has been read from `source` already, and a row has about `width` cells.
    pub(crate) fn new(
        source: Source,
        header: &[u8],
        ending: Ending,
        returns_only: bool,
        width: usize,
    ) -> Self {
        let mut chunks = Self {
            source,
            ending,
            returns_only,
            carry: Vec::new(),
            hasher: Some(Xxh3Default::new()),
            bytes: 0,
            lines: 0,
            bytes_per_line: 256,
            most_lines: ((1 << 18) / width.max(1)).min(4096),
        };
        chunks.consume(header, line_ends(header));
        chunks
    }

    /// Saves the hashing, for a reader that will never resume.
    pub fn without_hash(self) -> Self {
        Self { hasher: None, ..self }
    }

    /// How many lines have been handed out or skipped.
    pub fn lines(&self) -> u64 {
        self.lines
    }

    fn prefix(&self) -> Prefix {
        Prefix {
            bytes: self.bytes,
            hash: self.hasher.as_ref().map_or(0, Xxh3Default::digest128),
            lines: self.lines,
        }
    }

    fn consume(&mut self, bytes: &[u8], lines: usize) {
        self.hasher.iter_mut().for_each(|hasher| hasher.update(bytes));
        self.bytes += bytes.len() as u64;
        self.lines += lines as u64;
    }

    fn read(&mut self, buffer: &mut [u8], deadline: Instant) -> io::Result<Fill> {
        let fill = self.source.read(buffer, deadline)?;
        if let (true, Fill::Bytes(count)) = (self.returns_only, &fill) {
            returns_to_line_ends(&mut buffer[..*count]);
        }
        Ok(fill)
    }

    /// Reads past `prefix`, and says whether the input really starts with it.
    pub fn skip(&mut self, prefix: &Prefix) -> io::Result<bool> {
        let mut buffer = vec![0; CHUNK_BYTES];
        while self.bytes < prefix.bytes {
            let wanted = (prefix.bytes - self.bytes).min(CHUNK_BYTES as u64) as usize;
            match self.read(&mut buffer[..wanted], Instant::now() + 10 * PATIENCE)? {
                Fill::Bytes(count) => self.consume(&buffer[..count], 0),
                Fill::Stopped => return Err(io::ErrorKind::Interrupted.into()),
                Fill::Idle | Fill::End => return Ok(false),
            }
        }
        self.lines = prefix.lines;
        Ok(self.prefix() == *prefix)
    }

    /// Looks at what stands where `was`, a last row with no line end, stood. If it is the same, it is skipped.
    pub fn skip_open_row(&mut self, was: &[u8]) -> io::Result<OpenRow> {
        let (mut bytes, mut filled) = (vec![0; was.len() + 2], 0);
        while filled < bytes.len()
            && !bytes[..filled].get(was.len()..).is_some_and(|rest| rest.contains(&b'\n'))
        {
            match self.read(&mut bytes[filled..], Instant::now() + PATIENCE)? {
                Fill::Bytes(count) => filled += count,
                // A followed file says what became of the row only when it grows.
                Fill::Idle if was.starts_with(&bytes[..filled.min(was.len())]) => {}
                Fill::Stopped => return Err(io::ErrorKind::Interrupted.into()),
                Fill::Idle | Fill::End => break,
            }
        }
        bytes.truncate(filled);
        let (verdict, skipped) = match bytes.strip_prefix(was) {
            None => (OpenRow::Different, 0),
            Some([b'\n', ..]) => (OpenRow::Same, was.len() + 1),
            Some([] | [b'\r'] | [b'\r', b'\n']) => (OpenRow::Same, filled),
            Some(_) => (OpenRow::Longer, 0),
        };
        self.consume(&bytes[..skipped], line_ends(&bytes[..skipped]));
        self.source.unread(bytes.split_off(skipped));
        Ok(verdict)
    }

    /// Fills `chunk` with whole records, stopping at `lines` lines if it gets that far.
    /// Returns false at the end of the input.
    pub fn next(&mut self, chunk: &mut Chunk, lines: usize) -> io::Result<bool> {
        let lines = lines.clamp(1, self.most_lines);
        let mut wanted = (lines * self.bytes_per_line + 64).min(CHUNK_BYTES);
        let mut filled = self.carry.len();
        chunk.buffer.resize(chunk.buffer.len().max(filled), 0);
        chunk.buffer[..filled].copy_from_slice(&self.carry);
        (chunk.first_line, chunk.oversized, chunk.unterminated) = (self.lines + 1, false, false);

        let deadline = Instant::now() + PATIENCE;
        let (end, count) = loop {
            chunk.buffer.resize(chunk.buffer.len().max(wanted), 0);
            let mut fill = Fill::Bytes(0);
            while filled < wanted && matches!(fill, Fill::Bytes(_)) {
                fill = self.read(&mut chunk.buffer[filled..wanted], deadline)?;
                filled += if let Fill::Bytes(count) = fill { count } else { 0 };
            }
            chunk.caught_up = matches!(fill, Fill::Idle);
            let bytes = &chunk.buffer[..filled];
            let no_more = matches!(fill, Fill::End) || filled >= MAX_ROW_BYTES;
            match (self.cut(bytes, lines, no_more), fill) {
                ((0, _), Fill::Stopped) => return Ok(false),
                ((0, _), Fill::End) if filled == 0 => return Ok(false),
                ((0, _), Fill::End) => {
                    self.carry.clear();
                    (chunk.length, chunk.unterminated, chunk.through) = (filled, true, self.prefix());
                    return Ok(true);
                }
                ((0, _), Fill::Bytes(_)) if no_more => return self.skip_long_row(chunk, filled),
                ((0, _), Fill::Bytes(_)) => wanted = (2 * wanted.max(filled)).min(MAX_ROW_BYTES),
                (cut, _) => break cut,
            }
        };
        self.carry.clear();
        self.carry.extend_from_slice(&chunk.buffer[end..filled]);
        self.consume(&chunk.buffer[..end], count);
        self.bytes_per_line = end.checked_div(count).map_or(self.bytes_per_line, |average| average + 1);
        (chunk.length, chunk.through) = (end, self.prefix());
        Ok(true)
    }

    /// Where to end a chunk of about `lines` lines, and how many it then has.
    fn cut(&self, bytes: &[u8], lines: usize, no_more: bool) -> (usize, usize) {
        let (mut end, mut count) = (bytes.len(), line_ends(bytes));
        let last_line_end = |before: usize| memrchr(b'\n', &bytes[..before]).map_or(0, |at| at + 1);
        end = last_line_end(end);
        while count > lines {
            (end, count) = (last_line_end(end - 1), count - 1);
        }
        let boundary = match self.ending {
            Ending::LineEnd => end,
            Ending::UnquotedLineEnd(delimiter) => quoted::record_boundary(bytes, end, delimiter, no_more),
            Ending::BlankLine => adf::record_boundary(bytes, end),
        };
        (
            boundary,
            count + line_ends(&bytes[end..boundary.max(end)]) - line_ends(&bytes[boundary.min(end)..end]),
        )
    }

    fn skip_long_row(&mut self, chunk: &mut Chunk, filled: usize) -> io::Result<bool> {
        self.carry.clear();
        self.consume(&chunk.buffer[..filled], line_ends(&chunk.buffer[..filled]));
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let count = match self.read(&mut buffer, Instant::now() + PATIENCE)? {
                Fill::Bytes(count) => count,
                Fill::Idle => continue,
                Fill::Stopped => return Ok(false),
                Fill::End => break,
            };
            let end = memchr(b'\n', &buffer[..count]).map(|at| at + 1);
            self.consume(&buffer[..end.unwrap_or(count)], usize::from(end.is_some()));
            if let Some(end) = end {
                self.carry.extend_from_slice(&buffer[end..count]);
                break;
            }
        }
        (chunk.length, chunk.oversized, chunk.through) = (1024, true, self.prefix());
        Ok(true)
    }
}

pub(crate) fn line_ends(bytes: &[u8]) -> usize {
    memchr_iter(b'\n', bytes).count()
}

pub(crate) fn returns_to_line_ends(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = if *byte == b'\r' { b'\n' } else { *byte });
}
