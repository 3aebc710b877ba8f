//! What every explorer must do.

use std::collections::BTreeMap;

use eddy_bandit::{Ask, InMemory, Next, Preference, Reward};
use eddy_core::Model;
use eddy_core::bandit::Explorer;
use eddy_core::view::Views;
use serde_json::{Value, json};

use crate::{Dice, ask, bandit, chance, play};

fn every_explorer() -> impl Iterator<Item = (Value, InMemory)> {
    let variants = [json!({ "anneal": 50, "epsilon": 1 }), json!({ "first": 60, "epsilon": 0 })];
    let plain = Explorer::ALL.iter().map(|explorer| json!({ "explorer": explorer }));
    plain
        .chain(variants.map(|set| json!({ "explorer": "epsilon", "set": set })))
        .map(|keys| (keys.clone(), bandit(keys)))
}

fn four_arms(id: impl ToString) -> Ask {
    ask(id, json!({}), json!(["a", "b", "c", "d"]))
}

fn third_is_best(dice: &mut Dice, action: &str) -> f64 {
    dice.click(if action == "c" { 0.7 } else { 0.25 })
}

#[test]
fn each_action_is_drawn_as_often_as_its_probability_says() {
    const DRAWS: usize = 6000;
    for (keys, mut bandit) in every_explorer() {
        let mut dice = Dice::new(1);
        play(&mut bandit, 70, four_arms, |_, action| dice.click(if action == "c" { 0.6 } else { 0.4 }));
        for (baseline, share) in [(None, 1.0), (Some("b".into()), 0.4)] {
            // By the actions above a slot: how often each was drawn there, and the chance that it was given.
            let mut drawn = BTreeMap::<String, BTreeMap<String, (f64, f64)>>::new();
            bandit.rollout = share;
            for id in 0..DRAWS {
                let ask = Ask { top: Some(2), baseline_action: baseline.clone(), ..four_arms(id) };
                let (decision, mut above) = (bandit.decide(&ask).unwrap(), String::new());
                assert!(
                    decision.probabilities().all(|(_, chance)| chance >= share * 0.01 / 4.0 - 1e-12),
                    "{keys}"
                );
                assert!(
                    (decision.probabilities().map(|(_, chance)| chance).sum::<f64>() - 1.0).abs() < 1e-9,
                    "{keys}"
                );
                for (action, chance) in decision.ranking() {
                    drawn
                        .entry(above.clone())
                        .or_default()
                        .entry(action.into())
                        .or_insert((0.0, chance))
                        .0 += 1.0;
                    above += action;
                }
            }
            for (above, actions) in drawn {
                let draws: f64 = actions.values().map(|(count, _)| count).sum();
                for (action, (count, chance)) in actions {
                    let allowed = 4.5 * (draws * chance * (1.0 - chance)).sqrt() + 2.0;
                    assert!(action != above, "{keys}");
                    assert!(
                        (count - draws * chance).abs() < allowed,
                        "{keys}, {action} below `{above}`: {count} of {draws} at {chance}"
                    );
                }
            }
        }
    }
}

#[test]
fn the_third_of_four_arms_is_learned_with_no_context() {
    for (keys, mut bandit) in every_explorer() {
        let mut dice = Dice::new(2);
        play(&mut bandit, 1500, four_arms, |_, action| third_is_best(&mut dice, action));
        assert!(chance(&mut bandit, &four_arms(0), "c") > 0.85, "{keys}");
    }
}

#[test]
fn only_offered_arms_are_chosen_and_a_new_one_is_explored() {
    for (keys, mut bandit) in every_explorer() {
        let (mut dice, offer) = (Dice::new(3), |from: usize, arms: Value| {
            move |round| ask(from + round, json!({}), arms.clone())
        });
        let mut pays = |_: &Ask, action: &str| {
            if action == "d" { dice.click(0.95) } else { third_is_best(&mut dice, action) }
        };
        play(&mut bandit, 600, offer(0, json!(["a", "b", "c"])), &mut pays);
        assert!(
            !play(&mut bandit, 100, offer(600, json!(["a", "b"])), &mut pays).contains(&"c".into()),
            "{keys}"
        );
        play(&mut bandit, 4000, offer(700, json!(["a", "b", "c", "d"])), &mut pays);
        assert!(chance(&mut bandit, &four_arms(0), "d") > 0.7, "{keys}");
    }
}

