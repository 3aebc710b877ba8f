//! An operator's orders, the same from flags and over HTTP, each answered with a sentence.

use std::io::Write;

use eddy_core::spec::MAX_CLASSES;
use eddy_formats::write::{self, Value};
use eddy_formats::{Format, decisions};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::text::{count, counted, percent};
use crate::{Change, Condition, Error, Filter, Request, RollbackTo, StoredModel, when};

macro_rules! order {
    ($(#[$doc:meta])* $name:ident { $($fields:tt)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($fields)*
            /// Show the result, and change nothing.
            pub dry_run: bool,
            /// Why, for the history.
            pub reason: Option<String>,
            /// Who, for the history.
            pub by: Option<String>,
        }
    };
}

/// A value that may be written as a number.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a whole number or a string")]
pub enum NumberOrText {
    Number(u64),
    Text(String),
}

impl std::fmt::Display for NumberOrText {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected \"COLUMN=VALUE\", or a list of them")]
pub enum Conditions {
    One(String),
    All(Vec<String>),
}

order!(Quarantine {
    /// Such as `20001-21000`.
    pub events: Option<NumberOrText>,
    #[serde(rename = "where")]
    pub conditions: Option<Conditions>,
    /// RFC 3339, or such as `2h ago`.
    pub since: Option<String>,
    pub until: Option<String>,
    pub event_time: bool,
    /// In place of the other filters.
    pub incident: Option<u64>,
});
order!(Rollback {
    /// A version, or a time.
    pub to: Option<NumberOrText>,
    pub event_time: bool,
});
order!(Release { pub id: Option<u64>, });
order!(Accept {});
order!(Rollout {
    /// From 0 to 1.
    pub share: Option<f64>,
});
order!(Threshold {
    /// The chance from which the positive class is the answer.
    pub threshold: Option<f64>,
});
order!(Block {
    #[serde(rename = "where")]
    pub conditions: Option<Conditions>,
    /// Also take those that have arrived since this time.
    pub since: Option<String>,
});
order!(Unblock { pub id: Option<u64>, });
order!(Pause {});
order!(Resume {});
order!(Snapshot { pub pin: bool, pub unpin: Option<u64>, });

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "verb", content = "body")]
pub enum Order {
    Quarantine(Quarantine),
    Rollback(Rollback),
    Release(Release),
    Accept(Accept),
    Snapshot(Snapshot),
    Rollout(Rollout),
    Threshold(Threshold),
    Block(Block),
    Unblock(Unblock),
    Pause(Pause),
    Resume(Resume),
}

/// Which events to list, and how.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    pub events: Option<String>,
    #[serde(rename = "where")]
    pub conditions: Vec<String>,
    pub since: Option<String>,
    pub until: Option<String>,
    pub event_time: bool,
    pub quarantined: bool,
    pub rejected: bool,
    pub numbered: bool,
    /// jsonl, or for a bandit dsjson.
    #[param(value_type = Option<String>)]
    pub format: Option<Format>,
}

pub(crate) fn parse_conditions(conditions: Option<Conditions>) -> Result<Vec<Condition>, Error> {
    let all = match conditions {
        Some(Conditions::One(one)) => vec![one],
        Some(Conditions::All(all)) => all,
        None => Vec::new(),
    };
    all.iter().map(|text| text.parse().map_err(|cause| bad(&format!("`{text}`: {cause}")))).collect()
}

impl Listing {
    fn filter(&self) -> Result<Filter, Error> {
        let time =
            |text: &Option<String>| text.as_deref().map(when::instant).transpose().map_err(Error::BadOrder);

        let (since, until) = (time(&self.since)?, time(&self.until)?);
        Ok(Filter {
            events: self.events.as_deref().map(str::parse).transpose().map_err(Error::BadOrder)?,
            conditions: parse_conditions(Some(Conditions::All(self.conditions.clone())))?,
            as_learned: false,
            event_time: self.event_time && since.or(until).is_some(),
            since,
            until,
        })
    }

