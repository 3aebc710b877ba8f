//! The guard in closed loop, where what it serves decides what it sees next.

use std::sync::Arc;

use eddy_bandit::{Reward, Server, Store, Windows};
use eddy_core::Batch;
use eddy_formats::{Parser, Purpose};
use eddy_stream::StoredModel;
use eddy_stream::report::Stored;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{Dice, ask, spec};

/// `rate` gives the chance of a reward, from the round, the segment and the action. Rewards are
/// learned 20 rounds late. Returns the end state, and the share of the last 1,000 rounds that paid.
fn guarded(seed: u64, rounds: u64, rate: impl Fn(u64, u64, u64) -> f64) -> (Stored, f64) {
    let (folder, spec) = (
        tempfile::tempdir().unwrap(),
        spec(json!({ "seed": seed, "reward_window": "20s", "set": { "bits": 12 } })),
    );
    let (dir, terms, start) =
        (Store::new(folder.path()).model("m").unwrap(), spec.bandit.unwrap(), Timestamp::now());
    let (mut stored, mut windows) =
        (StoredModel::create(&dir, &spec).unwrap(), Windows::read(&dir, 0, 1000, start).unwrap());
    let mut asking = Parser::of_json_lines(Arc::new(spec.clone()), Purpose::Predict);
    let (mut dice, mut batch, mut paid) = (Dice::new(seed), Batch::default(), 0.0);
    for round in 1..=rounds {
        windows.advance(start + SignedDuration::from_secs(round as i64));
        if round % 8 == 0
            && let Some(closing) = windows.take_due(stored.ledger().windows_closed, &terms).unwrap()
        {
            closing.learn(&mut stored, &mut ()).unwrap();
            windows.let_go(closing.end, 0).unwrap();
            asking.follow(&stored.ledger().spec);
        }
        let mut server = Server {
            model: stored.serving_model().unwrap(),
            version: 0,
            rollout: 1.0,
            parser: &mut asking,
            batch: &mut batch,
        };
        let segment = (3.0 * dice.uniform()) as u64;
        let context = json!({ "segment": format!("s{segment}"), "noise": dice.uniform() });
        let decision =
            windows.open(server.decide(&ask(round, context, json!([0, 1, 2, 3])), start).unwrap()).unwrap();
        if dice.click(rate(round, segment, decision.action().parse().unwrap())) == 1.0 {
            windows.reward(server.credit(&Reward::new(&decision.id, 1.0)).unwrap(), &terms).unwrap();
            paid += if round + 1000 > rounds { 0.001 } else { 0.0 };
        }
    }
    (stored.report().unwrap().stored.unwrap(), paid)
}

#[test]
fn a_dead_reward_feed_is_taken_out() {
    for (seed, best, dead) in
        [(0, 1.0, 6001..7001), (1, 0.9, 6001..7001), (2, 0.3, 6001..7001), (3, 0.05, 10_001..13_001)]
    {
        let rate = |round, segment, action| {
            if dead.contains(&round) {
                0.0
            } else if action == segment {
                best
            } else {
                best / 3.0 * f64::from(u8::from(best < 1.0))
            }
        };
        let (state, _) = guarded(seed, dead.end + 3000, rate);
        let [quarantine] = &state.quarantines[..] else { panic!("{best}: {:#?}", state.incidents) };
        let ((first, last), slack) = (quarantine.events[0], (8.0 / best) as u64);
        assert!(quarantine.reason.contains("reward is stuck at 0"), "{}", quarantine.reason);
        assert!(
            (dead.start - slack..=dead.start).contains(&first)
                && (dead.end - 1..dead.end + slack).contains(&last),
            "{best}: {first}-{last}"
        );
    }
}

#[test]
fn learning_and_real_change_are_left_in() {
    for (seed, [best, other], changes) in [
        (4, [1.0, 0.0], false),
        (5, [1.0, 0.0], true),
        (6, [0.4, 0.0], true),
        (7, [0.6, 0.3], true),
        (8, [0.05, 0.02], false),
    ] {
        let rate = |round: u64, segment, action| {
            if action == (segment + u64::from(changes && round > 5000)) % 4 { best } else { other }
        };
        let (state, paid) = guarded(seed, 11_000, rate);
        assert!(state.quarantines.is_empty(), "seed {seed}: {:#?}", state.incidents);
        assert!(
            paid > other + 0.8 * (best - other) || best < 0.1,
            "seed {seed}: {paid}, {:#?}",
            state.incidents
        );
    }
}
