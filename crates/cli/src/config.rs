//! The configuration file. `config/eddy.toml` shows every key.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use eddy_core::spec::Options;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::failure::Refusal;
use crate::when::Age;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Relative to the file.
    pub store: Option<PathBuf>,
    pub retention: Retention,
    pub models: BTreeMap<String, Options>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub keep_for: Option<Age>,
    pub keep_size: Option<ByteSize>,
}

pub fn read_text(path: &Path) -> Result<String, Refusal> {
    std::fs::read_to_string(path)
        .map_err(|error| Refusal::new(format!("cannot read {}: {error}", path.display())))
}

pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, Refusal> {
    toml::from_str(text).map_err(|error| {
        let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        Refusal::new(format!("cannot read {}: line {line}: {}", path.display(), error.message()))
    })
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        let mut config: Config = parse_toml(path, &read_text(path)?)?;
        config.store = config.store.map(|store| path.with_file_name("").join(store));
        Ok(config)
    }
}
