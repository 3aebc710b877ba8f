//! Files, pipes and growing files, as one stream of decompressed UTF-8.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{InputError, ReadOptions};

type Reader = Box<dyn Read + Send>;

#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    StandardInput,
    Path(PathBuf),
}

impl From<&Path> for Origin {
    fn from(path: &Path) -> Self {
        if path == Path::new("-") { Origin::StandardInput } else { Origin::Path(path.into()) }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Origin::StandardInput => f.write_str("standard input"),
            Origin::Path(path) => path.display().fmt(f),
        }
    }
}

impl Origin {
    /// The full path of an ordinary file, which is the one kind of input that can be read twice.
    pub fn file(&self) -> Option<PathBuf> {
        let Origin::Path(path) = self else { return None };
        path.canonicalize().ok().filter(|_| path.is_file() && !path.starts_with("/dev"))
    }
}

/// What a read came to.
pub enum Fill {
    Bytes(usize),
    /// A live source had nothing before the deadline.
    Idle,
    End,
    /// The caller's stop flag was raised.
    Stopped,
}

pub struct Source {
    /// Read before the feed.
    ahead: Cursor<Vec<u8>>,
    feed: Feed,
    stop: Arc<AtomicBool>,
}

enum Feed {
    File(Reader),
    /// Filled by a thread, so that waiting for input never holds up syncing or stopping.
    Live(mpsc::Receiver<io::Result<Vec<u8>>>),
}

impl Source {
    pub fn open(origin: &Origin, options: &ReadOptions) -> Result<Self, InputError> {
        let encoding = options.encoding.as_ref().map(|label| {
            Encoding::for_label(label.as_bytes()).ok_or_else(|| InputError::UnknownEncoding(label.clone()))
        });
        let encoding = encoding.transpose()?;
        let is_file = origin.file().is_some();
        let raw: Reader = match origin {
            Origin::StandardInput => Box::new(io::stdin()),
            Origin::Path(path) if options.follow && is_file => {
                Box::new(Growing { file: File::open(path)?, path: path.clone() })
            }
            Origin::Path(path) => Box::new(File::open(path)?),
        };
        let feed = match is_file && !options.follow {
            true => Feed::File(decode(raw, encoding)?),
            false => Feed::Live(pump(move || decode(raw, encoding))),
        };
        Ok(Self { ahead: Cursor::default(), feed, stop: options.stop.clone() })
    }

    /// Bytes from memory are not decompressed, so their length bounds the work.
    pub fn of(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self {
            ahead: Cursor::default(),
            feed: Feed::File(to_utf8(Box::new(Cursor::new(bytes)), None)),
            stop: Arc::default(),
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.feed, Feed::Live(_))
    }

    /// Has `bytes` read again, before anything else.
    pub fn unread(&mut self, mut bytes: Vec<u8>) {
        bytes.extend_from_slice(&self.ahead.get_ref()[self.ahead.position() as usize..]);
        self.ahead = Cursor::new(bytes);
    }

    pub fn read(&mut self, buffer: &mut [u8], deadline: Instant) -> io::Result<Fill> {
        if self.stop.load(Ordering::Relaxed) {
            return Ok(Fill::Stopped);
        }
        let count = match (self.ahead.read(buffer)?, &mut self.feed) {
            (0, Feed::File(reader)) => reader.read(buffer)?,
            (0, Feed::Live(receiver)) => {
                let wait = deadline.checked_duration_since(Instant::now());
                match wait.map_or(Err(mpsc::RecvTimeoutError::Timeout), |wait| receiver.recv_timeout(wait)) {
                    Ok(bytes) => self.ahead = Cursor::new(bytes?),
                    Err(mpsc::RecvTimeoutError::Timeout) => return Ok(Fill::Idle),
                    Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(Fill::End),
                }
                self.ahead.read(buffer)?
            }
            (count, _) => count,
        };
        Ok(if count == 0 { Fill::End } else { Fill::Bytes(count) })
    }
}

fn decode(mut raw: Reader, encoding: Option<&'static Encoding>) -> io::Result<Reader> {
    let mut magic = Vec::new();
    raw.by_ref().take(4).read_to_end(&mut magic)?;
    let whole = Cursor::new(magic.clone()).chain(raw);
    let plain: Reader = match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Box::new(zstd::Decoder::new(whole)?),
        _ => Box::new(whole),
    };
    Ok(to_utf8(plain, encoding))
}

fn to_utf8(plain: Reader, encoding: Option<&'static Encoding>) -> Reader {
    Box::new(
        DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(plain),
    )
}

fn pump(open: impl FnOnce() -> io::Result<Reader> + Send + 'static) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::sync_channel(16);
    thread::spawn(move || {
        let pass_on = || {
            let (mut reader, mut buffer) = (open()?, vec![0; 1 << 16]);
            loop {
                let count = reader.read(&mut buffer)?;
                if count == 0 || sender.send(Ok(buffer[..count].to_vec())).is_err() {
                    return Ok(());
                }
            }
        };
        // If nobody is listening, nobody needs the error.
        let _ = pass_on().map_err(|error| sender.send(Err(error)));
    });
    receiver
}

/// A file that waits at its end for more.
struct Growing {
    file: File,
    path: PathBuf,
}

impl Growing {
    fn was_replaced(&mut self) -> io::Result<bool> {
        let (open, named) = (self.file.metadata()?, std::fs::metadata(&self.path)?);
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::ino(&open) != std::os::unix::fs::MetadataExt::ino(&named) {
            return Ok(true);
        }
        Ok(open.len() < self.file.stream_position()?)
    }
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            // Asked first, so that the last lines of a rotated file are still read.
            let replaced = self.was_replaced();
            match self.file.read(buffer)? {
                0 if replaced? => {
                    return Err(io::Error::other("it was truncated or replaced while being followed"));
                }
                0 => thread::sleep(Duration::from_millis(25)),
                count => return Ok(count),
            }
        }
    }
}
