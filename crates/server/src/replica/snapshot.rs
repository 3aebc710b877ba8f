//! Copies of a replica's model at one message of the log: on this disk, and in the object store.
//!
//! A model's files are only added to or replaced whole, so a copy is a set of hard links with their
//! lengths. An object is named by its file and its end, so a segment is uploaded once.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use eddy_core::{Fingerprint, codec};
use eddy_jetstream::Log;
use eddy_store::files::{self, Survives};
use eddy_store::{ModelDir, Store};
use eddy_stream::Error;
use eddy_stream::report::SCRATCH_PREFIX;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::machine::Agreed;
use crate::locked;
use crate::problem::Problem;

const FOLDER: &str = ".replica";
const MANIFEST: &str = "manifest";
/// The replica that asked for a snapshot uploads it. The others do if it has not after this long.
const STAND_IN_AFTER: Duration = Duration::from_secs(60);
/// An object that no snapshot names may be of one that is still being uploaded.
const SPARE_FOR: SignedDuration = SignedDuration::from_mins(30);
const END_BYTES: u64 = 64 << 10;

pub fn is_replica(store: &Store) -> bool {
    store.root().join(FOLDER).exists()
}

/// A replica throws its files away at each start, so it must not be given a store whose models are its own.
pub fn claim_store(store: &Store, has_journal: bool) -> Result<(), String> {
    let (root, has_models) = (store.root().display(), store.models().is_ok_and(|models| !models.is_empty()));
    match (has_journal, is_replica(store)) {
        (true, false) if has_models => Err(format!(
            "{root} has models of its own; give a replica an empty store, and `eddy export` and `import` them"
        )),
        (false, true) => Err(format!(
            "{root} is a replica's, so it needs --journal; `eddy backup` makes an ordinary store of it"
        )),
        (true, _) => fs::create_dir_all(store.root().join(FOLDER))
            .map_err(|error| format!("cannot write to {root}: {error}")),
        (false, false) => Ok(()),
    }
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    sequence: u64,
    erasures: u64,
    /// The log need not keep this message, or any before it.
    spent: u64,
    agreed: Vec<u8>,
    files: Vec<Part>,
}

#[derive(Serialize, Deserialize)]
struct Part {
    path: PathBuf,
    length: u64,
    object: String,
}

fn manifest_name(sequence: u64) -> String {
    format!("{MANIFEST}/{sequence}")
}

fn sequence_of(object: &str) -> Option<u64> {
    object.strip_prefix(MANIFEST)?.strip_prefix('/')?.parse().ok()
}

#[derive(Clone)]
pub struct Shelf {
    live: ModelDir,
    /// It holds the log's identity, and a folder for the newest snapshot.
    folder: PathBuf,
    upload_at: Arc<Mutex<Option<Instant>>>,
    uploading: Arc<tokio::sync::Mutex<()>>,
}

impl Shelf {
    pub fn of(root: &Path, live: &ModelDir) -> Self {
        Self {
            live: live.clone(),
            folder: root.join(FOLDER).join(live.name()),
            upload_at: Arc::default(),
            uploading: Arc::default(),
        }
    }

    pub fn model(&self) -> &str {
        self.live.name()
    }

    fn failed(&self, cause: io::Error) -> Problem {
        eddy_store::StoreError::Io { path: self.folder.clone(), cause }.into()
    }

    pub fn remove(&self) -> Result<(), Problem> {
        self.live.remove()?;
        files::absent_is_fine(fs::remove_dir_all(&self.folder)).map_err(|error| self.failed(error))
    }

    /// What is here may be the last copy of a model that JetStream has lost, so another log never takes its place.
    pub fn claim(&self, identity: Option<&str>) -> Result<(), Problem> {
        let path = self.folder.join("identity");
        match fs::read_to_string(&path) {
            Ok(own) if Some(&*own) == identity => return Ok(()),
            Ok(_) if self.live.exists() && !self.model().starts_with(SCRATCH_PREFIX) => {
                let detail = format!(
                    "this replica holds a `{}` that the journal no longer has; back it up, and remove its folder",
                    self.model()
                );
                return Err(Problem::new(StatusCode::CONFLICT, detail));
            }
            _ => self.remove()?,
        }
        fs::create_dir_all(&self.folder).map_err(|error| self.failed(error))?;
        Ok(identity
            .map_or(Ok(()), |identity| files::replace(&path, identity.as_bytes(), Survives::PowerLoss))?)
    }