    /// For DSJSON, the actions of the rows that list none, in the order that they first came.
    fn actions_for_dsjson(&self, stored: &StoredModel) -> Result<Option<Vec<String>>, Error> {
        match self.format {
            None | Some(Format::JsonLines) => return Ok(None),
            Some(Format::Dsjson) if stored.ledger().spec.bandit.is_none() => {
                return Err(bad("only a bandit's events can be written as dsjson"));
            }
            Some(Format::Dsjson) if self.numbered || self.quarantined || self.rejected => {
                return Err(bad("dsjson cannot mark events as numbered, quarantined or rejected"));
            }
            Some(Format::Dsjson) => {}
            Some(format) => {
                return Err(bad(&format!("events cannot be written as {format}; choose jsonl or dsjson")));
            }
        }
        let mut known = Vec::<String>::new();
        stored.each_event::<Error>(&Filter::default(), |found, row| {
            let action = found.block.action(row).filter(|_| found.block.offers.actions_of(row).is_empty());
            let is_new =
                |action: &&[u8]| known.len() < MAX_CLASSES && known.iter().all(|id| id.as_bytes() != *action);
            known.extend(action.filter(is_new).map(|action| String::from_utf8_lossy(action).into()));
            Ok(())
        })?;
        Ok(Some(known))
    }

    /// Writes the events, one on each line.
    pub fn write(&self, stored: &StoredModel, mut out: impl Write) -> Result<(), Error> {
        let ledger = stored.ledger();
        let (left_out, numbered) = (ledger.quarantined(), self.numbered || self.quarantined || self.rejected);
        let known = self.actions_for_dsjson(stored)?;
        stored.each_event(&self.filter()?, |found, row| {
            let event = found.first_event + row as u64;
            let is_quarantined = left_out.contains(event);
            if (is_quarantined && !self.quarantined)
                || (found.block.rejection(row).is_some() && !self.rejected)
            {
                return Ok(());
            } else if let Some(known) = &known {
                return decisions::write::dsjson_line(&mut out, found.block, row, known)
                    .map_err(Error::Output);
            }
            let mut notes = Vec::new();
            if numbered {
                notes.extend([
                    (write::EVENT, Value::Number(event as f64)),
                    (write::ARRIVED, Value::Word(found.arrived.to_string().into())),
                ]);
            }
            let quarantine =
                ledger.in_force().find(|quarantine| is_quarantined && quarantine.events.contains(event));
            notes.extend(
                quarantine.map(|quarantine| (write::QUARANTINE, Value::Number(quarantine.id as f64))),
            );
            write::json_line(&mut out, found.block, row, &notes).map_err(Error::Output)
        })?;
        out.flush().map_err(Error::Output)
    }
}

fn left_out(name: &str, change: &Change, what: &str) -> String {
    match (change.quarantine, change.redundant) {
        (None, _) => "No event came after that, so there is nothing to undo.".into(),
        (Some(id), true) => format!("Quarantine {id} already holds exactly those events."),
        (Some(id), false) => format!(
            "Quarantine {id} takes out {} ({what}). `eddy release {name} {id}` undoes it.",
            counted(change.events.count(), "event")
        ),
    }
}

fn bad(cause: &str) -> Error {
    Error::BadOrder(cause.into())
}

impl Quarantine {
    fn carry_out(&self, stored: &mut StoredModel, request: &Request) -> Result<String, Error> {
        let Self { events, conditions, since, until, event_time, incident, .. } = self.clone();
        let events = events.map(|events| events.to_string());
        let filter = Listing { events, since, until, event_time, ..Listing::default() }.filter()?;
        let filter = Filter { conditions: parse_conditions(conditions)?, ..filter };
        let (change, what) = match (incident, filter == Filter::default()) {
            (Some(id), true) => (stored.quarantine_incident(id, request)?, format!("incident {id}")),
            (None, false) => (stored.quarantine(&filter, request)?, filter.to_string()),
            (Some(_), false) => return Err(bad("an incident cannot be combined with other filters")),
            (None, true) => {
                return Err(bad("no events were named: give events, where, since, until or incident"));
            }
        };
        let mut done = left_out(stored.name(), &change, &what);
        if let (trimmed @ 1.., None, None) = (stored.ledger().base.place.events, &filter.events, incident) {
            done += &format!(
                " Note that only events after {trimmed} are still journalled, and could be matched."
            );
        }
        Ok(done)
    }
}

impl Block {
    fn carry_out(&self, stored: &mut StoredModel, request: &Request) -> Result<String, Error> {
        let conditions = parse_conditions(self.conditions.clone())?;
        let since = self.since.as_deref().map(when::instant).transpose().map_err(Error::BadOrder)?;
        if conditions.is_empty() {
            return Err(bad("`where` must say which events to block, such as source=partner-7"));
        }
        let what = Filter { conditions: conditions.clone(), ..Filter::default() };
        let Change { quarantine, events, redundant } = stored.block(conditions, since, request)?;
        let (id, name) = (quarantine.unwrap_or_default(), stored.name());
        let past = match since {
            _ if redundant => return Ok(format!("Block {id} already takes those events.")),
            Some(since) => format!(
                "It also takes those since {}, of which {} had been journalled.",
                when::local(since),
                count(events.count())
            ),
            None => "Earlier ones stay; `since` would take them too.".into(),
        };
        Ok(format!(
            "Block {id} quarantines events with {what} as they arrive. {past} `eddy unblock {name} {id}` ends it."
        ))
    }
}

