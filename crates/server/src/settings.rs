//! What can be set, and the limits.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use bytesize::ByteSize;
use eddy_core::spec::Options;
use eddy_stream::when::Age;
use jiff::SignedDuration;
use serde::Deserialize;
use subtle::ConstantTimeEq;

const SHORTEST_TOKEN: usize = 16;

/// A secret. It cannot be printed by accident.
#[derive(Clone)]
pub struct Token(pub(crate) String);

impl std::fmt::Debug for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Token(..)")
    }
}

impl Token {
    pub fn new(text: &str) -> Result<Self, String> {
        match text.trim() {
            text if text.len() >= SHORTEST_TOKEN && text.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok(Self(text.into()))
            }
            _ => Err(format!(
                "a token needs at least {SHORTEST_TOKEN} printable ASCII characters, and no spaces"
            )),
        }
    }

    pub fn random() -> std::io::Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
        Ok(Self(format!("{:032x}", u128::from_le_bytes(bytes))))
    }

    pub(crate) fn is(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Of a request with one event or one order.
    pub body_size: ByteSize,
    pub bulk_size: ByteSize,
    pub models: usize,
    /// Requests that wait for one model.
    pub queue: usize,
    pub connections: usize,
    /// For a request's head, and again for its body.
    pub read_timeout: Age,
    /// How long a prediction waits for its label, and the memory for one model's open joins or windows.
    pub label_window: Age,
    pub open_joins_size: ByteSize,
}

impl Limits {
    pub(crate) fn most_open_joins(&self) -> u64 {
        self.open_joins_size.0 / eddy_stream::joins::BYTES_EACH
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_size: ByteSize::mib(1),
            bulk_size: ByteSize::mib(64),
            models: 100,
            queue: 4096,
            connections: 2048,
            read_timeout: Age(SignedDuration::from_secs(30)),
            label_window: Age(SignedDuration::from_hours(7 * 24)),
            open_joins_size: ByteSize(eddy_stream::joins::USUAL_MEMORY),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub listen: SocketAddr,
    /// May predict, learn and read a model's state.
    pub app_token: Option<Token>,
    /// May do anything.
    pub admin_token: Option<Token>,
    /// A certificate chain and its key, as PEM.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub webhook: Option<String>,
    /// Where people reach the console, for the links in what the webhook is sent.
    pub public_url: Option<String>,
    pub limits: Limits,
    pub threads: usize,
    /// They replace every model's own.
    pub keep_for: Option<Age>,
    pub keep_size: Option<ByteSize>,
    pub kafka: eddy_kafka::Settings,
    /// With this it is one of several replicas.
    pub journal: Option<eddy_jetstream::Settings>,
    /// Made at the start, if they are not there.
    pub models: BTreeMap<String, Options>,
}
