//! The configuration file. `config/eddy.toml` shows every key.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use eddy_core::spec::Options;
use eddy_server::Limits;
use eddy_stream::when::Age;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::console::LogFormat;
use crate::failure::Refusal;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Relative to the file.
    pub store: Option<PathBuf>,
    pub retention: Retention,
    pub server: Server,
    pub kafka: eddy_kafka::Settings,
    pub models: BTreeMap<String, Options>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub keep_for: Option<Age>,
    pub keep_size: Option<ByteSize>,
}

/// Its paths are relative to the file.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub listen: Option<std::net::SocketAddr>,
    pub app_token_file: Option<PathBuf>,
    pub admin_token_file: Option<PathBuf>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub webhook: Option<String>,
    pub public_url: Option<String>,
    pub log: Option<LogFormat>,
    pub limits: Limits,
    pub journal: eddy_server::JournalSettings,
}

/// The key that was meant, from a message such as "unknown field `a`, expected one of `b`, `c`".
fn suggestion(message: &str) -> Option<&str> {
    let mut quoted = message.strip_prefix("unknown ")?.split('`').skip(1).step_by(2);
    let typed = quoted.next()?;
    let likeness = quoted
        .map(|known| (strsim::jaro_winkler(typed, known), known))
        .filter(|(likeness, _)| *likeness > 0.75);
    likeness.max_by(|left, right| left.0.total_cmp(&right.0)).map(|(_, known)| known)
}

pub fn read_text(path: &Path) -> Result<String, Refusal> {
    std::fs::read_to_string(path)
        .map_err(|error| Refusal::new(format!("cannot read {}: {error}", path.display())))
}

pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, Refusal> {
    toml::from_str(text).map_err(|error| {
        let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        let meant =
            suggestion(error.message()).map_or(String::new(), |key| format!("; did you mean `{key}`?"));
        Refusal::new(format!("cannot read {}: line {line}: {}{meant}", path.display(), error.message()))
    })
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        let mut config: Config = parse_toml(path, &read_text(path)?)?;
        let Server { app_token_file, admin_token_file, tls_cert, tls_key, journal, .. } = &mut config.server;
        for named in [&mut config.store, app_token_file, admin_token_file, tls_cert, tls_key, &mut journal.ca]
            .into_iter()
            .flatten()
        {
            *named = path.with_file_name("").join(&named);
        }
        config.kafka.resolve_paths(&path.with_file_name(""));
        Ok(config)
    }
}
