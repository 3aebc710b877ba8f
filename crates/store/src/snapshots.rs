//! Models by fingerprint, on sled and in files.
//!
//! A model's fingerprint is the hash of its bytes, so whatever is loaded is checked, and a
//! snapshot can be missing but never wrong. Only kept files cannot be rebuilt from the journal.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use eddy_core::Fingerprint;

use crate::chunked::{Chunked, Failure};
use crate::files::{self, Survives};
use crate::{At, Lock, ModelDir, StoreError};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shelf {
    /// The newest few versions, so that neither reading a model nor undoing a recent burst has to
    /// open sled. They wait in memory, and become files at [`Snapshots::sync`].
    Latest,
    /// The base and pinned versions, in synced files.
    Kept,
    /// The versions that make going back quick.
    Sled,
}

pub struct Snapshots {
    dir: ModelDir,
    writable: bool,
    unwritten: BTreeMap<Fingerprint, Vec<u8>>,
    /// Opened when it is first needed.
    sled: Option<(Chunked, Lock)>,
}

fn write(path: &Path, bytes: &[u8], survives: Survives) -> Result<(), StoreError> {
    let folder = path.parent().expect("it was joined to one");
    files::create_dir(folder).at(folder)?;
    files::replace(path, bytes, survives)
}

impl Snapshots {
    /// Only the holder of the model's lock may open them as `writable`. Otherwise saving does nothing.
    pub fn new(dir: &ModelDir, writable: bool) -> Self {
        Self { dir: dir.clone(), writable, unwritten: BTreeMap::new(), sled: None }
    }

    pub fn kept_path(&self, fingerprint: Fingerprint) -> PathBuf {
        self.dir.join("kept").join(format!("{fingerprint}.model"))
    }

    fn latest_path(&self, fingerprint: Fingerprint) -> PathBuf {
        self.dir.join("latest").join(format!("{fingerprint}.model"))
    }

    pub fn save(
        &mut self,
        shelf: Shelf,
        fingerprint: Fingerprint,
        bytes: impl AsRef<[u8]> + Into<Vec<u8>>,
    ) -> Result<(), StoreError> {
        match shelf {
            _ if !self.writable => {}
            Shelf::Sled => self.on_sled(|sled| sled.put(fingerprint, bytes.as_ref()))?,
            Shelf::Kept => write(&self.kept_path(fingerprint), bytes.as_ref(), Survives::PowerLoss)?,
            Shelf::Latest => drop(self.unwritten.insert(fingerprint, bytes.into())),
        }
        Ok(())
    }

    pub fn load(&mut self, shelf: Shelf, fingerprint: Fingerprint) -> Result<Option<Vec<u8>>, StoreError> {
        let read = |path: PathBuf| files::absent_is_fine(fs::read(&path)).at(&path);
        let bytes = match shelf {
            Shelf::Latest if let Some(bytes) = self.unwritten.get(&fingerprint) => {
                return Ok(Some(bytes.clone()));
            }
            Shelf::Latest => read(self.latest_path(fingerprint))?,
            Shelf::Kept => read(self.kept_path(fingerprint))?,
            Shelf::Sled => self.on_sled(|sled| sled.get(fingerprint))?,
        };
        Ok(Some(bytes).filter(|bytes| Fingerprint::of(bytes) == fingerprint))
    }

    /// Deletes all others from a shelf. sled is tidied only if it is open anyway.
    pub fn retain(&mut self, shelf: Shelf, wanted: &BTreeSet<Fingerprint>) -> Result<(), StoreError> {
        self.unwritten.retain(|fingerprint, _| shelf != Shelf::Latest || wanted.contains(fingerprint));
        let folder = match shelf {
            Shelf::Sled if self.writable && self.sled.is_some() => {
                return self.on_sled(|sled| sled.retain(wanted));
            }
            Shelf::Latest if self.writable => "latest",
            Shelf::Kept if self.writable => "kept",
            _ => return Ok(()),
        };
        let names: BTreeSet<_> = wanted.iter().map(|fingerprint| format!("{fingerprint}.model")).collect();
        let is_wanted =
            |path: &PathBuf| path.file_name().is_some_and(|name| names.contains(&*name.to_string_lossy()));
        let paths = files::list(&self.dir.join(folder))?;
        paths.iter().filter(|path| !is_wanted(path)).try_for_each(|path| fs::remove_file(path).at(path))
    }

    /// Lets go of sled's files.
    pub fn close(&mut self) {
        self.sled = None;
    }

    pub fn sync(&mut self) -> Result<(), StoreError> {
        for (fingerprint, bytes) in std::mem::take(&mut self.unwritten) {
            write(&self.latest_path(fingerprint), &bytes, Survives::Kill)?;
        }
        if self.sled.is_some() { self.on_sled(Chunked::sync) } else { Ok(()) }
    }

    /// A writer replaces a damaged sled with an empty one. A reader goes without it, as it does
    /// when a writer has it open.
    fn on_sled<T: Default>(
        &mut self,
        work: impl Fn(&mut Chunked) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let path = self.dir.join("sled");
        let mut outcome = self.try_on_sled(&work);
        if let (true, Err(Failure::Damage(cause))) = (self.writable, &outcome) {
            tracing::warn!(
                "{} is damaged ({cause}); its snapshots are rebuilt from the journal",
                path.display()
            );
            self.sled = None;
            files::absent_is_fine(fs::remove_dir_all(&path)).at(&path)?;
            outcome = self.try_on_sled(&work);
        }
        outcome.or_else(|failure| {
            // Closing flushes, and after a full disk that never returns.
            self.sled.take().into_iter().for_each(|(sled, _lock)| std::mem::forget(sled));
            match failure {
                _ if !self.writable => Ok(T::default()),
                Failure::Damage(cause) => Err(std::io::Error::other(cause)).at(&path),
                Failure::Store(error) => Err(error),
            }
        })
    }

    fn try_on_sled<T: Default>(
        &mut self,
        work: impl Fn(&mut Chunked) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        if self.sled.is_none() {
            let wait = if self.writable { Duration::MAX } else { Duration::ZERO };
            let Some(lock) = Lock::take(&self.dir.join("sled.lock"), wait).map_err(Failure::Store)? else {
                return Ok(T::default());
            };
            self.sled = Some((Chunked::open(&self.dir.join("sled"))?, lock));
        }
        self.sled.as_mut().map_or(Ok(T::default()), |(sled, _)| work(sled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Store;

    #[test]
    fn large_values_left_by_a_kill_before_sleds_first_flush_are_no_obstacle() {
        let folder = tempfile::tempdir().unwrap();
        let dir = Store::new(folder.path()).model("m").unwrap();
        let _lock = dir.lock().unwrap();
        let bytes: Vec<u8> = (0..300_000u32).flat_map(u32::to_le_bytes).collect();
        let fingerprint = Fingerprint::of(&bytes);
        for _ in 0..2 {
            let mut snapshots = Snapshots::new(&dir, true);
            snapshots.save(Shelf::Sled, fingerprint, &bytes[..]).and(snapshots.sync()).unwrap();
            assert_eq!(snapshots.load(Shelf::Sled, fingerprint).unwrap(), Some(bytes.clone()));
            drop(snapshots);
            assert!(!files::list(&dir.join("sled/blobs")).unwrap().is_empty());
            fs::write(dir.join("sled/db"), "").unwrap();
        }
    }
}
