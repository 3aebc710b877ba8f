//! The connection, and the models that one group of replicas serves.

use std::path::PathBuf;
use std::time::Duration;

use async_nats::jetstream::context::GetStreamErrorKind;
use async_nats::jetstream::{self, ErrorCode, object_store, stream};
use async_nats::{ConnectOptions, ServerAddr};
use serde::Deserialize;
use tokio_stream::StreamExt;

use crate::{Error, Log, failed};

/// For any one request. An election takes longer, so callers try again.
const TIMEOUT: Duration = Duration::from_secs(3);
const PING_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// One or more, with commas between. The first may hold a user and a password, or a token.
    pub url: Option<String>,
    /// Replicas of one group serve the same models, and those of another group others.
    pub group: Option<String>,
    /// How many of the cluster's servers hold each new model.
    pub copies: Option<usize>,
    /// PEM certificates to trust, in place of the system's.
    pub ca: Option<PathBuf>,
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings").field("group", &self.group).finish_non_exhaustive()
    }
}

impl Settings {
    pub fn group(&self) -> &str {
        self.group.as_deref().unwrap_or("default")
    }

    fn addresses(&self) -> Result<Vec<ServerAddr>, Error> {
        let urls = self.url.iter().flat_map(|urls| urls.split(',')).map(str::trim);
        let address =
            |url: &str| url.parse().ok().filter(|_| url.starts_with("nats://") || url.starts_with("tls://"));
        let all = urls.map(address).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty());
        all.ok_or(Error(
            "the journal must be one or more URLs such as nats://HOST:4222 or tls://HOST:4222".into(),
        ))
    }

    pub fn check(&self) -> Result<(), Error> {
        let is_plain = |name: &str| {
            (1..=32).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        match self.copies {
            _ if !is_plain(self.group()) => {
                Err(Error("a group's name has up to 32 letters, digits and hyphens".into()))
            }
            Some(0 | 6..) => Err(Error("`copies` must be from 1 to 5".into())),
            _ => self.addresses().map(drop),
        }
    }
}

pub struct Group {
    context: jetstream::Context,
    prefix: String,
    copies: usize,
}

impl Group {
    pub async fn connect(settings: &Settings) -> Result<Self, Error> {
        settings.check()?;
        let (addresses, plain) = (settings.addresses()?, |text| {
            percent_encoding::percent_decode_str(text).decode_utf8_lossy().into()
        });
        let mut options = match (addresses[0].username(), addresses[0].password()) {
            (Some(user), Some(password)) => {
                ConnectOptions::with_user_and_password(plain(user), plain(password))
            }
            (Some(token), None) => ConnectOptions::with_token(plain(token)),
            _ => ConnectOptions::new(),
        };
        if let Some(authority) = &settings.ca {
            options = options.add_root_certificates(authority.clone()).require_tls(true);
        }
        let soon = |attempts: usize| Duration::from_millis(100 * attempts.min(10) as u64);
        let options = options.name("eddy").ping_interval(PING_EVERY).reconnect_delay_callback(soon);
        let client = options.connect(&addresses).await.map_err(failed("be reached"))?;
        let copies = settings.copies.unwrap_or(if client.server_info().cluster.is_some() { 3 } else { 1 });
        let context = jetstream::ContextBuilder::new().timeout(TIMEOUT).ack_timeout(TIMEOUT).build(client);
        Ok(Self { context, prefix: format!("eddy_{}_", settings.group()), copies })
    }

    /// A stream's name cannot have a dot in it.
    fn stream_of(&self, model: &str) -> String {
        format!("{}{}", self.prefix, model.replace('_', "_u").replace('.', "_d"))
    }

    pub async fn models(&self) -> Result<Vec<String>, Error> {
        let streams: Vec<_> = self
            .context
            .stream_names()
            .collect::<Result<_, _>>()
            .await
            .map_err(failed("list its streams"))?;
        let own = streams.iter().filter_map(|stream| stream.strip_prefix(&self.prefix));
        Ok(own.map(|name| name.replace("_d", ".").replace("_u", "_")).collect())
    }

    pub async fn find(&self, model: &str) -> Result<Option<Log>, Error> {
        match self.context.get_stream(self.stream_of(model)).await {
            Ok(stream) => Ok(Some(Log::new(self.context.clone(), stream))),
            Err(error) => match error.kind() {
                GetStreamErrorKind::JetStream(cause) if cause.error_code() == ErrorCode::STREAM_NOT_FOUND => {
                    Ok(None)
                }
                _ => Err(failed("find the model")(error)),
            },
        }
    }

    /// Gives the one that is there, or else a new one, which `identity` tells from any other of its name.
    pub async fn find_or_create(&self, model: &str, identity: &str) -> Result<Log, Error> {
        if let Some(log) = self.find(model).await? {
            return Ok(log);
        }
        let (name, num_replicas) = (self.stream_of(model), self.copies);
        let bucket = object_store::Config { bucket: name.clone(), num_replicas, ..Default::default() };
        self.context.create_object_store(bucket).await.map_err(failed("make an object store"))?;
        let (subjects, description) = (vec![name.clone()], Some(identity.into()));
        match self
            .context
            .create_stream(stream::Config { name, subjects, description, num_replicas, ..Default::default() })
            .await
        {
            Ok(stream) => Ok(Log::new(self.context.clone(), stream)),
            // Another replica may have been first.
            Err(error) => self.find(model).await?.ok_or_else(|| failed("make a stream")(error)),
        }
    }

    pub async fn delete(&self, model: &str) -> Result<(), Error> {
        self.context.delete_stream(self.stream_of(model)).await.map_err(failed("delete the stream"))?;
        self.context.delete_object_store(self.stream_of(model)).await.map_err(failed("delete the snapshots"))
    }
}