    fn place(&self, sequence: u64) -> PathBuf {
        self.folder.join(sequence.to_string())
    }

    fn places(&self) -> Result<impl Iterator<Item = PathBuf>, Problem> {
        Ok(files::list(&self.folder)?.into_iter().filter(|path| path.is_dir()))
    }

    fn newest(&self) -> Result<Option<Manifest>, Problem> {
        let whole = self
            .places()?
            .filter_map(|place| codec::unseal::<Manifest>(&fs::read(place.join(MANIFEST)).ok()?).ok());
        Ok(whole.max_by_key(|manifest| manifest.sequence))
    }

    /// Makes a snapshot whose files are in place the only one.
    fn finish(&self, manifest: &Manifest) -> Result<(), Problem> {
        let place = self.place(manifest.sequence);
        files::replace(&place.join(MANIFEST), &codec::seal(manifest), Survives::PowerLoss)?;
        self.places()?
            .filter(|other| *other != place)
            .try_for_each(fs::remove_dir_all)
            .map_err(|error| self.failed(error))
    }

    /// The model must have been written out.
    pub fn take(&self, agreed: &Agreed, spent: u64, is_own: bool) -> Result<(), Problem> {
        let (place, erasures) = (self.place(agreed.sequence), agreed.erasures);
        let part = |path: PathBuf| {
            let mut file = File::open(link(&self.live.path().join(&path), &place.join(&path))?)?;
            let (length, mut end) = (file.metadata()?.len(), Vec::new());
            file.seek(SeekFrom::Start(length.saturating_sub(END_BYTES)))
                .and_then(|_| file.read_to_end(&mut end))?;
            let object = format!("{erasures}/{}/{length}/{}", path.display(), Fingerprint::of(&end));
            Ok(Part { path, length, object })
        };
        let files = self
            .live
            .essential_files()?
            .into_iter()
            .map(part)
            .collect::<io::Result<_>>()
            .map_err(|error| self.failed(error))?;
        self.finish(&Manifest {
            sequence: agreed.sequence,
            erasures,
            spent,
            agreed: codec::to_vec(agreed),
            files,
        })?;
        self.set_upload(Some(Instant::now() + if is_own { Duration::ZERO } else { STAND_IN_AFTER }));
        Ok(())
    }

    /// Puts the model back as it was at the snapshot on this disk. If there is none, neither is there a model.
    pub fn restore(&self) -> Result<Option<Agreed>, Problem> {
        let Some(manifest) = self.newest()? else { return Ok(self.live.remove().map(|()| None)?) };
        self.live.remove_all_but_caches()?;
        let (place, agreed) =
            (self.place(manifest.sequence), codec::read(&manifest.agreed).map_err(Error::from)?);
        let put_back = |Part { path, length, .. }: &Part| {
            let file =
                File::options().write(true).open(link(&place.join(path), &self.live.path().join(path))?)?;
            if file.metadata()?.len() < *length {
                Err(io::Error::other(format!("{} is cut short", path.display())))
            } else {
                file.set_len(*length)
            }
        };
        // The next try fetches one.
        let give_up = |error| (fs::remove_file(place.join(MANIFEST)), self.failed(error)).1;
        manifest.files.iter().try_for_each(put_back).map_err(give_up)?;
        self.set_upload(Some(Instant::now() + STAND_IN_AFTER));
        Ok(Some(agreed))
    }

    fn set_upload(&self, when: Option<Instant>) {
        *locked(&self.upload_at) = when;
    }

    pub fn is_upload_due(&self) -> bool {
        self.upload_at
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_some_and(|when| when <= Instant::now())
    }

