//! Scores, checked against the predictions that they describe and against figures worked by hand.

use eddy_tests::{Scratch, Value};

#[track_caller]
fn assert_near(found: &Value, expected: f64, tolerance: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() <= tolerance, "{found} is not {expected}");
}

fn cells(csv: &str) -> Vec<Vec<f64>> {
    csv.lines()
        .skip(1)
        .map(|line| line.split(',').map(|cell| cell.parse().unwrap_or(f64::NAN)).collect())
        .collect()
}

#[test]
fn class_scores_follow_from_the_predictions_file() {
    let scratch = Scratch::default();
    scratch.simulate("orders", 4000);
    let report = scratch.json("eval orders.csv --target returned --predictions p.csv");
    let rows = cells(&scratch.read("p.csv"));
    let share = |rows: &[Vec<f64>], test: &dyn Fn(f64, f64) -> bool| {
        rows.iter().filter(|row| test(row[1], row[3])).count() as f64 / rows.len() as f64
    };
    let (metrics, both) = (&report["metrics"], share(&rows, &|guess, truth| guess + truth == 2.0));
    assert_near(&metrics["accuracy"], share(&rows, &|guess, truth| guess == truth), 1e-12);
    assert_near(
        &report["recent"]["metrics"]["accuracy"],
        share(&rows[3000..], &|guess, truth| guess == truth),
        1e-12,
    );
    assert_near(&metrics["precision"], both / share(&rows, &|guess, _| guess == 1.0), 1e-12);
    assert_near(&metrics["recall"], both / share(&rows, &|_, truth| truth == 1.0), 1e-12);

    // Until both classes have come there is no real probability, so the last thousand are checked.
    let recent = &report["recent"]["metrics"];
    let mut ranked: Vec<_> =
        rows[3000..].iter().map(|row| (if row[1] == 1.0 { row[2] } else { 1.0 - row[2] }, row[3])).collect();
    assert_near(
        &recent["log_loss"],
        -ranked.iter().map(|(p, truth)| (1.0 - truth - p).abs().ln()).sum::<f64>() / 1000.0,
        1e-6,
    );
    ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
    let (mut positives, mut ordered_pairs, mut precisions) = (0.0, 0.0, 0.0);
    for (rank, (_, truth)) in (1..).zip(ranked) {
        positives += truth;
        ordered_pairs += (1.0 - truth) * positives;
        precisions += truth * positives / f64::from(rank);
    }
    assert_near(&recent["roc_auc"], ordered_pairs / (positives * (1000.0 - positives)), 1e-3);
    assert_near(&recent["pr_auc"], precisions / positives, 3e-3);

    let other = scratch.json("eval orders.csv --target returned --positive 0");
    assert_near(
        &other["metrics"]["recall"],
        share(&rows, &|guess, truth| guess + truth == 0.0) / share(&rows, &|_, truth| truth == 0.0),
        1e-12,
    );
}

#[test]
fn baselines_and_weights_give_the_figures_worked_by_hand() {
    let scratch = Scratch::default();
    scratch.write("classes.csv", "rule,w,y\na,1,a\na,1,a\nb,2,b\nb,1,a\nb,5,b\n");
    let baselines = &scratch.json("eval classes.csv --target y --baseline rule --weight w")["baselines"];
    assert_near(&baselines["majority"]["accuracy"], 0.2, 1e-12);
    assert_near(&baselines["last"]["accuracy"], 0.1, 1e-12);
    assert_near(&baselines["rule"]["accuracy"], 0.9, 1e-12);
    assert_near(&baselines["rule"]["macro_f1"], (4.0 / 5.0 + 14.0 / 15.0) / 2.0, 1e-12);
    assert_near(&baselines["rule"]["kappa"], (0.9 - 0.62) / 0.38, 1e-12);

    scratch.write("values.csv", "rule,y\n1,2\n5,4\n9,9\n");
    let baselines = &scratch.json("eval values.csv --target y --baseline rule")["baselines"];
    assert_near(&baselines["mean"]["mae"], 10.0 / 3.0, 1e-12);
    assert_near(&baselines["last"]["rmse"], 11f64.sqrt(), 1e-12);
    assert_near(&baselines["rule"]["r2"], 1.0 - 2.0 / 26.0, 1e-12);
}

#[test]
fn a_model_that_loses_to_a_baseline_is_told_so() {
    let scratch = Scratch::default();
    scratch.write(
        "a.csv",
        format!(
            "x,rule,y\n{}",
            (0..500).map(|row| format!("1,{0},{0}\n", row * row % 7 % 2)).collect::<String>()
        ),
    );
    assert!(scratch.ok("eval a.csv --target y --baseline rule").stdout.contains("your rule."));
    assert_eq!(scratch.json("eval a.csv --target y --baseline rule")["beats_baselines"], false);
}

#[test]
fn each_scenario_can_be_learned() {
    let scratch = Scratch::default();
    for (scenario, spec) in [("orders", "returned"), ("churn", "churned"), ("demand", "units --lag 24")] {
        scratch.simulate(scenario, 10_000);
        assert_eq!(
            scratch.json(&format!("eval {scenario}.csv --target {spec}"))["beats_baselines"],
            true,
            "{scenario}"
        );
    }
    let demand = scratch.read("demand.csv");
    let busiest =
        demand.lines().skip(1).max_by_key(|row| row.rsplit(',').next().unwrap().parse::<u32>().unwrap());
    assert!(busiest.unwrap().starts_with("2024-11-29"));
}

#[test]
fn sgd_takes_the_textbook_steps() {
    let scratch = Scratch::default();
    let (sizes, rents) = ([38.0, 45.0, 52.0, 60.0, 68.0, 75.0, 83.0, 90.0], [14, 16, 19, 22, 24, 27, 31, 33]);
    let mean = sizes.iter().sum::<f64>() / 8.0;
    let standard = |size: f64| {
        (size - mean) / (sizes.iter().map(|size| (size - mean).powi(2)).sum::<f64>() / 8.0).sqrt()
    };
    scratch.write(
        "rents.csv",
        format!(
            "size,rent\n{}",
            sizes
                .iter()
                .zip(rents)
                .map(|(&size, rent)| format!("{},{rent}\n", standard(size)))
                .collect::<String>()
        ),
    );
    scratch.write("new.csv", format!("size\n{}\n", standard(64.0)));
    for expected in [8.16, 13.47, 16.92, 19.16] {
        scratch.ok("learn m rents.csv --target rent --learner sgd --set rate=0.05 --set scale=false --again");
        assert_near(&cells(&scratch.ok("predict m new.csv").stdout)[0][1].into(), expected, 0.005);
    }
}

#[test]
fn a_higher_rate_adapts_faster_and_so_is_easier_to_corrupt() {
    let scratch = Scratch::default();
    scratch.write("a.csv", format!("x,y\n{}{}", "0,10\n".repeat(2000), "0,110\n".repeat(10)));
    let after_the_change = |rate: f64| {
        scratch.ok(&format!(
            "eval a.csv --target y --task regress --learner sgd --set rate={rate} --predictions p.csv"
        ));
        cells(&scratch.read("p.csv"))[2009][1].into()
    };
    for rate in [0.01, 0.3] {
        assert_near(&after_the_change(rate), 110.0 - 100.0 * (1.0 - rate).powi(9), 1e-3);
    }
}
