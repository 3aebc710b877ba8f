//! The catalogue: what each learner is for, and the new tasks through every interface.

use eddy_core::random::Random;
use eddy_tests::{Scratch, Value, workspace};
use serde_json::json;

/// Writes `t.csv`, whose rows come from `row` and two uniform numbers.
fn table(scratch: &Scratch, header: &str, rows: usize, row: impl Fn(usize, [f64; 2], &mut Random) -> String) {
    let mut random = Random::new(1);
    let rows = (0..rows).map(|at| row(at, [random.uniform(), random.uniform()], &mut random) + "\n");
    scratch.write("t.csv", format!("{header}\n{}", rows.collect::<String>()));
}

/// One metric of each learner, from one pass.
fn compared<const N: usize>(scratch: &Scratch, line: &str, learners: [&str; N], metric: &str) -> [f64; N] {
    let result = scratch.json(&format!("eval {line} --learner {}", learners.join(" --learner ")));
    std::array::from_fn(|at| result["learners"][at].pointer(metric).and_then(Value::as_f64).unwrap())
}

fn finding(inspection: &Value, name: &str) -> Vec<Value> {
    let found = inspection["findings"].as_array().unwrap().iter().find(|finding| finding["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {inspection}"))["rows"].as_array().unwrap().clone()
}

#[test]
fn the_manuals_reference_is_what_the_command_prints() {
    let (scratch, manual) =
        (Scratch::default(), std::fs::read_to_string(workspace().join("docs/learners.md")).unwrap());
    let tables = scratch.ok("learners --markdown").stdout;
    assert!(
        manual.contains(&format!("\n\n{tables}\n")),
        "put `eddy learners --markdown` in docs/learners.md"
    );
    assert!(scratch.ok("learners").stdout.contains("supervised, online or batch, instance-based"));
    let listed = scratch.json("learners");
    let autoencoder = listed["learners"].as_array().unwrap().iter().find(|it| it["name"] == "autoencoder");
    assert_eq!(autoencoder.unwrap()["supervision"], "self-supervised");
}

#[test]
fn all_but_the_straight_ones_learn_a_circle_and_auto_keeps_up_with_the_best() {
    let scratch = Scratch::default();
    table(&scratch, "a,b,y", 6000, |_, [a, b], _| format!("{a},{b},{}", (a - 0.5).hypot(b - 0.5) < 0.4));
    let learners = ["linear", "auto", "tree", "forest", "knn", "svm", "mlp"];
    let [linear, auto, curved @ ..] = compared(&scratch, "t.csv --target y", learners, "/metrics/accuracy");
    assert!(
        linear < 0.6 && curved.iter().all(|&it| it > 0.9 && auto > it - 0.005),
        "{linear} {auto} {curved:?}"
    );
    let straight = scratch.json("eval t.csv --target y --learner svm --set kernel=linear");
    assert!(straight["metrics"]["accuracy"].as_f64().unwrap() < 0.7);
}

#[test]
fn a_tree_splits_on_thresholds_categories_and_gaps_and_says_so() {
    let scratch = Scratch::default();
    table(&scratch, "age,plan,score,y", 8000, |at, [a, b], _| {
        let (plan, score) = (["basic", "plus", "family"][at % 3], Some(b).filter(|_| at % 7 != 0));
        let leaves = score.is_none() || (plan == "plus") == (a > 0.8);
        format!("{},{plan},{},{leaves}", (100.0 * a).ceil(), score.map_or(String::new(), |it| it.to_string()))
    });
    let report = scratch.json("learn m t.csv --target y --learner tree");
    assert!(report["recent"]["metrics"]["accuracy"].as_f64().unwrap() > 0.99, "{}", report["recent"]);
    let rules = scratch.ok("inspect m").stdout;
    assert!(["age > 80", "plan=plus", "score is missing"].iter().all(|test| rules.contains(test)), "{rules}");
}

#[test]
fn a_rule_closes_in_on_the_best_threshold() {
    let scratch = Scratch::default();
    table(&scratch, "a,b,y", 20_000, |_, [a, b], random| {
        format!("{a},{b},{}", (b > 0.37) != random.chance(0.1))
    });
    scratch.ok("learn m t.csv --target y --learner rule");
    let rules = finding(&scratch.json("inspect m"), "rules");
    let threshold: f64 = rules[0][0].as_str().unwrap().strip_prefix("b > ").unwrap().parse().unwrap();
    assert!((threshold - 0.37).abs() < 0.01 && rules.len() == 2, "{rules:?}");
}