#[test]
fn odd_rewards_costs_and_features_leave_a_distribution() {
    let sizes = [1e-30, -1e100, 0.0, 1e100, -0.001, 2e19, 1.0];
    for (keys, mut bandit) in every_explorer() {
        for round in 0..300 {
            let size = |step: usize| sizes[round / step % sizes.len()];
            let actions =
                json!([{ "id": "a", "cost": size(3) }, { "id": "b", "features": { "x": size(5) } }, "c"]);
            let decision = bandit.decide(&ask(round, json!({ "x": size(2) }), actions)).unwrap();
            let chances: Vec<_> = decision.probabilities().map(|(_, chance)| chance).collect();
            let is_distribution = chances.iter().all(|&one| one > 0.0 && one <= 1.0)
                && (chances.iter().sum::<f64>() - 1.0).abs() < 1e-9;
            assert!(is_distribution, "{keys}, round {round}: {chances:?}");
            let next = (round > 200).then(|| Next { context: json!({ "x": size(7) }), actions: None });
            bandit.close(&decision, &[Reward { next, ..Reward::new("r", size(1)) }]).unwrap();
        }
        assert_eq!(bandit.model.learned(), 300, "{keys}");
    }
}

#[test]
fn saving_at_any_point_and_views_match_never_stopping() {
    let run = |bandit: &mut InMemory, stops: bool| {
        let (mut dice, mut views, mut shown) = (Dice::new(4), Views::default(), Vec::new());
        for round in 0..160 {
            let actions =
                json!([{ "id": "a", "features": { "price": round % 7, "tags": ["x", "y"] } }, "b", "c"]);
            let ask = Ask {
                top: Some(1 + round % 2),
                ..ask(round, json!({ "x": dice.uniform(), "k": format!("k{}", round % 3) }), actions)
            };
            let decision = bandit.decide(&ask).unwrap();
            let next = (round > 120)
                .then(|| Next { context: json!({ "k": "k0" }), actions: Some(vec![json!("b")]) });
            bandit
                .close(
                    &decision,
                    &[Reward { next, ..Reward::new("r", third_is_best(&mut dice, decision.action())) }],
                )
                .unwrap();
            if round % 10 == 0 {
                bandit
                    .prefer(&Preference { context: None, better: json!("c"), worse: json!("b"), id: None })
                    .unwrap();
            }
            if stops && round % 6 == 0 {
                assert_eq!(views.freeze(&bandit.model).fingerprint(), bandit.model.fingerprint());
            }
            if stops && (round < 5 || round % 31 == 0) {
                bandit.model = Model::from_bytes(&bandit.model.to_bytes()).unwrap();
            }
            shown.push((decision.action().to_owned(), decision.probability()));
        }
        (bandit.model.fingerprint(), shown)
    };
    for ((keys, mut unbroken), (_, mut stopped)) in every_explorer().zip(every_explorer()) {
        assert_eq!(run(&mut stopped, true), run(&mut unbroken, false), "{keys}");
    }
}

#[test]
fn preferences_alone_find_the_best_action_of_each_context() {
    for (keys, mut bandit) in every_explorer() {
        let (mut dice, asked) = (Dice::new(5), |round: usize| {
            ask(round, json!({ "topic": (["b", "d"][round % 2]) }), json!(["a", "b", "c", "d"]))
        });
        for round in 0..1500 {
            let ask = Ask { top: Some(2), ..asked(round) };
            let decision = bandit.decide(&ask).unwrap();
            let mut pair: Vec<_> = decision.ranking().map(|(id, _)| id).collect();
            let rate = pair
                .iter()
                .position(|id| ask.context.as_ref().unwrap()["topic"] == *id)
                .map_or(0.5, |at| [0.9, 0.1][at]);
            pair.rotate_left(1 - dice.click(rate) as usize);
            bandit
                .prefer(&Preference {
                    context: ask.context,
                    better: json!(pair[0]),
                    worse: json!(pair[1]),
                    id: None,
                })
                .unwrap();
            // Its windows close with the default reward, as a server's would.
            bandit.close::<Value>(&decision, &[]).unwrap();
        }
        assert!(
            chance(&mut bandit, &asked(0), "b") > 0.7 && chance(&mut bandit, &asked(1), "d") > 0.7,
            "{keys}"
        );
    }
}

#[test]
fn epsilon_anneals_to_the_floor_or_explores_first() {
    let after = |set: Value, rounds| {
        let mut bandit = bandit(json!({ "explorer": "epsilon", "set": set }));
        play(&mut bandit, rounds, four_arms, |_, action| f64::from(u8::from(action == "c")));
        4.0 * chance(&mut bandit, &four_arms(0), "a")
    };
    assert!((after(json!({ "epsilon": 0.4, "anneal": 200 }), 210) - 0.2).abs() < 0.01);
    assert!((after(json!({ "epsilon": 0.4, "anneal": 20, "floor": 0.05 }), 600) - 0.05).abs() < 1e-9);
    let explore_first = json!({ "epsilon": 0, "first": 100 });
    assert_eq!([90, 130].map(|rounds| after(explore_first.clone(), rounds)), [1.0, 0.01]);
}