    /// Also trims the log and deletes the older snapshots, unless the object store has a newer one.
    pub async fn upload(&self, log: &Log) -> Result<(), Problem> {
        let _turn = self.uploading.lock().await;
        self.set_upload(None);
        let uploaded = async {
            let (Some(manifest), objects) = (self.newest()?, log.list().await?) else { return Ok(()) };
            let (name, there): (_, BTreeSet<_>) =
                (manifest_name(manifest.sequence), objects.iter().map(|object| &object.name).collect());
            if there.iter().filter_map(|name| sequence_of(name)).any(|other| other > manifest.sequence) {
                return Ok(());
            }
            for Part { path, length, object } in
                manifest.files.iter().filter(|part| !there.contains(&part.object))
            {
                let file = tokio::fs::File::open(self.place(manifest.sequence).join(path))
                    .await
                    .map_err(|error| self.failed(error))?;
                log.put(object, file.take(*length)).await?;
            }
            if !there.contains(&name) {
                log.put(&name, &codec::seal(&manifest)[..]).await?;
            }
            if manifest.spent > 0 {
                log.trim_before(manifest.spent + 1).await?;
            }
            let named: BTreeSet<_> = manifest.files.iter().map(|part| &part.object).chain([&name]).collect();
            for object in objects.iter().filter(|object| !named.contains(&object.name)) {
                let erasures = object.name.split('/').next().and_then(|count| count.parse::<u64>().ok());
                if erasures.is_none_or(|count| count < manifest.erasures)
                    || Timestamp::now().duration_since(object.written) > SPARE_FOR
                {
                    log.remove(&object.name).await?;
                }
            }
            Ok(())
        };
        uploaded.await.inspect_err(|_: &Problem| self.set_upload(Some(Instant::now())))
    }

    /// Fetches the newest snapshot, if this disk has none from which the log goes on. The model must be closed.
    pub async fn download_if_behind(&self, log: &Log) -> Result<(), Problem> {
        let (own, bounds) = (self.newest()?.map(|manifest| manifest.sequence), log.bounds().await?);
        if own.is_some_and(|sequence| sequence > bounds.last) {
            return Err(Problem::new(
                StatusCode::CONFLICT,
                "the journal has lost messages that this replica has applied",
            ));
        } else if own.is_some_and(|sequence| sequence + 1 >= bounds.first) || bounds.last == 0 {
            return Ok(());
        }
        let Some(sequence) = log.list().await?.iter().filter_map(|object| sequence_of(&object.name)).max()
        else {
            let lost = || {
                Problem::new(
                    StatusCode::CONFLICT,
                    "the journal has been trimmed, and the object store has no snapshot",
                )
            };
            return if bounds.first == 1 { Ok(()) } else { Err(lost()) };
        };
        let mut sealed = Vec::new();
        log.get(&manifest_name(sequence), &mut sealed).await?;
        let manifest: Manifest = codec::unseal(&sealed).map_err(Error::from)?;
        for Part { path, object, .. } in &manifest.files {
            let is_inside = path.components().all(|part| matches!(part, std::path::Component::Normal(_)));
            let path = is_inside
                .then(|| self.place(sequence).join(path))
                .ok_or_else(|| self.failed(io::ErrorKind::InvalidData.into()))?;
            let mut file = tokio::fs::File::from_std(
                make_room(&path).and_then(|()| File::create(&path)).map_err(|error| self.failed(error))?,
            );
            log.get(object, &mut file).await?;
            async { file.flush().await.and(file.sync_all().await) }
                .await
                .map_err(|error| self.failed(error))?;
        }
        // Its caches may be from before an erasure.
        self.live.remove()?;
        tracing::info!(model = self.model(), "fetched the snapshot at message {sequence}");
        self.finish(&manifest)
    }
}

fn make_room(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    files::absent_is_fine(fs::remove_file(path))
}

fn link<'a>(from: &Path, to: &'a Path) -> io::Result<&'a Path> {
    make_room(to).and_then(|()| fs::hard_link(from, to)).map(|()| to)
}