#[test]
fn a_tree_keeps_to_its_budgets_on_a_noisy_feature_that_grows_for_ever() {
    let scratch = Scratch::default();
    table(&scratch, "clock,a,y", 30_000, |at, [a, b], _| {
        format!("{at},{a},c{}", (at / 300 + (3.0 * b) as usize) % 40)
    });
    for (name, budget, most) in [("a", "leaves=12", 12), ("b", "depth=3", 8)] {
        scratch.ok(&format!("learn {name} t.csv --target y --learner tree --set {budget} --guard off"));
        let leaves = finding(&scratch.json(&format!("inspect {name} --top 1000")), "rules").len();
        assert!((4..=most).contains(&leaves), "{budget}: {leaves}");
    }
}

#[test]
fn a_forest_replaces_its_trees_when_the_concept_changes() {
    let scratch = Scratch::default();
    table(&scratch, "a,b,y", 10_000, |at, [a, b], _| {
        format!("{a},{b},{}", if at < 6000 { (a > 0.3) == (b > 0.6) } else { (a > 0.7) != (b > 0.25) })
    });
    let report = scratch.json("learn m t.csv --target y --learner forest --guard off");
    assert!(report["recent"]["metrics"]["accuracy"].as_f64().unwrap() > 0.96, "{}", report["recent"]);
    assert!(finding(&scratch.json("inspect m"), "trees").iter().all(|tree| tree[2].as_u64() > Some(0)));
}

#[test]
fn a_guarded_forest_is_the_same_on_any_number_of_threads() {
    let scratch = Scratch::default();
    scratch.simulate_with("orders", 16_000, "--fault flipped:10001-11000");
    let [one, many] = [1, 3].map(|threads| {
        let flags = format!("--threads {threads} --predictions p.csv");
        let report =
            scratch.json(&format!("learn m{threads} orders.csv --target returned --learner forest {flags}"));
        (report["fingerprint"].clone(), report["quarantines"].clone(), scratch.read("p.csv"))
    });
    assert!(one == many && one.1.as_array().unwrap().len() == 1, "{:?} and {:?}", one.1, many.1);
    scratch.ok("verify m3");
}

#[test]
fn unlabelled_tickets_help_those_who_use_them() {
    let (scratch, mut totals) = (Scratch::default(), [0.0; 5]);
    for seed in 0..4 {
        scratch.write("t.csv", scratch.ok(&format!("simulate tickets --events 10000 --seed {seed}")).stdout);
        let learners = ["linear", "self-training", "autoencoder+linear", "bayes", "self-training+bayes"];
        let found = compared(&scratch, "t.csv --target team", learners, "/metrics/accuracy");
        totals = std::array::from_fn(|at| totals[at] + found[at] / 4.0);
    }
    let [linear, trained, staged, bayes, trained_bayes] = totals;
    assert!(trained.min(staged) > linear + 0.02 && trained_bayes > bayes + 0.02, "{totals:?}");
}

#[test]
fn kmeans_finds_the_segments_and_never_sees_their_names() {
    let scratch = Scratch::default();
    let table = scratch.simulate("customers", 4000);
    let scored = scratch.json("eval customers.csv --task cluster --target segment");
    assert!(scored["metrics"]["ari"].as_f64().unwrap() > 0.95, "{}", scored["metrics"]);
    let one = scratch.json("eval customers.csv --task cluster --set k=1");
    let [own, mean] = [&one["metrics"], &one["baselines"]["mean"]].map(|it| it["inertia"].as_f64().unwrap());
    assert!((own / mean - 1.0).abs() < 0.01, "one centre is the mean: {own} against {mean}");
    let blind = table
        .text()
        .lines()
        .map(|line| format!("{}\n", line.rsplit_once(',').unwrap().0))
        .collect::<String>();
    scratch.write("blind.csv", blind);
    assert_eq!(scratch.json("learn m blind.csv --learner kmeans")["fingerprint"], scored["fingerprint"]);
    let ages =
        finding(&scratch.json("inspect m"), "centres").into_iter().find(|row| row[0] == "age").unwrap();
    for age in [27.0, 41.0, 60.0] {
        assert!((1..4).any(|at| (ages[at].as_f64().unwrap() - age).abs() < 2.0), "{ages}");
    }
    scratch.ok("quarantine m --events 1001-2000");
    let rest = scratch.ok("events m").stdout;
    let replayed: Value =
        serde_json::from_str(&scratch.run_with_input("eval - --like m --json", &rest).stdout).unwrap();
    assert_eq!(replayed["fingerprint"], scratch.json("status m")["fingerprint"]);
}

