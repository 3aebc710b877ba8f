//! Commands that go through a server.

use std::io;
use std::time::{Duration, Instant};

use anyhow::Result;
use eddy_core::spec::GuardMode;
use eddy_core::{Block, Spec};
use eddy_formats::write::json_line;
use eddy_lab::drill::Stage;
use eddy_lab::source::Source;
use eddy_server::client::{self, Client, JSON, JSON_LINES};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::Context;
use crate::console::{self, tell};
use crate::failure::Refusal;

/// Pieces of a paced stream are sent this often.
const BEAT: f64 = 0.1;

impl Context {
    /// The server that was named, or else the one that holds the model.
    pub(super) fn server_for(&self, name: &str) -> Result<Option<Client>> {
        match &self.remote {
            None if self.store.model(name)?.is_locked() => Ok(Client::of_store(&self.store)?),
            remote => Ok(remote.clone()),
        }
    }

    /// A name that is fit for a store is fit for a URL.
    pub(super) fn route(&self, name: &str) -> Result<String> {
        Ok(format!("/{}", self.store.model(name)?.name()))
    }

    /// Prints a server's answer as the command would have printed it.
    pub(super) fn relay(
        &self,
        server: &Client,
        method: &str,
        route: &str,
        body: (&str, &[u8]),
    ) -> Result<()> {
        let joint = if route.contains('?') { '&' } else { '?' };
        let mut answer = server.json(method, &format!("{route}{joint}text={}", !self.json), body)?;
        let mut take = |key: &str| {
            answer.as_object_mut().and_then(|object| object.shift_remove(key)).unwrap_or_default()
        };
        take("message").as_str().into_iter().for_each(tell);
        let lines: Vec<String> = serde_json::from_value(take("text")).unwrap_or_default();
        Ok(if self.json { console::print_json(&answer) } else { console::print_lines(&lines) }?)
    }

    pub(super) fn refuse_remote(&self, cause: &str, hint: &str) -> Result<(), Refusal> {
        self.remote
            .as_ref()
            .map_or(Ok(()), |_| Err(Refusal::new(format!("--server cannot be used: {cause}")).hint(hint)))
    }
}

pub fn export(
    context: &Context,
    server: &Client,
    name: &str,
    version: Option<u64>,
    serving: bool,
) -> Result<Vec<u8>> {
    let version = version.map_or(String::new(), |number| format!("&version={number}"));
    Ok(server.bytes(
        "GET",
        &format!("{}/export?serving={serving}{version}", context.route(name)?),
        (JSON, &[]),
    )?)
}

/// A copy of a served model's events and spec.
pub fn events(context: &Context, server: &Client, name: &str) -> Result<(NamedTempFile, Spec)> {
    let (route, mut file) = (context.route(name)?, tempfile::Builder::new().suffix(".jsonl").tempfile()?);
    let (spec, _) = eddy_stream::read_export(&export(context, server, name, None, false)?)?;
    io::copy(&mut server.send("GET", &format!("{route}/events"), (JSON, &[]))?, &mut file)?;
    Ok((file, spec))
}

/// The same, with its guard's mode.
pub fn journal(context: &Context, server: &Client, name: &str) -> Result<(Source, GuardMode)> {
    let (file, spec) = events(context, server, name)?;
    Ok((
        Source::written(file, spec),
        serde_json::from_value(server.get(&context.route(name)?)?["guard"].take())?,
    ))
}

/// Sends events to one model, at a rate or as fast as it takes them.
pub struct Feed {
    pub server: Client,
    pub route: String,
    /// In events a second.
    pub rate: Option<f64>,
    pub due: Instant,
}

impl Feed {
    pub fn create_unless_there(&self, spec: &Spec) -> Result<()> {
        match self.server.get(&self.route) {
            Err(client::Error::Refused { status: 404, .. }) => {
                let file = eddy_stream::empty_export(spec)?;
                self.server.json(
                    "POST",
                    &format!("{}/import", self.route),
                    ("application/octet-stream", &file),
                )?;
            }
            found => drop(found?),
        }
        Ok(())
    }

    pub fn remove(&self) -> Result<()> {
        match self.server.bytes("DELETE", &self.route, (JSON, &[])) {
            Ok(_) | Err(client::Error::Refused { status: 404, .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Waits until so many more events are due.
    pub fn pace(&mut self, events: usize) {
        if let Some(rate) = self.rate {
            std::thread::sleep(self.due.saturating_duration_since(Instant::now()));
            // After a stall it catches up a little, and does not flood.
            let start = self.due.max(Instant::now() - Duration::from_secs_f64(BEAT));
            self.due = start + Duration::from_secs_f64(events as f64 / rate);
        }
    }

    pub fn post(&mut self, block: &Block, slowly: bool) -> Result<()> {
        let (rate, rows) = (self.rate.filter(|_| slowly), (0..block.rows()).collect::<Vec<_>>());
        for rows in rows.chunks(rate.map_or(usize::MAX, |rate| (rate * BEAT).ceil() as usize)) {
            let mut body = Vec::new();
            rows.iter().try_for_each(|&row| json_line(&mut body, block, row, &[]))?;
            slowly.then(|| self.pace(rows.len()));
            self.server.json("POST", &format!("{}/learn", self.route), (JSON_LINES, &body))?;
        }
        Ok(())
    }
}

pub fn for_lab(error: impl Into<anyhow::Error>) -> eddy_lab::Error {
    eddy_lab::Error::Io(io::Error::other(format!("{:#}", error.into())))
}

impl Stage for Feed {
    fn create(&mut self, spec: &Spec, guard: GuardMode, hold: Option<u64>) -> Result<(), eddy_lab::Error> {
        self.remove().and_then(|()| self.create_unless_there(spec)).map_err(for_lab)?;
        let settings = json!({ "guard": guard, "hold": hold }).to_string();
        self.server.json("PUT", &self.route, (JSON, settings.as_bytes())).map(drop).map_err(for_lab)
    }

    fn send(&mut self, block: &Block, slowly: bool) -> Result<(), eddy_lab::Error> {
        self.post(block, slowly).map_err(for_lab)
    }

    fn state(&mut self) -> Result<Value, eddy_lab::Error> {
        self.server.get(&self.route).map_err(for_lab)
    }
}
