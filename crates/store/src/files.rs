//! Whole files that appear all at once or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::{At, StoreError};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Survives {
    Kill,
    PowerLoss,
}

pub fn replace(path: &Path, bytes: &[u8], survives: Survives) -> Result<(), StoreError> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".draft");
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        if survives == Survives::Kill {
            // ext4 writes a file out before renaming it over another, which is the wait to be avoided.
            absent_is_fine(fs::remove_file(path))?;
            return fs::rename(&draft, path);
        }
        file.sync_all()?;
        fs::rename(&draft, path)?;
        sync_parent(path)
    };
    write().at(path)
}

/// Makes the name of `path` durable.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    File::open(parent.unwrap_or(Path::new(".")))?.sync_all()
}

/// Creates `path` and any missing parents, durably.
pub(crate) fn create_dir(path: &Path) -> io::Result<()> {
    let missing: Vec<_> =
        path.ancestors().take_while(|dir| !dir.as_os_str().is_empty() && !dir.exists()).collect();
    fs::create_dir_all(path)?;
    missing.into_iter().try_for_each(sync_parent)
}

pub fn absent_is_fine<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        result => result,
    }
}

/// What a directory holds, in name order; nothing if it does not exist.
pub fn list(dir: &Path) -> Result<Vec<PathBuf>, StoreError> {
    let entries = fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = absent_is_fine(entries).at(dir)?;
    paths.sort();
    Ok(paths)
}

/// Copies a file, or a folder's files in the order of their names, and syncs them. What is gone is passed over.
pub fn copy(from: &Path, to: &Path) -> Result<(), StoreError> {
    if from.is_dir() {
        return list(from)?
            .iter()
            .try_for_each(|path| copy(path, &to.join(path.file_name().unwrap_or_default())));
    }
    let copy = || {
        let mut source = std::fs::File::open(from)?;
        create_dir(&to.with_file_name(""))?;
        let mut target = std::fs::File::create(to)?;
        io::copy(&mut source, &mut target)?;
        target.sync_all().and_then(|()| sync_parent(to))
    };
    absent_is_fine(copy()).at(to)
}
