//! Batch fits, splits, comparisons and forks.

use eddy_tests::{Scratch, Value, json};

const SIZES: [f64; 8] = [38.0, 45.0, 52.0, 60.0, 68.0, 75.0, 83.0, 90.0];
const RENTS: [u32; 8] = [14, 16, 19, 22, 24, 27, 31, 33];

/// If a change moves a fingerprint, stored models no longer replay: raise `batch::REVISION` with it.
const FITS: [(&str, &str, &str); 16] = [
    ("orders", "--target returned", "9f3c12ba0160"),
    ("orders", "--target category", "504b7bfd352d"),
    ("demand", "--target units --lag 2", "a8edd90398fc"),
    ("orders", "--target returned --learner tree", "a8fa3208d6ea"),
    ("demand", "--target units --learner forest --set trees=5", "b8eca99ab832"),
    ("orders", "--target category --learner knn", "538d64963b0d"),
    ("orders", "--target category --learner svm", "44eead86c0ba"),
    ("demand", "--target units --learner svm", "f779b1e9e079"),
    ("churn", "--target churned --learner mlp --set passes=3", "6ccaf81a0ca7"),
    ("demand", "--target units --learner sgd --set passes=2", "40f1c7771489"),
    ("churn", "--target plan --learner bayes", "261735ab4697"),
    ("orders", "--target amount --learner rule", "6103f1dab2cf"),
    ("churn", "--target churned --learner auto", "86adbe1ea393"),
    ("customers", "--target segment --learner kmeans", "b6f5ecc97d4a"),
    ("orders", "--learner pca", "d22ba93e6c2e"),
    ("demand", "--learner pca --task anomaly", "5d5d18e51ee6"),
];

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// The rents predicted for sizes 64 and 140, to two decimals.
fn rents(flags: &str) -> String {
    let scratch = Scratch::default();
    let rows = SIZES.iter().zip(RENTS).map(|(size, rent)| format!("{size},{rent}\n"));
    scratch.write("rents.csv", format!("size,rent\n{}", rows.collect::<String>()));
    scratch.write("new.csv", "size\n64\n140\n");
    scratch.ok(&format!("learn m rents.csv --target rent --task regress {flags}"));
    let answers = scratch.ok("predict m new.csv").stdout;
    let rents = answers.lines().skip(1).map(|line| line.split(',').nth(1).unwrap().parse::<f64>().unwrap());
    rents.map(|rent| format!("{rent:.2}")).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_rents_are_the_textbooks() {
    assert_eq!(rents("--update frozen:8"), "23.30 51.48");
    assert_eq!(rents("--update frozen:8 --learner knn --set k=2"), "23.00 32.00");
    assert_eq!(rents("--learner knn --set k=2"), "23.00 32.00");
    for (passes, rent) in (1..).zip(["8.16", "13.47", "16.92", "19.16"]) {
        let found = rents(&format!("--update frozen:8 --learner sgd --set rate=0.05 --set passes={passes}"));
        assert!(found.starts_with(rent), "{passes}: {found}");
    }
}

#[test]
fn every_fit_has_the_same_bits_at_any_vector_width_and_is_repaired_exactly() {
    for (scenario, spec, fingerprint) in FITS {
        let (scratch, spec) = (Scratch::default(), format!("{spec} --update refit:300"));
        let table = scratch.simulate(scenario, 1700);
        let expected = scratch.fingerprint(&format!("learn m {scenario}.csv {spec} --guard off"));
        assert_eq!(&expected[..12], fingerprint, "{spec}");
        for (level, _) in eddy_core::simd::available() {
            assert_eq!(
                scratch.fingerprint(&format!("eval {scenario}.csv {spec} --simd {level}")),
                expected,
                "{spec}"
            );
        }
        scratch.write("clean.csv", table.text_where(|event, _| !(500..=640).contains(&event)));
        let repaired = scratch.fingerprint("quarantine m --events 500-640");
        assert_eq!(repaired, scratch.fingerprint("eval clean.csv --like m"), "{spec}");
        assert_eq!(scratch.fingerprint("release m 1"), expected, "{spec}");
        for command in ["verify m", "inspect m", "predict m clean.csv --explain"] {
            scratch.ok(command);
        }
    }
}

#[test]
fn every_fit_answers_after_rows_that_are_all_alike_empty_or_wild() {
    let tables = ["1,a,1\n".repeat(9), ",,1\n,,0\n".repeat(5), "1e99,a,0\n-1e99,b,1\n1e-300,c,2\n".repeat(3)];
    for (entry, rows) in
        eddy_core::batch::FITS.iter().flat_map(|entry| tables.iter().map(move |rows| (entry, rows)))
    {
        let scratch = Scratch::default();
        scratch.write("t.csv", format!("x,w,y\n{rows}5,z,1\n"));
        for task in eddy_core::learners::tasks_of(entry.learner).unwrap() {
            let flags =
                format!("--target y --numeric x --learner {} --task {task} --update refit:2", entry.learner);
            let flags = if entry.settings().iter().any(|it| it.key == "passes") {
                flags + " --set passes=2"
            } else {
                flags
            };
            scratch.ok(&format!("eval t.csv {flags} --predictions p.csv"));
            let answers = scratch.read("p.csv").to_lowercase();
            assert!(!answers.contains("nan") && !answers.contains("inf"), "{flags}: {answers}");
        }
    }
}

#[test]
fn a_frozen_model_stays_as_it_was_and_a_refit_sees_only_its_window() {
    let scratch = Scratch::default();
    let rows = (0..1000).map(|row| format!("{},{}\n", row % 10, row % 10 * if row < 500 { 1 } else { -1 }));
    scratch.write("t.csv", format!("x,y\n{}", rows.collect::<String>()));
    scratch.write("new.csv", "x\n7\n");
    let cases = [
        ("frozen:100", 7.0),
        ("refit:100", -7.0),
        ("refit:100 --set window=1000", 0.0),
        ("frozen:2000", 0.0),
    ];
    for (model, (update, expected)) in cases.into_iter().enumerate() {
        let said = scratch
            .ok(&format!("learn {model} t.csv --target y --task regress --guard off --update {update}"));
        assert_eq!(said.stdout.contains("not fitted yet"), update == "frozen:2000");
        let found = number(&scratch.json(&format!("predict {model} new.csv"))["prediction"]);
        assert!((found - expected).abs() < 1e-4, "{update}: {found}");
    }
}

#[test]
fn one_wild_value_does_not_spoil_a_fit() {
    let scratch = Scratch::default();
    let rows =
        (0..300).map(|row| format!("{},{}\n", if row == 5 { 2e19 } else { f64::from(row % 50) }, row % 50));
    scratch.write("t.csv", format!("x,y\n{}", rows.collect::<String>()));
    scratch.write("new.csv", "x\n40\n");
    scratch.ok("learn m t.csv --target y --update frozen:300");
    assert!((number(&scratch.json("predict m new.csv")["prediction"]) - 40.0).abs() < 0.2);
}

#[test]
fn a_deeper_tree_learns_its_rows_by_heart_and_a_forest_tests_better() {
    let scratch = Scratch::default();
    scratch.simulate("orders", 3000);
    let swept = scratch
        .json("eval orders.csv --target returned --learner tree --sweep depth=2,4,100 --report r.html");
    let accuracy = |outcome: &Value, side: &str| number(&outcome[side]["metrics"]["accuracy"]);
    let [shallow, _, deep] = &swept["sweep"]["points"].as_array().unwrap()[..] else { panic!("{swept}") };
    assert_eq!((accuracy(deep, "train"), &deep["test"]["rows"]), (1.0, &json!(900)));
    assert!(number(&deep["gap"]["accuracy"]) > 0.1 && number(&shallow["gap"]["accuracy"]) < 0.05);
    assert!(swept["sweep"]["best"] != "100" && scratch.read("r.html").contains("data-drawing="));
    let forest = scratch.json("eval orders.csv --target returned --learner forest --split holdout:0.3");
    assert!(accuracy(&forest, "test") > accuracy(deep, "test") + 0.02);
}

#[test]
fn shuffling_a_series_flatters_it_and_is_refused_once_its_order_is_named() {
    let scratch = Scratch::default();
    let mut table = scratch.simulate("demand", 6000);
    let error = |flags: &str| {
        number(&scratch.json(&format!("eval demand.csv --target units {flags}"))["test"]["metrics"]["mae"])
    };
    assert!(error("--learner knn --split kfold:5") < 0.95 * error("--learner knn --split time:5"));
    assert!(scratch.ok("eval demand.csv --target units --split kfold:5").stderr.contains("leaks the future"));
    for flags in ["--time time --split kfold:5", "--lag 1 --split holdout:0.3"] {
        scratch.fails(&format!("eval demand.csv --target units {flags}"), 2, "leaks the future");
    }
    let forwards = error("--time time --split time:3");
    table.rows.reverse();
    scratch.write("demand.csv", table.text());
    assert_eq!(error("--time time --split time:3"), forwards);
}

#[test]
fn batch_is_enough_until_the_stream_drifts() {
    let scratch = Scratch::default();
    scratch.simulate("orders", 20_000);
    let calm = scratch.json("compare orders.csv --target returned");
    assert_eq!((&calm["verdict"]["choice"], &calm["scored"]), (&json!("frozen"), &json!(16_000)));
    let harm = |regime: &str| number(&calm["regimes"][regime]["burst"]["extra_error"]);
    assert!(harm("frozen") == 0.0 && harm("online") > 20.0, "{calm}");
    assert!(scratch.ok("compare orders.csv --target returned").stdout.contains("batch is enough"));

    let overfitted = scratch.ok("compare orders.csv --target returned --learner tree").stdout;
    assert!(overfitted.contains("from a better fit"), "{overfitted}");

    scratch.simulate_with("orders", 20_000, "--drift recurring:5001-6500");
    scratch.ok("learn m orders.csv --target returned --guard off");
    let [of_file, of_journal] =
        ["orders.csv --target returned", "m"].map(|source| scratch.json(&format!("compare {source}")));
    assert_eq!(
        (&of_file["verdict"]["choice"], &of_file["verdict"]),
        (&json!("online"), &of_journal["verdict"])
    );

    std::fs::rename(scratch.path("orders.csv"), scratch.path("<b>.csv")).unwrap();
    scratch.ok("compare <b>.csv --target returned --report r.html");
    assert!(scratch.read("r.html").contains("&lt;b&gt;.csv") && !scratch.read("r.html").contains("<b>"));
}

#[test]
fn a_fork_is_the_model_that_the_other_spec_would_have_made() {
    let scratch = Scratch::default();
    let table = scratch.simulate("orders", 25_000);
    scratch.ok("learn m orders.csv --target returned --update frozen:2000 --set penalty=2 --guard alert");
    let before = scratch.fingerprint("quarantine m --events 100-900 --reason spam");
    scratch.write("clean.csv", table.text_where(|event, _| !(100..=900).contains(&event)));
    let fork = scratch.json("fork m live --update online");
    assert_eq!(fork["fingerprint"], scratch.json("eval clean.csv --target returned")["fingerprint"]);
    assert_eq!((&fork["quarantines"][0]["reason"], &fork["guard"]), (&json!("spam"), &json!("alert")));
    assert_eq!(scratch.ok("events live --numbered").stdout, scratch.ok("events m --numbered").stdout);
    assert_eq!(scratch.json("learn live orders.csv")["skipped"], 25_000);
    assert_eq!(
        scratch.fingerprint("release live 1"),
        scratch.fingerprint("eval orders.csv --target returned")
    );
    scratch.ok("verify live");
    assert_eq!([scratch.fingerprint("fork m twin"), scratch.fingerprint("status m")], [before.as_str(); 2]);
    scratch.fails("fork m live", 2, "live");
}

#[test]
fn what_cannot_be_done_is_refused_with_its_cause() {
    let scratch = Scratch::default();
    scratch.simulate("orders", 45);
    for (line, words) in [
        ("eval --update frozen:0", "frozen:N"),
        ("eval --update frozen:9 --learner pca+linear", "only learns online"),
        ("eval --update frozen:9 --learner tree --set grace=9", "no setting `grace`"),
        ("eval --update frozen:200000 --learner svm", "at most 100000 rows"),
        ("eval --update refit:9 --set window=0", "`window`"),
        ("eval --split kfold:50", "too few"),
        ("eval --sweep nothing=1,2", "no setting `nothing`"),
        ("eval --split kfold:2 --report orders.csv", "overwrite"),
        ("compare", "45 labelled events"),
        ("compare --learner kmeans", "classify and regress"),
    ] {
        scratch.fails(&format!("{line} orders.csv --target returned"), 2, words);
    }
}
