//! Appends frames. A thread syncs behind the writer, so that learning and the disk work at once.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use eddy_core::codec;

use super::{HEADER_BYTES, Header, MAX_FRAME_BYTES, Mark, segment_path, segment_starts};
use crate::{At, Lock, ModelDir, StoreError, files};

/// A sync is started, and not waited for, after this many bytes.
const SYNC_BEHIND_BYTES: u64 = 8 << 20;

struct SyncJob {
    segment: Arc<File>,
    mark_file: Arc<File>,
    /// The segment's path, if its name is not yet durable.
    new_name: Option<PathBuf>,
    mark: Mark,
    done: Option<mpsc::Sender<()>>,
}

pub struct Journal {
    dir: ModelDir,
    segment: Arc<File>,
    mark_file: Arc<File>,
    segment_start: u64,
    segment_is_new: bool,
    /// What the mark will say once all that is written has been synced.
    written: Mark,
    durable: Option<Mark>,
    requested: u64,
    /// The thread may not have finished what it was given.
    is_behind: bool,
    /// Frames that have their positions, and are not in the file yet.
    staged: Vec<u8>,
    /// Both are gone after a failure, since nobody knows then what the file holds.
    syncer: Option<(mpsc::SyncSender<SyncJob>, JoinHandle<io::Result<()>>)>,
    _lock: Lock,
}

impl Journal {
    /// Starts a journal with `first` as its first frame. It exists whole or not at all.
    pub fn create(dir: &ModelDir, lock: Lock, first: &[u8]) -> Result<Self, StoreError> {
        let draft = dir.join("journal.draft");
        files::absent_is_fine(fs::remove_dir_all(&draft)).and_then(|()| fs::create_dir(&draft)).at(&draft)?;
        let frame = [&Header::of(&[first]).to_bytes(0), first].concat();
        files::replace(&segment_path(&draft, 0), &frame, files::Survives::PowerLoss)?;
        fs::rename(&draft, dir.journal()).and_then(|()| files::sync_parent(&draft)).at(&draft)?;
        Self::resume(dir, lock, Mark { synced: frame.len() as u64, checkpoint: 0 })
    }

    /// Goes on from `end.synced`, the end of the last good frame, and drops whatever follows it.
    pub fn resume(dir: &ModelDir, lock: Lock, end: Mark) -> Result<Self, StoreError> {
        let (journal, mut segment_start) = (dir.journal(), 0);
        for start in segment_starts(dir)?.into_iter().rev() {
            if start < end.synced {
                segment_start = start;
                break;
            }
            let path = segment_path(&journal, start);
            fs::remove_file(&path).and_then(|()| files::sync_parent(&path)).at(&path)?;
        }
        let old_mark = Mark::read(dir)?;
        // A killed writer may have left earlier segments that the next mark must not vouch for unsynced.
        let mut starts = segment_starts(dir)?;
        starts.drain(
            ..starts.partition_point(|&start| start <= old_mark.map_or(0, |mark| mark.synced)).max(1) - 1,
        );
        for path in
            starts.iter().filter(|&&start| start < segment_start).map(|&start| segment_path(&journal, start))
        {
            File::open(&path).and_then(|file| file.sync_data()).at(&path)?;
        }
        let path = segment_path(&journal, segment_start);
        let segment = File::options().append(true).open(&path).at(&path)?;
        if segment.metadata().at(&path)?.len() != end.synced - segment_start {
            segment.set_len(end.synced - segment_start).at(&path)?;
        }

        let mark_path = Mark::path(dir);
        let mark_file = File::options()
            .write(true)
            .create(true)
            .truncate(old_mark.is_none())
            .open(&mark_path)
            .at(&mark_path)?;
        let (jobs, queue) = mpsc::sync_channel(64);
        let mut journal = Self {
            dir: dir.clone(),
            segment: Arc::new(segment),
            mark_file: Arc::new(mark_file),
            segment_start,
            segment_is_new: old_mark != Some(end),
            written: end,
            durable: old_mark,
            requested: end.synced,
            is_behind: false,
            staged: Vec::new(),
            syncer: Some((jobs, thread::spawn(move || queue.into_iter().try_for_each(SyncJob::run)))),
            _lock: lock,
        };
        journal.sync()?;
        Ok(journal)
    }

    /// Where the next frame will start.
    pub fn position(&self) -> u64 {
        self.written.synced
    }

    fn path(&self) -> PathBuf {
        segment_path(&self.dir.journal(), self.segment_start)
    }

    /// Adds one frame, made of `parts`. It survives a kill at once, and lost power after [`sync`](Self::sync).
    pub fn append(&mut self, parts: &[&[u8]]) -> Result<(), StoreError> {
        let header = self.next_header(parts)?;
        self.write(&[&[&header[..]], parts].concat())?;
        if self.position() - self.requested >= SYNC_BEHIND_BYTES { self.request_sync(None) } else { Ok(()) }
    }

