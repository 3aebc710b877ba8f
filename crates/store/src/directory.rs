//! A store's models, their names and their locks.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::{At, StoreError, files};

/// Long enough for a killed process to be cleared away, and for a short command to finish.
const LOCK_WAIT: Duration = Duration::from_secs(2);

/// A directory with one subdirectory for each model. Nothing is created until a model is.
#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
}

#[derive(Debug, Clone)]
pub struct ModelDir {
    name: String,
    path: PathBuf,
}

/// Held until it is dropped, or the process ends.
#[derive(Debug)]
pub struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing alone would not do: a child forked meanwhile shares the lock until it execs.
        let _ = self.0.unlock();
    }
}

impl Lock {
    pub(crate) fn take(path: &Path, wait: Duration) -> Result<Option<Self>, StoreError> {
        let file = File::options().create(true).append(true).open(path).at(path)?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self(file))),
                Err(TryLockError::Error(error)) => return Err(error).at(path),
                Err(TryLockError::WouldBlock) if start.elapsed() >= wait => return Ok(None),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
            }
        }
    }
}

impl Store {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The right to serve the store, unless another process has it.
    pub fn lock_for_serving(&self, wait: bool) -> Result<Option<Lock>, StoreError> {
        files::create_dir(&self.root).at(&self.root)?;
        Lock::take(&self.root.join(".server.lock"), if wait { LOCK_WAIT } else { Duration::ZERO })
    }

    /// The place of a model, which need not exist. No name can lead outside the store.
    pub fn model(&self, name: &str) -> Result<ModelDir, StoreError> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if name.len() > 64
            || !name.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !name.chars().all(allowed)
        {
            return Err(StoreError::BadName(name.into()));
        }
        Ok(ModelDir { name: name.into(), path: self.root.join(name) })
    }

    pub fn models(&self) -> Result<Vec<ModelDir>, StoreError> {
        let paths = files::list(&self.root)?;
        let named = paths.iter().filter_map(|path| self.model(path.file_name()?.to_str()?).ok());
        Ok(named.filter(ModelDir::exists).collect())
    }
}

impl ModelDir {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn exists(&self) -> bool {
        self.journal().exists()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub(crate) fn journal(&self) -> PathBuf {
        self.join("journal")
    }

    /// The place of a second journal, for answers that wait for their labels or rewards.
    pub fn joins(&self) -> ModelDir {
        ModelDir { name: self.name.clone(), path: self.join("joins") }
    }

    pub fn join_counts(&self) -> PathBuf {
        self.join("joins/counts")
    }

    /// Copies all that cannot be rebuilt, in an order that a writer at work cannot spoil: a join
    /// before the label that closes it, a mark before what it vouches for, and a snapshot after the
    /// checkpoint that names it.
    pub fn copy_to(&self, other: &ModelDir) -> Result<(), StoreError> {
        let parts =
            ["joins/counts", "joins/synced", "joins/journal", "synced", "kept", "journal", "kept", "latest"];
        parts.iter().try_for_each(|part| files::copy(&self.join(part), &other.join(part)))
    }

    /// All that a model needs to open at once and go on, by their paths within its folder.
    pub fn essential_files(&self) -> Result<Vec<PathBuf>, StoreError> {
        let mut all = Vec::from_iter(self.join_counts().exists().then(|| self.join_counts()));
        for folder in ["joins/journal", "journal", "kept", "latest"] {
            all.extend(files::list(&self.join(folder))?);
        }
        Ok(all.iter().filter_map(|path| Some(path.strip_prefix(&self.path).ok()?.into())).collect())
    }

    /// Leaves sled, whose snapshots are named by their content and so cannot be wrong.
    pub fn remove_all_but_caches(&self) -> Result<(), StoreError> {
        let remove = |path: &PathBuf| {
            if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }
        };
        let paths = files::list(&self.path)?;
        paths.iter().filter(|path| !path.ends_with("sled")).try_for_each(|path| remove(path).at(path))
    }

    /// Has `build` make the model out of sight, and then puts it in place. Returns false if there is one already.
    pub fn create_whole<E: From<StoreError>>(
        &self,
        build: impl FnOnce(&ModelDir) -> Result<(), E>,
    ) -> Result<bool, E> {
        if self.exists() {
            return Ok(false);
        }
        let _lock = self.lock()?;
        if self.exists() {
            return Ok(false);
        }
        // No model's name starts with a dot. A draft that is there was left by a crash.
        let draft = ModelDir {
            name: self.name.clone(),
            path: self.path.with_file_name(format!(".{}.draft", self.name)),
        };
        draft.remove()?;
        if let Err(error) = build(&draft) {
            draft.remove()?;
            return Err(error);
        }
        self.remove()?;
        std::fs::rename(&draft.path, &self.path).at(&self.path)?;
        files::sync_parent(&self.path).at(&self.path)?;
        Ok(true)
    }

    /// Where a folder is built that is to take this one's place, and where this one then lies until it is removed.
    pub fn successor(&self) -> ModelDir {
        ModelDir {
            name: self.name.clone(),
            path: self.path.with_file_name(format!(".{}.erasing", self.name)),
        }
    }

    /// The two folders change places in one step. The caller holds this one's lock, and goes on holding it.
    pub fn exchange_with(&self, other: &ModelDir) -> Result<(), StoreError> {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        let exchange = || {
            std::fs::remove_file(other.join("lock"))?;
            std::fs::hard_link(self.join("lock"), other.join("lock"))?;
            renameat_with(CWD, &self.path, CWD, &other.path, RenameFlags::EXCHANGE)?;
            files::sync_parent(&self.path)
        };
        exchange().at(&self.path)
    }

    /// Only for the holder of the lock.
    pub fn remove_successor(&self) -> Result<(), StoreError> {
        let successor = self.successor();
        if !successor.path.exists() {
            return Ok(());
        }
        successor.remove()?;
        files::sync_parent(&successor.path).at(&successor.path)
    }

    /// The same for a reader, which leaves it to a writer if there is one.
    pub fn sweep(&self) {
        if self.successor().path.exists()
            && let Ok(Some(_lock)) = Lock::take(&self.join("lock"), Duration::ZERO)
        {
            let _ = self.remove_successor();
        }
    }

    pub fn remove(&self) -> Result<(), StoreError> {
        files::absent_is_fine(std::fs::remove_dir_all(&self.path)).at(&self.path)
    }

    /// The right to change the model. Reading needs no lock.
    pub fn lock(&self) -> Result<Lock, StoreError> {
        files::create_dir(&self.path).at(&self.path)?;
        Lock::take(&self.join("lock"), LOCK_WAIT)?.ok_or_else(|| StoreError::Busy(self.name.clone()))
    }

    pub fn is_locked(&self) -> bool {
        matches!(Lock::take(&self.join("lock"), Duration::ZERO), Ok(None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leads_outside_the_store() {
        let store = Store::new("store");
        for name in ["", ".", "..", "../x", "a/b", "/a", "a\\b", "-a", "a\0", &"a".repeat(65)] {
            assert!(matches!(store.model(name), Err(StoreError::BadName(_))), "{name:?}");
        }
        assert_eq!(store.model("prices_v1.2-b").unwrap().journal(), Path::new("store/prices_v1.2-b/journal"));
    }
}