#[test]
fn anomalies_score_highest_however_they_are_labelled() {
    let scratch = Scratch::default();
    for labels in [["0", "1"], ["fine", "odd"]] {
        table(&scratch, "a,b,c,y", 6000, |at, [a, b], random| {
            let is_odd = at % 50 == 0;
            let c = a + 0.05 * random.normal() + if is_odd { 1.5 } else { 0.0 };
            format!("{a},{},{c},{}", a + 0.1 * b, labels[usize::from(is_odd)])
        });
        let areas =
            compared(&scratch, "t.csv --target y", ["half-space", "pca", "autoencoder"], "/metrics/roc_auc");
        assert!(areas.iter().all(|&area| area > 0.96), "{labels:?}: {areas:?}");
    }
}

#[test]
fn an_autoencoder_fills_gaps_and_pca_finds_the_direction() {
    let scratch = Scratch::default();
    table(&scratch, "a,b,c", 6000, |_, [a, b], _| format!("{a},{},{b}", 1000.0 + 200.0 * a));
    scratch.ok("learn m t.csv --learner autoencoder");
    scratch.write("gaps.csv", "a,b,c\n0.8,,0.5\n");
    let filled = scratch.json("predict m gaps.csv --fill")["filled"].clone();
    assert!((filled["b"].as_f64().unwrap() - 1160.0).abs() < 10.0 && filled.get("a").is_none(), "{filled}");
    let lines = scratch.ok("predict m gaps.csv --fill").stdout;
    assert!(
        lines.starts_with("event,prediction,a,b,c\n")
            && lines.ends_with(&format!(",0.8,{},0.5\n", filled["b"]))
    );
    let served = scratch.serve("").post("predict", json!({ "features": { "a": 0.8, "c": 0.5 } })).json();
    assert_eq!(served["filled"], filled);

    let report = scratch.json("learn p t.csv --task reduce --set components=1");
    assert!((report["metrics"]["explained_variance"].as_f64().unwrap() - 2.0 / 3.0).abs() < 0.02, "{report}");
    assert!(scratch.ok("predict p gaps.csv").stdout.starts_with("event,prediction,c1\n"));
    scratch.fails("predict p gaps.csv --fill", 2, "`pca` cannot fill in values");
}

#[test]
fn many_labels_are_learned_weighed_and_checked() {
    let scratch = Scratch::default();
    table(&scratch, "a,b,big,odd,w", 3000, |at, [a, b], _| match at {
        100 => "0,0,2,0,1".into(),
        200 => "0,0,1,1,0".into(),
        300 => "0.9,0.1,1,,1".into(),
        _ => format!("{a},{b},{},{},2", a > 0.5, u8::from(b > 0.7)),
    });
    let outcome = scratch.ok("learn m t.csv --target odd,big --weight w --json");
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert!(outcome.stderr.contains("`big` is `2`, which is not 0, 1, true or false"), "{}", outcome.stderr);
    assert!(report["learned"] == 2998 && report["metrics"]["micro_f1"].as_f64().unwrap() > 0.97, "{report}");
    assert_eq!(scratch.json("learn m t.csv --target big,odd")["skipped"], 3000);
    scratch.write("new.csv", "a,b\n0.9,0.9\n0.1,0.1\n");
    let lines = scratch.ok("predict m new.csv").stdout;
    assert!(
        lines.starts_with("event,prediction,p_big,p_odd\n1,big|odd,") && lines.contains("\n2,,"),
        "{lines}"
    );
}

