//! What the default bandit learns from contexts, features, costs, lists and rules.

use eddy_bandit::{Ask, Reward};
use serde_json::{Value, json};

use crate::{Dice, ask, bandit, chance, play};

#[test]
fn context_and_action_features_are_crossed_in_any_units() {
    for (offset, unit, worth) in [(0.0, 1.0, 1.0), (9e8, 1.0, 1e-3), (0.0, 1e-30, 5000.0)] {
        let (mut bandit, mut dice) = (bandit(json!({})), Dice::new(1));
        // No action is ever offered twice.
        let mut asks = |round: usize| {
            let action = |name: &str, size: f64| json!({ "id": format!("{name}{round}"), "features": { "size": offset + unit * size } });
            ask(
                round,
                json!({ "appetite": offset + unit * dice.uniform() }),
                json!([action("small", 1.0), action("large", 3.0)]),
            )
        };
        let is_right = |ask: &Ask, action: &str| {
            (ask.context.as_ref().unwrap()["appetite"].as_f64().unwrap() > offset + unit * 0.5)
                == action.starts_with("large")
        };
        let mut right = Vec::new();
        play(&mut bandit, 1500, &mut asks, |ask, action| {
            right.push(is_right(ask, action));
            worth * (7.0 + f64::from(u8::from(is_right(ask, action))))
        });
        let lately = right[1000..].iter().filter(|&&right| right).count();
        assert!(lately > 450, "{offset} + {unit}x: {lately} of 500");
    }
}

#[test]
fn a_cost_is_taken_off_the_reward() {
    let (mut bandit, mut dice) = (bandit(json!({})), Dice::new(2));
    let offer = |cost: f64| {
        move |round: usize| ask(round, json!({}), json!([{ "id": "rich", "cost": cost }, "plain"]))
    };
    play(&mut bandit, 3000, offer(0.5), |_, action| dice.click(if action == "rich" { 0.8 } else { 0.5 }));
    assert!(chance(&mut bandit, &offer(0.5)(0), "plain") > 0.9);
    assert!(chance(&mut bandit, &offer(0.0)(0), "rich") > 0.9, "a new cost needs no new learning");
    let earned = *bandit.tally.scorer.overall().metrics.get("reward").unwrap();
    assert!((earned - 0.49).abs() < 0.03, "{earned}");
}

#[test]
fn a_list_is_ranked_by_the_actions_and_not_by_where_they_were_shown() {
    let (mut bandit, mut dice) = (bandit(json!({})), Dice::new(3));
    let ranked = |round| Ask { top: Some(3), ..ask(round, json!({}), json!([1, 2, 3, 4, 5, 6])) };
    let mut in_order = 0;
    for round in 0..4000 {
        let decision = bandit.decide(&ranked(round)).unwrap();
        let shown: Vec<f64> = decision.ranking().map(|(id, _)| id.parse().unwrap()).collect();
        let reward = |(slot, id): (usize, &f64)| Reward {
            slot: Some(slot),
            ..Reward::new("r", dice.click(0.15 * id - 0.1 * slot as f64))
        };
        assert_eq!(
            bandit
                .close(&decision, &shown.iter().enumerate().map(reward).collect::<Vec<_>>())
                .unwrap()
                .rows(),
            3
        );
        in_order += usize::from(round >= 3500 && shown == [6.0, 5.0, 4.0]);
    }
    assert!(in_order > 400, "{in_order} of 500");
}