impl Rollback {
    fn carry_out(&self, stored: &mut StoredModel, request: &Request) -> Result<String, Error> {
        let to = self.to.as_ref().ok_or_else(|| bad("`to` must name a version or a time"))?.to_string();
        let (to, what) = match (to.trim_start_matches('v').parse(), when::instant(&to)) {
            (Ok(number), _) => (RollbackTo::Version(number), format!("all since version {number}")),
            (_, Ok(time)) if self.event_time => {
                (RollbackTo::EventTime(time), format!("all that happened after {}", when::local(time)))
            }
            (_, Ok(time)) => {
                (RollbackTo::Arrival(time), format!("all that arrived after {}", when::local(time)))
            }
            (_, Err(cause)) => return Err(bad(&format!("{cause}, nor a version number"))),
        };
        let wanted =
            if let RollbackTo::Version(number) = to { stored.version(number).ok().cloned() } else { None };
        let change = stored.rollback(to, request)?;
        let (mut done, fingerprint) = (left_out(stored.name(), &change, &what), stored.report()?.fingerprint);
        if let Some(version) = wanted.filter(|version| fingerprint != version.point.fingerprint) {
            let ledger = stored.ledger();
            let since =
                ledger.changed_since(&version.point, ledger.actions).map(|quarantine| {
                    match quarantine.released {
                        None => format!("quarantine {} stays in force", quarantine.id),
                        Some(_) => format!("quarantine {} has been released", quarantine.id),
                    }
                });
            let since = since.collect::<Vec<_>>().join(" and ");
            done += &format!(" The result differs from version {}, because {since}.", version.number);
        }
        Ok(done)
    }
}