#[test]
fn the_service_takes_rows_with_no_label_or_with_many() {
    let scratch = Scratch::default();
    let server = scratch.serve("");
    server.put(json!({ "task": "cluster", "set": { "k": 2 } })).json();
    for row in 0..60 {
        assert_eq!(
            server.post("learn", json!({ "features": { "x": row % 2 * 100 + row % 5 } })).json()["learned"],
            1
        );
    }
    let [low, high] = [0, 100].map(|x| server.post("predict", json!({ "features": { "x": x } })).json());
    assert!(low["prediction"].is_u64() && low["prediction"] != high["prediction"], "{low} {high}");
    assert_eq!(
        scratch.json(&format!("inspect m --top 1 --server {}", server.url()))["findings"][0]["more"],
        1
    );

    let scratch = Scratch::default();
    let server = scratch.serve("");
    server.put(json!({ "task": "multilabel", "target": ["hot", "wet"] })).json();
    for row in 0..60 {
        let target = if row % 2 == 0 { json!(["hot"]) } else { json!({ "hot": false, "wet": 1 }) };
        server.post("learn", json!({ "features": { "x": row % 2 }, "target": target })).json();
    }
    assert_eq!(
        server.post("predict", json!({ "features": { "x": 1 }, "id": 1 })).json()["prediction"],
        json!(["wet"])
    );
    assert_eq!(server.post("label", json!({ "id": 1, "target": ["wet"] })).json()["learned"], 1);
    server.post("learn", json!({ "features": {}, "target": ["dry"] })).is(422, "`dry` is not a label");
    server.post("learn", json!({ "features": { "x": 1 } })).is(422, "`target` is missing");
}

#[test]
fn reasons_name_columns_categories_words_and_lags() {
    let scratch = Scratch::default();
    table(&scratch, "size,plan,note,y", 4000, |at, [a, b], _| {
        let (plan, word) = (["basic", "plus"][at % 2], if b < 0.1 { "Urgent" } else { "" });
        format!("{a},{plan},{word},{}", 10.0 * a + 2.0 * (at % 2) as f64 + if b < 0.1 { 20.0 } else { 0.0 })
    });
    scratch.ok("learn m t.csv --target y --text note --lag 1");
    scratch.write("new.csv", "size,plan,note\n1,plus,URGENT!\n");
    let reasons = scratch.json("predict m new.csv --explain=2")["reasons"].clone();
    for (reason, (input, effect)) in
        reasons.as_array().unwrap().iter().zip([("note has urgent", 20.0), ("size", 5.0)])
    {
        assert!(
            reason["input"] == input && (reason["effect"].as_f64().unwrap() - effect).abs() < 0.5,
            "{reasons}"
        );
    }
    assert!(scratch.ok("predict m new.csv --explain").stdout.contains("; size=1 (+"));
    let weights = finding(&scratch.json("inspect m"), "weights");
    let inputs: Vec<_> = weights.iter().map(|row| row[0].as_str().unwrap()).collect();
    assert!(
        inputs[0] == "note has urgent" && inputs.contains(&"plan=plus") && inputs.contains(&"y 1 ago"),
        "{inputs:?}"
    );
}

#[test]
fn one_pass_gives_what_each_learner_gives_alone() {
    let scratch = Scratch::default();
    scratch.simulate("churn", 2000);
    let line = "eval churn.csv --target churned";
    let both = scratch.json(&format!("{line} --learner knn --learner tree --set k=9"));
    for (at, flags) in ["--learner knn --set k=9", "--learner tree"].into_iter().enumerate() {
        let alone = scratch.json(&format!("{line} {flags}"));
        assert!(
            ["fingerprint", "metrics", "spec"].iter().all(|key| both["learners"][at][key] == alone[key]),
            "{flags}"
        );
    }
    let table = scratch.ok(&format!("{line} --learner knn,tree")).stdout;
    assert!(["\nknn ", "\ntree ", "\nbaseline: majority "].iter().all(|row| table.contains(row)), "{table}");
}

#[test]
fn a_wrong_call_says_what_would_do() {
    let scratch = Scratch::default();
    scratch.simulate("demand", 200);
    for (flags, words) in [
        (
            "--target units --learner bayes",
            "`bayes` is for `classify`, `multilabel`, and the task is `regress`",
        ),
        ("--task cluster --learner tree", "which `kmeans` can do"),
        ("--learner kmean", "there is no learner `kmean`"),
        ("--target units --learner tree+linear", "as in `pca+linear`"),
        ("--target units --learner knn --set k=9 --set window=5", "from 1 to the window, 5"),
        ("--target units --learner knn,tree --set rate=1", "none of the learners has a setting `rate`"),
        ("--target units --learner knn,tree --predictions p.csv", "takes one learner"),
        ("--task cluster --lag 1", "`lag` needs one target"),
        ("--target units,nope", "no column `nope`"),
    ] {
        scratch.fails(&format!("eval demand.csv {flags}"), 2, words);
    }
    scratch.fails("learn m demand.csv --target units --learner knn,tree", 2, "a model has one learner");
}