#[test]
fn the_order_of_keys_and_tags_does_not_matter() {
    let fingerprint = |context: &str, features: &str| {
        let mut bandit = bandit(json!({}));
        let asks = |round: usize| {
            let parsed = |text: &str| {
                serde_json::from_str::<Value>(&text.replace('N', &(round % 5).to_string())).unwrap()
            };
            ask(round, parsed(context), json!([{ "id": "a", "features": parsed(features) }, "b"]))
        };
        play(&mut bandit, 100, asks, |ask, action| {
            f64::from(u8::from((action == "a") == (ask.id.as_ref().unwrap().0.len() == 1)))
        });
        bandit.model.fingerprint()
    };
    let plain = fingerprint(r#"{"x": N, "y": "kN"}"#, r#"{"p": N, "q": -N, "t": ["u", "vN"]}"#);
    assert_eq!(
        plain,
        fingerprint(
            r#"{"y": "kN", "z": null, "x": N.0}"#,
            r#"{"t": ["vN", "u"], "q": -N, "off": false, "p": N}"#
        )
    );
    assert_ne!(plain, fingerprint(r#"{"x": N, "y": "kN"}"#, r#"{"p": N, "q": -N, "t": ["u", "wN"]}"#));
}

/// The rule goes by something that the context does not show. Any other action pays 0.4.
fn beside_a_rule(
    bandit: &mut eddy_bandit::InMemory,
    rounds: std::ops::Range<usize>,
    rule_pays: f64,
) -> Vec<String> {
    let (mut dice, start) = (Dice::new(rounds.start as u64), rounds.start);
    let asks = |round: usize| Ask {
        baseline_action: Some(["a", "b"][round % 2].into()),
        ..ask(start + round, json!({}), json!(["a", "b"]))
    };
    play(bandit, rounds.len(), asks, |ask, action| {
        dice.click(if ask.baseline_action == Some(action.into()) { rule_pays } else { 0.4 })
    })
}

#[test]
fn at_a_rollout_of_zero_it_only_watches_and_learns() {
    let mut bandit = bandit(json!({ "rollout": 0 }));
    assert_eq!(beside_a_rule(&mut bandit, 0..200, 0.8).concat(), "ab".repeat(100));
    let scorer = &bandit.tally.scorer;
    assert_eq!((bandit.model.learned(), scorer.of_rewards().unwrap().trial.comparison()), (200, None));
    assert!(scorer.overall().baselines.get("uniform").is_none(), "no other action has been tried");
}

#[test]
fn it_falls_back_while_the_policy_is_credibly_worse_and_then_returns() {
    let mut bandit = bandit(json!({ "rollout": 0.5 }));
    beside_a_rule(&mut bandit, 0..2000, 0.8);
    let evidence = bandit.tally.scorer.of_rewards().unwrap().trial.fallback.unwrap().comparison;
    assert!(evidence.high < 0.0 && evidence.low < -0.2, "{evidence:?}");
    let followed = beside_a_rule(&mut bandit, 2000..3000, 0.8)
        .iter()
        .enumerate()
        .filter(|(round, id)| *id == ["a", "b"][round % 2])
        .count();
    assert!(followed > 950 && bandit.tally.share(0.5) == 0.05, "{followed}");
    beside_a_rule(&mut bandit, 3000..9000, 0.05);
    assert_eq!(bandit.tally.share(0.5), 0.5);
}

#[test]
fn the_interval_against_the_rule_covers_the_truth_and_an_equal_policy_is_not_dropped() {
    let (mut covered, mut fallbacks) = (0, 0);
    for run in 0..100 {
        let mut bandit = bandit(json!({ "rollout": ([0.1, 0.5][run % 2]), "set": { "bits": 10 } }));
        beside_a_rule(&mut bandit, 1000 * run..1000 * run + 800, 0.4);
        let trial = &bandit.tally.scorer.of_rewards().unwrap().trial;
        covered += u32::from(trial.comparison().is_some_and(|found| found.low < 0.0 && found.high > 0.0));
        fallbacks += trial.fallbacks;
    }
    assert!(covered >= 90 && fallbacks <= 5, "{covered} covered, {fallbacks} fallbacks");
}

#[test]
fn a_request_that_cannot_be_used_says_why() {
    let mut bandit = bandit(json!({ "numeric": ["cart"] }));
    let many: Vec<_> = (0..10_001).collect();
    let wide: serde_json::Map<_, _> = (0..5000).map(|at| (format!("f{at}"), json!(1))).collect();
    let cases = [
        (json!({ "actions": [] }), "at least one"),
        (json!({ "actions": ["a", "a"] }), "two of its actions are called `a`"),
        (json!({ "actions": [{ "features": {} }] }), "needs an `id`"),
        (json!({ "actions": [""] }), "from 1 to 256 bytes"),
        (json!({ "actions": [{ "id": "a", "price": 1 }] }), "has the key `price`"),
        (json!({ "actions": [{ "id": "a", "cost": "high" }] }), "`cost` is not a number"),
        (json!({ "actions": [{ "id": "a", "features": { "x": 1e200 } }] }), "within ±1e100"),
        (json!({ "actions": many }), "limit of 10000 actions"),
        (
            json!({ "actions": [{ "id": "a", "features": wide }], "context": { "_sparse": wide } }),
            "past the limit",
        ),
        (json!({ "actions": ["a"], "context": [1] }), "not an object"),
        (json!({ "actions": ["a"], "context": { "new": 1e200 } }), "within ±1e100"),
        (json!({ "actions": ["a"], "context": { "k".repeat(2000): 1 } }), "limit of 1024 bytes"),
        (json!({ "actions": ["a"], "context": { "k".repeat(300): [1, 1] } }), "limit of 256 bytes"),
        (
            json!({ "actions": [{ "id": "a", "features": { "k".repeat(250): vec![1; 20_000] } }] }),
            "limit of 4 MiB",
        ),
        (
            json!({ "actions": (0..32).collect::<Vec<_>>(), "context": { "k": "x".repeat(200_000) }, "top": 32 }),
            "times `top`",
        ),
        (json!({ "actions": ["a"], "context": { "cart": "full" } }), "`cart` is `full`"),
        (json!({ "actions": ["a"], "baseline_action": "b" }), "not one of the actions"),
        (json!({ "actions": ["a"], "top": 0 }), "`top` must be"),
        (json!({ "actions": ["a"], "id": "" }), "an `id` must have"),
    ];
    for (request, words) in cases {
        let message =
            bandit.decide(&serde_json::from_value::<Ask>(request).unwrap()).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
    let clashing = ask(1, json!({ "action": "view", "reward": "gold", "probability": 7 }), json!(["a"]));
    let decision = bandit.decide(&clashing).unwrap();
    let block = bandit.close(&decision, &[Reward::new("1", 2.0)]).unwrap();
    assert_eq!(
        (block.action(0), block.target(0), block.probability(0)),
        (Some(&b"a"[..]), Some(2.0), Some(1.0))
    );
}
