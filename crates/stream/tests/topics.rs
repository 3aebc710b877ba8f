//! Records are taken once, however they are cut into batches, repeated, or interrupted.

use std::ops::Range;
use std::sync::Arc;

use eddy_store::Store;
use eddy_stream::topics::{Record, Records, Role, Taken};
use eddy_stream::waitlist::Waitlist;
use eddy_stream::{Access, Error, StoredModel};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

const EVENTS: Role = Role::Events { labels_follow: true, wants_predictions: true };
const LABELS: Role = Role::Labels { may_be_early: false };

fn model(mut options: Value) -> (TempDir, StoredModel) {
    (options["task"], options["target"], options["guard"]) = (json!("classify"), json!("y"), json!("off"));
    let (folder, options) = (TempDir::new().unwrap(), serde_json::from_value(options).unwrap());
    let dir = Store::new(folder.path()).model("m").unwrap();
    let stored = StoredModel::create(&dir, &eddy_formats::spec_without_rows(&options).unwrap()).unwrap();
    (folder, stored)
}

/// The records with these numbers, dealt out to two partitions.
fn batch(role: Role, numbers: Range<i64>, value: impl Fn(i64) -> Value) -> Records {
    let mut records = Records::new(if role == EVENTS { "events" } else { "labels" }, 0, role);
    for n in numbers {
        let text = value(n).to_string();
        records.push(Record {
            partition: (n % 2) as i32,
            offset: n / 2,
            time: n,
            key: None,
            value: Some(text.as_bytes()),
        });
    }
    records
}

fn labelled(n: i64) -> Value {
    json!({ "x": n % 13, "y": n % 3 })
}

fn order(n: i64) -> Value {
    json!({ "n": n, "x": n % 13, "at": Timestamp::from_second(n * 86_400).unwrap() })
}

fn label(n: i64) -> Value {
    json!({ "id": n, "target": n % 3 })
}

/// They go by way of their bytes, as they would through a shared journal.
fn take(stored: &mut StoredModel, records: &Records) -> Taken {
    let records = eddy_core::codec::read(&eddy_core::codec::to_vec(records)).unwrap();
    let taken =
        stored.take_records::<Error>(&records, |_, _| unreachable!("it is no bandit"), &mut ()).unwrap();
    stored.sync().map(|()| taken).unwrap()
}

#[test]
fn overlapping_batches_and_restarts_give_the_model_of_one_batch() {
    let (_folder, mut whole) = model(json!({}));
    let expected = take(&mut whole, &batch(EVENTS, 0..12_000, labelled)).predictions;
    let ((folder, mut stored), mut answers) = (model(json!({})), Vec::new());
    for (numbers, repeated) in [(0..7, 0), (0..7, 7), (3..5000, 4), (100..200, 100), (4999..12_000, 1)] {
        let taken = take(&mut stored, &batch(EVENTS, numbers.clone(), labelled));
        assert_eq!((taken.through, taken.repeated), (numbers.count(), repeated));
        answers.extend(taken.predictions.into_iter().map(|one| (one.event, one.answer)));
        drop(stored);
        stored = StoredModel::open(&Store::new(folder.path()).model("m").unwrap(), Access::Write).unwrap();
    }
    assert!(
        answers.len() == 12_000
            && answers.into_iter().eq(expected.into_iter().map(|one| (one.event, one.answer)))
    );
    assert_eq!(stored.model().unwrap().fingerprint(), whole.model().unwrap().fingerprint());
    assert_eq!(stored.progress_in("events"), whole.progress_in("events"));
}

#[test]
fn a_later_generation_starts_afresh_and_shuts_out_the_earlier() {
    let (_folder, mut stored) = model(json!({}));
    for (generation, numbers, events) in [(0, 0..10, 10), (1, 0..1, 11), (0, 10..20, 11), (1, 0..4, 14)] {
        let mut records = batch(EVENTS, numbers, labelled);
        records.generation = generation;
        take(&mut stored, &records);
        assert_eq!(stored.ledger().tally.events, events);
    }
}

#[test]
fn a_label_that_may_be_early_is_left_and_one_that_cannot_be_is_rejected() {
    let (_folder, mut stored) = model(json!({ "id": "n" }));
    take(&mut stored, &batch(EVENTS, 0..4, order));
    let early = batch(Role::Labels { may_be_early: true }, 0..10, label);
    assert_eq!(take(&mut stored, &early), Taken { through: 4, ..Taken::default() });
    take(&mut stored, &batch(EVENTS, 4..9, order));
    let taken = take(&mut stored, &early.after(2, LABELS));
    assert_eq!((taken.through, taken.repeated, taken.rejected.len(), taken.rejected[0].record), (8, 2, 1, 7));
    assert_eq!(stored.model().unwrap().learned(), 9);
}

#[test]
fn old_events_wait_a_whole_window_for_the_labels_of_another_topic() {
    let (_folder, mut stored) =
        model(json!({ "id": "n", "time": "at", "label_window": "1d", "default_target": "none" }));
    take(&mut stored, &batch(EVENTS, 0..30, order));
    assert_eq!(take(&mut stored, &batch(LABELS, 0..30, label)).rejected, []);
    assert_eq!(stored.ledger().tally.events, 0);
    stored.set_clock(Arc::new(|| Timestamp::now() + SignedDuration::from_hours(25)));
    stored.tend(true, std::time::Duration::MAX, &mut ()).unwrap();
    let model = stored.model().unwrap();
    assert_eq!((model.learned(), model.classes()), (30, &["0", "1", "2"].map(String::from)[..]));
}

#[test]
fn events_that_find_the_waitlist_full_are_left_until_labels_make_room() {
    let (folder, mut stored) = model(json!({ "id": "n" }));
    let dir = Store::new(folder.path()).model("m").unwrap();
    stored.share_waitlist(Waitlist::new(&dir, 6 * eddy_stream::joins::BYTES_EACH));
    let refused = take(&mut stored, &batch(EVENTS, 0..10, order));
    assert!(refused.through == 0 && refused.refusal.is_some_and(|reason| reason.contains("limit of 6")));
    take(&mut stored, &batch(LABELS, 0..6, label));
    assert_eq!(take(&mut stored, &batch(EVENTS, 0..10, order)).through, 10);
    take(&mut stored, &batch(LABELS, 6..10, label));
    assert_eq!((stored.ledger().tally.events, stored.model().unwrap().learned()), (10, 10));
}