impl Order {
    /// Its command, which is also its route.
    pub fn verb(&self) -> &'static str {
        match self {
            Order::Quarantine(_) => "quarantine",
            Order::Rollback(_) => "rollback",
            Order::Release(_) => "release",
            Order::Accept(_) => "accept",
            Order::Snapshot(_) => "snapshot",
            Order::Rollout(_) => "rollout",
            Order::Threshold(_) => "threshold",
            Order::Block(_) => "block",
            Order::Unblock(_) => "unblock",
            Order::Pause(_) => "pause",
            Order::Resume(_) => "resume",
        }
    }

    /// What its route is sent.
    pub fn body(&self) -> String {
        serde_json::json!(self)["body"].to_string()
    }

    /// With each time as it is meant here and now, so that the order means the same wherever it is carried out.
    pub fn with_fixed_times(mut self) -> Self {
        let fix = |text: &mut String| {
            when::instant(text).into_iter().for_each(|time| *text = time.to_string());
        };
        match &mut self {
            Order::Quarantine(Quarantine { since, until, .. }) => since.iter_mut().chain(until).for_each(fix),
            Order::Block(Block { since, .. }) => since.iter_mut().for_each(fix),
            Order::Rollback(Rollback { to: Some(NumberOrText::Text(to)), .. })
                if to.parse::<u64>().is_err() =>
            {
                fix(to)
            }
            _ => {}
        }
        self
    }

    fn record(&self) -> (bool, Request) {
        let (Order::Quarantine(Quarantine { dry_run, reason, by, .. })
        | Order::Rollback(Rollback { dry_run, reason, by, .. })
        | Order::Release(Release { dry_run, reason, by, .. })
        | Order::Accept(Accept { dry_run, reason, by })
        | Order::Rollout(Rollout { dry_run, reason, by, .. })
        | Order::Threshold(Threshold { dry_run, reason, by, .. })
        | Order::Block(Block { dry_run, reason, by, .. })
        | Order::Unblock(Unblock { dry_run, reason, by, .. })
        | Order::Pause(Pause { dry_run, reason, by })
        | Order::Resume(Resume { dry_run, reason, by })
        | Order::Snapshot(Snapshot { dry_run, reason, by, .. })) = self;
        (*dry_run, Request { by: by.clone().unwrap_or_else(|| "operator".into()), reason: reason.clone() })
    }

    /// Such an order must be given a model that was opened only for reading.
    pub fn is_dry_run(&self) -> bool {
        self.record().0
    }

    /// Says what was done, and gives the model's state after it.
    pub fn carry_out(&self, stored: &mut StoredModel) -> Result<(String, crate::report::Report), Error> {
        let ((dry_run, request), name) = (self.record(), stored.name().to_owned());
        let was_open: Vec<_> = stored.ledger().guard.open_incidents().map(|incident| incident.id).collect();
        let made_before = stored.ledger().quarantines_made;
        let mut done = match self {
            Order::Quarantine(order) => order.carry_out(stored, &request)?,
            Order::Rollback(order) => order.carry_out(stored, &request)?,
            Order::Block(order) => order.carry_out(stored, &request)?,
            &Order::Unblock(Unblock { id: Some(id), .. }) => match stored.unblock(id, &request)? {
                true => {
                    format!("Block {id} has ended. What it took stays out, until `eddy release {name} {id}`.")
                }
                false => format!("Quarantine {id} is not blocking anything."),
            },
            Order::Pause(_) => match stored.set_paused(true, &request)? {
                true => format!(
                    "Learning is paused. Events are still answered and journalled, and `eddy resume {name}` learns them."
                ),
                false => "Learning is paused already.".into(),
            },
            Order::Resume(_) => {
                let backlog = stored.ledger().pause().map_or(0, |events| events.count());
                match stored.set_paused(false, &request)? {
                    true => format!(
                        "Learning goes on, from the {} that came meanwhile.",
                        counted(backlog, "event")
                    ),
                    false => "Learning is not paused.".into(),
                }
            }
            Order::Threshold(Threshold { threshold: None, .. }) => {
                return Err(bad("`threshold` must be a chance between 0 and 1"));
            }
            &Order::Threshold(Threshold { threshold: Some(threshold), .. }) => {
                let when = if stored.set_threshold(threshold, &request)? { "now" } else { "already" };
                format!("The positive class is {when} the answer from a chance of {}.", percent(threshold))
            }
            Order::Release(Release { id: None, .. }) | Order::Unblock(Unblock { id: None, .. }) => {
                return Err(bad("`id` must name a quarantine"));
            }
            &Order::Release(Release { id: Some(id), .. }) => match stored.release(id, &request)? {
                Change { redundant: true, .. } => format!("Quarantine {id} had already been released."),
                Change { events, .. } => {
                    format!("Quarantine {id}, of {}, is released.", counted(events.count(), "event"))
                }
            },
            Order::Accept(_) => {
                let said = stored.accept(&request)?.into_iter().map(|id| {
                    format!("Incident {id} is settled as drift. `eddy quarantine {name} --incident {id}` still takes its events out.")
                });
                said.reduce(|all, one| format!("{all} {one}"))
                    .unwrap_or_else(|| "No incident is open.".into())
            }
            Order::Rollout(Rollout { share: None, .. }) => {
                return Err(bad("`share` must be a number from 0 to 1"));
            }
            &Order::Rollout(Rollout { share: Some(share), .. }) => {
                let when = if stored.set_rollout(share, &request)? { "now" } else { "already" };
                format!(
                    "The policy {when} gets {} of the decisions that name a baseline action.",
                    percent(share)
                )
            }
            &Order::Snapshot(Snapshot { unpin: Some(number), .. }) => {
                stored.unpin(number, &request)?;
                format!("Version {number} is no longer pinned.")
            }
            &Order::Snapshot(Snapshot { pin, .. }) => {
                format!(
                    "Version {} is taken{}.",
                    stored.snapshot(pin, &request)?,
                    if pin { " and pinned" } else { "" }
                )
            }
        };
        for incident in
            stored.ledger().guard.incidents().iter().filter(|incident| was_open.contains(&incident.id))
        {
            if incident.quarantine.is_some() {
                done +=
                    &format!(" That closes incident {}, which a release will not open again.", incident.id);
            }
        }
        let covers_waiting = stored
            .ledger()
            .in_force()
            .any(|one| one.filter.is_some() && one.block().is_none() && one.id > made_before);
        if covers_waiting && stored.has_decisions() {
            done += " The open decisions that it covers are taken out as their windows close.";
        } else if covers_waiting && stored.dir.joins().exists() {
            done += " It also takes those that match and still wait for their labels.";
        }
        let report = crate::report::Report { dry_run, ..stored.report()? };
        Ok((
            if dry_run { format!("Dry run, so nothing has changed. Otherwise: {done}") } else { done },
            report,
        ))
    }
}