    /// Adds a small frame without a system call, and returns its position. It survives nothing until it is synced.
    pub fn stage(&mut self, payload: &[u8]) -> Result<u64, StoreError> {
        let (position, header) = (self.position(), self.next_header(&[payload])?);
        self.staged.extend_from_slice(&header);
        self.staged.extend_from_slice(payload);
        Ok(position)
    }

    /// Makes sure that the frame at `position` can be read.
    pub fn flush_to(&mut self, position: u64) -> Result<(), StoreError> {
        if position + self.staged.len() as u64 >= self.position() { self.write(&[]) } else { Ok(()) }
    }

    fn next_header(&mut self, parts: &[&[u8]]) -> Result<[u8; HEADER_BYTES], StoreError> {
        let length = parts.iter().map(|part| part.len()).sum();
        if length > MAX_FRAME_BYTES {
            return Err(StoreError::FrameTooLarge(length));
        } else if self.syncer.is_none() {
            return Err(self.failure());
        }
        let header = Header::of(parts).to_bytes(self.position());
        self.written.synced += (HEADER_BYTES + length) as u64;
        Ok(header)
    }

    /// Writes what is staged, and then `parts`.
    fn write(&mut self, parts: &[&[u8]]) -> Result<(), StoreError> {
        let staged = [&self.staged[..]];
        let parts = staged.iter().chain(parts).filter(|part| !part.is_empty());
        let mut slices: Vec<_> = parts.map(|part| io::IoSlice::new(part)).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            match (&*self.segment).write_vectored(rest) {
                Ok(count) => io::IoSlice::advance_slices(&mut rest, count),
                Err(error) => {
                    self.failure();
                    return Err(error).at(&self.path());
                }
            }
        }
        self.staged.clear();
        Ok(())
    }

    /// Adds a frame from which the journal's owner can resume.
    pub fn append_checkpoint(&mut self, frame: &[u8]) -> Result<(), StoreError> {
        let position = self.position();
        self.append(&[frame])?;
        self.written.checkpoint = position;
        Ok(())
    }

    /// Returns once every frame so far is on disk.
    pub fn sync(&mut self) -> Result<(), StoreError> {
        if self.durable == Some(self.written) {
            return Ok(());
        } else if self.is_behind || self.syncer.is_none() {
            let (done, wait) = mpsc::channel();
            self.request_sync(Some(done))?;
            wait.recv().map_err(|_| self.failure())?;
        } else if let Err(cause) = self.job(None)?.run() {
            // With nothing for the thread to finish first, waking it would only add to the wait.
            self.failure();
            return Err(cause).at(&self.path());
        }
        (self.durable, self.is_behind) = (Some(self.written), false);
        Ok(())
    }

    fn job(&mut self, done: Option<mpsc::Sender<()>>) -> Result<SyncJob, StoreError> {
        self.write(&[])?;
        self.requested = self.position();
        let new_name = std::mem::take(&mut self.segment_is_new).then(|| self.path());
        Ok(SyncJob {
            segment: self.segment.clone(),
            mark_file: self.mark_file.clone(),
            new_name,
            mark: self.written,
            done,
        })
    }

    fn request_sync(&mut self, done: Option<mpsc::Sender<()>>) -> Result<(), StoreError> {
        let job = self.job(done)?;
        self.is_behind = true;
        let sent = self.syncer.as_ref().and_then(|(jobs, _)| jobs.send(job).ok());
        sent.ok_or_else(|| self.failure())
    }

    /// Stops all writing, and gives the reason.
    fn failure(&mut self) -> StoreError {
        self.staged.clear();
        let cause = self.syncer.take().and_then(|(jobs, thread)| {
            drop(jobs);
            thread.join().ok()?.err()
        });
        StoreError::Io {
            path: self.path(),
            cause: cause.unwrap_or_else(|| io::Error::other("an earlier write failed")),
        }
    }

    /// Starts a new segment.
    pub fn roll(&mut self) -> Result<(), StoreError> {
        self.request_sync(None)?;
        let path = segment_path(&self.dir.journal(), self.position());
        self.segment = Arc::new(File::options().append(true).create_new(true).open(&path).at(&path)?);
        (self.segment_start, self.segment_is_new) = (self.position(), true);
        Ok(())
    }

    /// Deletes the segments that start before `position`, which must start one.
    pub fn trim(&mut self, position: u64) -> Result<(), StoreError> {
        let old = segment_starts(&self.dir)?.into_iter().filter(|&start| start < position);
        old.map(|start| segment_path(&self.dir.journal(), start))
            .try_for_each(|path| fs::remove_file(&path).at(&path))
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // The thread must not write a mark after the lock is given up.
        self.failure();
    }
}

impl SyncJob {
    fn run(self) -> io::Result<()> {
        self.segment.sync_data()?;
        self.new_name.as_deref().map_or(Ok(()), files::sync_parent)?;
        // The mark itself is not synced. If it is lost, an older one is still true.
        let mut mark_file = &*self.mark_file;
        mark_file.rewind()?;
        mark_file.write_all(&codec::seal(&self.mark))?;
        self.done.map(|done| done.send(()));
        Ok(())
    }
}
