//! Off-policy estimates, on logs whose truth is known.

use std::fmt::Write;

use eddy_bandit::ope::{Evaluation, Evaluator, Policy};
use eddy_formats::{Format, Input, Purpose, ReadOptions};
use serde_json::json;

use crate::{Dice, options};

fn evaluate(log: &str, policy: Policy) -> Evaluation {
    let format = Some(if log.starts_with('{') { Format::JsonLines } else { Format::Csv });
    let input = Input::of(log.to_owned(), &ReadOptions { format, ..ReadOptions::default() }, &[]).unwrap();
    let baseline = log.starts_with("x,rule").then_some("rule");
    let spec = input.guess(&options(json!({ "set": { "bits": 10 }, "baseline": baseline }))).unwrap();
    let (parser, mut evaluator) = (input.parser(&spec, Purpose::Learn).unwrap(), Evaluator::new(policy));
    eddy_stream::evaluate(input, parser, 1, &mut evaluator).unwrap();
    evaluator.finish()
}

/// Action 0 pays `0.8x`, 1 pays `0.6 - 0.5x` and 2 pays 0.2. The log favours 0 as `x` grows, and the rule takes it above a half.
fn log(seed: u64, rows: usize) -> String {
    let (mut dice, mut log) = (Dice::new(seed), String::from("x,rule,action,probability,reward\n"));
    for _ in 0..rows {
        let (x, draw) = (dice.uniform(), dice.uniform());
        let chances = [0.2 + 0.5 * x, 0.65 - 0.5 * x, 0.15];
        let action = usize::from(draw > chances[0]) + usize::from(draw > 0.85);
        let reward = dice.click([0.8 * x, 0.6 - 0.5 * x, 0.2][action]);
        writeln!(log, "{x:.4},{},{action},{},{reward}", usize::from(x < 0.5), chances[action]).unwrap();
    }
    log
}

#[test]
fn the_intervals_cover_the_truth_in_90_to_99_percent_of_runs() {
    const RUNS: u64 = 300;
    let logs: Vec<_> = (0..RUNS).map(|seed| log(seed, 1000)).collect();
    for (policy, truth) in
        [(Policy::Uniform, 0.95 / 3.0), (Policy::Baseline, 0.5375), (Policy::Action("2".into()), 0.2)]
    {
        let mut covered = std::collections::BTreeMap::<_, f64>::new();
        for log in &logs {
            for (name, estimate) in evaluate(log, policy.clone()).estimates.0 {
                *covered.entry(name).or_default() +=
                    f64::from(u8::from(estimate.low <= Some(truth) && estimate.high >= Some(truth)))
                        / RUNS as f64;
            }
        }
        println!("{policy}: {covered:.3?}");
        assert!(
            covered.len() == 4 && covered.values().all(|share| (0.9..=0.99).contains(share)),
            "{policy}: {covered:?}"
        );
    }
}

#[test]
fn the_estimates_are_the_textbooks() {
    let found =
        evaluate("action,probability,reward\na,0.5,1\nb,0.25,2\na,0.5,0\nc,0.25,0\n", Policy::Uniform);
    let value = |name| found.estimates.get(name).unwrap().value;
    // The weights are 2/3, 4/3, 2/3 and 4/3.
    assert!((value("ips") - 10.0 / 12.0).abs() < 1e-12 && (value("snips") - 10.0 / 12.0).abs() < 1e-12);
    assert!((found.effective_sample_size - 3.6).abs() < 1e-12);
    let fixed =
        evaluate("action,probability,reward\na,0.25,1\nb,0.25,2\na,0.5,0\n", Policy::Action("a".into()));
    assert_eq!(["ips", "snips"].map(|name| fixed.estimates.get(name).unwrap().value), [4.0 / 3.0, 4.0 / 6.0]);
}

#[test]
fn a_policy_that_learns_is_found_better_than_the_log() {
    let found = evaluate(&log(1, 8000), Policy::Learned);
    let robust = found.estimates.get("doubly_robust").unwrap();
    assert!(found.verdict.contains("is better") && (robust.value - 0.52).abs() < 0.03, "{found:?}");
}

#[test]
fn it_says_when_the_log_cannot_support_a_conclusion() {
    let rows =
        |head: &str, row: &dyn Fn(usize) -> String| head.to_owned() + &(0..3000).map(row).collect::<String>();
    let table = |row: &dyn Fn(usize) -> String| rows("action,probability,reward\n", row);
    let listed = |at: usize| {
        format!(
            "{}\n",
            json!({ "actions": ["a", "b"], "action": "a", "probability": 1, "probabilities": [1, 0], "reward": at % 2 })
        )
    };
    let cases = [
        (log(1, 60), "worth only"),
        (rows("action,reward\n", &|at| format!("{},{}\n", at % 3, at % 2)), "it has no probabilities"),
        (table(&|at| format!("{},0.5,{}\n", at % 2, u8::from(at < 4))), "about 4 rewards"),
        (table(&|at| format!("{},0.9,{}\n", at % 2, at % 3)), "the weights average 0.56"),
        (
            table(&|at| format!("{},{},1\n", at % 2, if at == 7 { 1e-9 } else { 0.5 })),
            "1 decision had a probability below 1e-6",
        ),
        (rows("", &listed), "50% of the policy's choices had no chance"),
    ];
    for (log, words) in cases {
        let found = evaluate(&log, Policy::Uniform);
        assert!(
            !found.supported && found.verdict.contains("cannot support") && found.verdict.contains(words),
            "{}",
            found.verdict
        );
        assert_eq!(found.estimates.get("ips").is_none(), words.contains("no probabilities"));
    }
    assert!(evaluate(&log(1, 3000), Policy::Uniform).supported);
}

#[test]
fn the_few_choices_that_a_log_never_tries_could_have_brought_any_reward() {
    let mut dice = Dice::new(1);
    let rows = (0..20_000).map(|at| {
        if at % 25 == 0 {
            format!("new,b,1,{}\n", dice.click(0.9))
        } else {
            format!("old,a,1,{}\n", dice.click(0.1))
        }
    });
    let found = evaluate(
        &format!("who,action,probability,reward\n{}", rows.collect::<String>()),
        Policy::Action("a".into()),
    );
    assert_eq!(found.verdict, "The log cannot tell this policy from the one that made it.");
}
