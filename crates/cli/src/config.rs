//! The configuration file. `config/eddy.toml` shows every key.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use eddy_core::spec::Options;
use serde::Deserialize;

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

impl Config {
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        let refusal = |cause: String| Refusal::new(format!("cannot read {}: {cause}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|error| refusal(error.to_string()))?;
        let mut config: Config = toml::from_str(&text).map_err(|error| {
            let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            refusal(format!("line {line}: {}", error.message()))
        })?;
        config.store = config.store.map(|store| path.with_file_name("").join(store));
        Ok(config)
    }
}
