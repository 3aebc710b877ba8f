//! Incidents that need no inquiry: what they are about has taught the model nothing wrong.

use super::shares::WINDOW;
use super::{Outcome, Subject, wording};
use crate::{EventSet, Observer, StoredModel};

impl StoredModel {
    pub(super) fn note_shares(&mut self, observer: &mut dyn Observer) {
        let (now, shares) = (self.ledger.tally.events, self.ledger.guard.shares.clone());
        for (subject, share, what) in [
            (Subject::Rejected, shares.rejected, "are rejected"),
            (Subject::Unlabelled, shares.unlabelled, "have no label"),
        ] {
            let guard = &mut self.ledger.guard;
            let open = guard
                .open_incidents()
                .find(|incident| incident.subject == subject)
                .map(|incident| incident.id);
            if share.is_high {
                let id = open.unwrap_or_else(|| guard.open(subject, now, self.last_time));
                let incident = guard.incident(id);
                let first = incident.events.first().unwrap_or(now + 1 - WINDOW);
                incident.events = EventSet::range(first, now);
                incident.summary = format!(
                    "up to {} of rows {what}, against the usual {}, in events {first}-{now}",
                    wording::percent(share.peak),
                    wording::percent(share.baseline.mean)
                );
                open.is_none().then(|| self.announce(id, observer));
            } else if let Some(id) = open {
                guard.close(id, Outcome::Dismissed, now);
                self.announce(id, observer);
            }
        }
    }

    pub(super) fn note_categories(&mut self, columns: &[String], observer: &mut dyn Observer) {
        let (now, guard) = (self.ledger.tally.events, &mut self.ledger.guard);
        let (first, id) =
            (now + 1 - super::columns::WINDOWS[1], guard.open(Subject::Categories, now, self.last_time));
        let (incident, columns) = (
            guard.close(id, Outcome::Dismissed, now),
            eddy_formats::listed(columns.iter().map(String::as_str)),
        );
        incident.events = EventSet::range(first, now);
        incident.summary = format!("many values of {columns} had not been seen before events {first}-{now}");
        self.announce(id, observer);
    }
}
