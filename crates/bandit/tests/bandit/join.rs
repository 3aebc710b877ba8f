//! Reward windows, on a clock that the tests move.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use eddy_bandit::{Ask, Bandit, Receipt, Reward, Store};
use eddy_store::ModelDir;
use eddy_stream::orders::Listing;
use eddy_stream::{Change, Error, Filter, Request, RollbackTo, StoredModel};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{ask, options};

struct Shop {
    bandit: Bandit,
    start: Timestamp,
    minutes: Arc<AtomicI64>,
    folder: TempDir,
}

fn dir(folder: &TempDir) -> ModelDir {
    Store::new(folder.path()).model("m").unwrap()
}

impl Shop {
    fn new(keys: Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::of(
            Bandit::create(&dir(&folder), &options(keys)).unwrap(),
            Timestamp::now(),
            Arc::default(),
            folder,
        )
    }

    fn of(mut bandit: Bandit, start: Timestamp, minutes: Arc<AtomicI64>, folder: TempDir) -> Self {
        let passed = minutes.clone();
        bandit.set_clock(Arc::new(move || start + SignedDuration::from_mins(passed.load(Ordering::Relaxed))));
        Self { bandit, start, minutes, folder }
    }

    /// Goes on from the files as they stand, after some minutes in which nothing ran.
    fn killed(self, minutes: i64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        eddy_store::files::copy(self.folder.path(), folder.path()).unwrap();
        self.minutes.fetch_add(minutes, Ordering::Relaxed);
        Self::of(Bandit::open(&dir(&folder)).unwrap(), self.start, self.minutes.clone(), folder)
    }

    fn decide(&mut self, id: &str) -> eddy_bandit::Decision {
        self.bandit.decide(&ask(id, json!({ "who": id }), json!(["a", "b", "c"]))).unwrap()
    }

    fn reward(&mut self, id: &str, reward: f64) -> Receipt {
        self.bandit.reward(&Reward::new(id, reward)).unwrap()
    }

    /// Lets time pass, and gives each event's id and reward.
    fn wait(&mut self, minutes: i64) -> Value {
        self.minutes.fetch_add(minutes, Ordering::Relaxed);
        self.bandit.learn_closed().unwrap();
        let mut lines = Vec::new();
        Listing::default().write(self.bandit.model(), &mut lines).unwrap();
        let events = serde_json::Deserializer::from_slice(&lines).into_iter::<Value>();
        events.map(|event| event.map(|event| json!([event["id"], event["reward"]])).unwrap()).collect()
    }
}

#[test]
fn every_decision_waits_the_same_window_and_is_learned_once() {
    let mut shop = Shop::new(json!({ "default_reward": -1 }));
    let first = shop.decide("none");
    ["slow", "quick", "twice", "late"].into_iter().for_each(|id| drop(shop.decide(id)));
    assert_eq!(
        [shop.reward("quick", 2.0), shop.reward("twice", 3.0), shop.reward("twice", 4.0)],
        [Receipt::Accepted, Receipt::Accepted, Receipt::Repeated]
    );
    assert_eq!(shop.wait(9), json!([]));
    assert_eq!([shop.reward("slow", 1.0), shop.reward("nobody", 1.0)], [Receipt::Accepted, Receipt::Unknown]);
    let learned = json!([["none", -1], ["slow", 1], ["quick", 2], ["twice", 3], ["late", -1]]);
    assert_eq!(shop.wait(1), learned);
    assert_eq!([shop.reward("late", 5.0), shop.reward("quick", 2.0)], [Receipt::Late, Receipt::Repeated]);
    assert_eq!(shop.decide("none"), first, "a retry gets its answer even now");
    assert_eq!(shop.wait(60), learned);
    let counts = json!(shop.bandit.report().unwrap().decisions.unwrap().join);
    assert_eq!(
        counts,
        json!({ "open": 0, "accepted": 3, "repeated": 2, "late": 1, "unknown": 1, "unrewarded": 2, "replaced": 0 })
    );
}

#[test]
fn summed_rewards_make_one_update_and_a_retry_is_added_once() {
    let mut shop = Shop::new(json!({ "rewards": "sum", "default_reward": "none" }));
    ["summed", "silent"].into_iter().for_each(|id| drop(shop.decide(id)));
    let purchase = Reward { reward_id: Some("order-1".into()), ..Reward::new("summed", 10.0) };
    let receipts =
        [&purchase, &Reward::new("summed", 0.5), &purchase].map(|reward| shop.bandit.reward(reward).unwrap());
    assert_eq!(receipts, [Receipt::Accepted, Receipt::Accepted, Receipt::Repeated]);
    assert_eq!(shop.wait(10), json!([["summed", 10.5], ["silent", null]]));
    assert_eq!(shop.bandit.report().unwrap().learned, 1);
}

