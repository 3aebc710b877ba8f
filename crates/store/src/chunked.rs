//! Models on sled, as content-addressed chunks.
//!
//! sled wastes a great deal of space on large values, and versions of one model often share most
//! of their chunks.

use std::collections::BTreeSet;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use eddy_core::Fingerprint;

use crate::{StoreError, files};

const CHUNK_BYTES: usize = 64 << 10;
const ADDRESS_BYTES: usize = size_of::<Fingerprint>();

pub enum Failure {
    /// What sled holds makes no sense. It can be rebuilt from the journal.
    Damage(String),
    /// The disk refused.
    Store(StoreError),
}

pub struct Chunked {
    path: PathBuf,
    /// A model's fingerprint leads to the addresses of its chunks.
    manifests: sled::Tree,
    chunks: sled::Tree,
    changed: bool,
    database: sled::Db,
}

/// sled answers damage with an error or with a panic, depending on where it lies.
fn attempt<T>(path: &Path, work: impl FnOnce() -> sled::Result<T>) -> Result<T, Failure> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(cause)))
            if cause.raw_os_error().is_some() && cause.kind() != std::io::ErrorKind::NotFound =>
        {
            Err(Failure::Store(StoreError::Io { path: path.into(), cause }))
        }
        Ok(Err(error)) => Err(Failure::Damage(error.to_string())),
        Err(_) => Err(Failure::Damage("sled gave up on it".into())),
    }
}

impl Chunked {
    /// The caller must keep other processes out.
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let config = sled::Config::new().path(path).cache_capacity(4 << 20).flush_every_ms(None);
        let start = Instant::now();
        attempt(path, || {
            // sled's threads let go of its own lock a moment after it is closed.
            let database = loop {
                match config.open() {
                    Err(sled::Error::Io(error))
                        if error.to_string().contains("lock") && start.elapsed().as_secs() < 5 =>
                    {
                        std::thread::sleep(Duration::from_millis(2));
                    }
                    opened => break opened?,
                }
            };
            if !database.was_recovered() {
                // sled keeps the large values of a run that was killed before its first flush, and then trips over them.
                std::fs::read_dir(path.join("blobs"))?
                    .try_for_each(|blob| std::fs::remove_file(blob?.path()))?;
            }
            let (manifests, chunks) = (database.open_tree("manifests")?, database.open_tree("chunks")?);
            Ok(Self { path: path.into(), manifests, chunks, changed: false, database })
        })
    }

    pub fn put(&mut self, fingerprint: Fingerprint, bytes: &[u8]) -> Result<(), Failure> {
        self.changed = true;
        let addresses: Vec<_> = bytes.chunks(CHUNK_BYTES).map(|chunk| Fingerprint::of(chunk).0).collect();
        attempt(&self.path, || {
            // The manifest goes first, so that a crash leaves no chunk that nothing leads to.
            self.manifests.insert(fingerprint.0, addresses.as_flattened())?;
            for (address, chunk) in addresses.iter().zip(bytes.chunks(CHUNK_BYTES)) {
                self.chunks.insert(address, chunk)?;
            }
            Ok(())
        })
    }

    /// Whatever is stored under `fingerprint`. The caller checks it.
    pub fn get(&self, fingerprint: Fingerprint) -> Result<Vec<u8>, Failure> {
        attempt(&self.path, || {
            let manifest = self.manifests.get(fingerprint.0)?.unwrap_or_default();
            let mut bytes = Vec::with_capacity(manifest.len() / ADDRESS_BYTES * CHUNK_BYTES);
            for address in manifest.chunks(ADDRESS_BYTES) {
                bytes.extend_from_slice(&self.chunks.get(address)?.unwrap_or_default());
            }
            Ok(bytes)
        })
    }

    pub fn retain(&mut self, wanted: &BTreeSet<Fingerprint>) -> Result<(), Failure> {
        attempt(&self.path, || {
            let is_wanted = |key: &[u8]| key.try_into().is_ok_and(|key| wanted.contains(&Fingerprint(key)));
            let manifests = self.manifests.iter().collect::<Result<Vec<_>, _>>()?;
            let (kept, dropped): (Vec<_>, Vec<_>) = manifests.iter().partition(|(key, _)| is_wanted(key));
            let shared: BTreeSet<_> =
                kept.iter().flat_map(|(_, manifest)| manifest.chunks(ADDRESS_BYTES)).collect();
            for (key, manifest) in dropped {
                self.changed = true;
                for address in manifest.chunks(ADDRESS_BYTES).filter(|address| !shared.contains(address)) {
                    self.chunks.remove(address)?;
                }
                self.manifests.remove(key)?;
            }
            Ok(())
        })
    }

    pub fn sync(&mut self) -> Result<(), Failure> {
        if !std::mem::take(&mut self.changed) {
            return Ok(());
        }
        attempt(&self.path, || self.database.flush())?;
        // On Linux sled's flush only starts the writing, so its files are synced here.
        let blobs = self.path.join("blobs");
        let paths = [files::list(&blobs), files::list(&self.path), Ok(vec![self.path.clone()])];
        for path in paths.into_iter().collect::<Result<Vec<_>, _>>().map_err(Failure::Store)?.concat() {
            let synced = files::absent_is_fine(File::open(&path).and_then(|file| file.sync_all()));
            synced.map_err(|cause| Failure::Store(StoreError::Io { path, cause }))?;
        }
        Ok(())
    }
}