#[test]
fn a_decision_that_was_answered_is_learned_whatever_the_columns_have_become() {
    let mut shop = Shop::new(json!({}));
    let seen =
        |from: usize| (from..from + 2500).map(|item| (format!("sku{item}"), json!(item))).collect::<Value>();
    let contexts = [
        json!({ "zip": "12345", "when": "2027-01-04" }),
        json!({ "zip": "SW1A", "when": "soon", "size": "1e200" }),
        json!({ "context": { "action": 1 }, "action": "z", "likes": ["tea", "jam"] }),
        json!({ "seen": seen(0) }),
        json!({ "seen": seen(2500) }),
    ];
    for (id, context) in contexts.into_iter().enumerate() {
        shop.bandit.decide(&ask(id, context, json!(["a", "b"]))).unwrap();
    }
    shop.wait(10);
    let report = shop.bandit.report().unwrap();
    assert_eq!((report.learned, report.rejected), (5, 0));
}

#[test]
fn each_slot_has_its_own_reward() {
    let mut shop = Shop::new(json!({}));
    let list = shop.bandit.decide(&Ask { top: Some(3), ..ask("l", json!({}), json!([1, 2, 3, 4])) }).unwrap();
    let third = list.ranking().nth(2).unwrap().0;
    shop.bandit.reward(&Reward { action: Some(third.into()), ..Reward::new("l", 3.0) }).unwrap();
    shop.bandit.reward(&Reward { slot: Some(1), ..Reward::new("l", 2.0) }).unwrap();
    let beyond = shop.bandit.reward(&Reward { slot: Some(3), ..Reward::new("l", 9.0) });
    assert!(beyond.unwrap_err().to_string().contains("no such slot"));
    assert_eq!(shop.wait(10), json!([["l", 0], ["l", 2], ["l", 3]]));
}

#[test]
fn downtime_does_not_count_against_a_window() {
    let mut shop = Shop::new(json!({ "reward_window": "1h" }));
    let old = shop.decide("old");
    shop.wait(58);
    shop.decide("new");
    shop.reward("new", 1.0);
    shop.decide("newer");
    let mut shop = shop.killed(600);
    assert_eq!((shop.decide("old"), shop.reward("new", 7.0)), (old, Receipt::Repeated));
    // `old` had two minutes left, and gets ten for its client to retry in.
    assert_eq!((shop.wait(9), shop.reward("old", 2.0)), (json!([]), Receipt::Accepted));
    assert_eq!(shop.wait(1), json!([["old", 2]]));
    assert_eq!((shop.wait(49), shop.reward("newer", 3.0)), (json!([["old", 2]]), Receipt::Accepted));
    assert_eq!(shop.wait(1), json!([["old", 2], ["new", 1], ["newer", 3]]));
    // The windows' own journal has not heard yet that these have been learned.
    assert_eq!(shop.killed(0).wait(600).as_array().unwrap().len(), 3);
}

#[test]
fn a_quarantine_or_a_rollback_goes_by_when_decisions_were_made_and_takes_open_ones() {
    undo_since(|stored, since| {
        stored.quarantine(&Filter { since: Some(since), ..Filter::default() }, &Request::default())
    });
    undo_since(|stored, since| stored.rollback(RollbackTo::Arrival(since), &Request::default()));
}

fn undo_since(undo: impl Fn(&mut StoredModel, Timestamp) -> Result<Change, Error>) {
    let mut shop = Shop::new(json!({}));
    for id in ["early", "closed", "open", "after"] {
        shop.decide(id);
        shop.wait(if id == "after" { 0 } else { 6 });
        if id == "open" {
            undo(shop.bandit.model(), shop.start + SignedDuration::from_mins(5)).unwrap();
            shop.wait(1);
        }
    }
    assert_eq!(shop.wait(10), json!([["early", 0], ["after", 0]]));
    shop.bandit.model().release(1, &Request::default()).unwrap();
    assert_eq!(shop.bandit.report().unwrap().learned, 4);
    shop.bandit.model().verify().unwrap();
}
