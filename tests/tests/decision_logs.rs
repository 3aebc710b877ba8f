//! Logs of decisions in each format, and the bandits' scenarios.

use eddy_tests::{Scratch, Value, json};

const ADF: &str = "shared |u hour:9 city=Oslo\n0:-1:0.5 tea|a price:2 hot\n'juice |a price:3 kind:cold\n\n\
                   shared |u hour:17 city=Rome\ntea|a price:2.5 hot\n7:0.25:0.8 juice|a:2 price:1.5 |a kind:cold\n\n\
                   | sun\n| rain\n\n";

fn events(scratch: &Scratch, flags: &str) -> Vec<Value> {
    scratch.ok(&format!("events {flags}")).stdout.lines().map(|line| line.parse().unwrap()).collect()
}

/// Many decisions, whose actions have no ids.
fn adf_log(decisions: usize) -> String {
    let decision = |at: usize| {
        let line = |place: usize| {
            let label = if place == at % 3 {
                format!("0:{}:0.333 ", -i32::from((at % 7 + place).is_multiple_of(2)))
            } else {
                String::new()
            };
            format!("{label}|a size:{}.5 shape={} id{}\n", (at + place) % 11, (at / 3 + place) % 4, at % 1000)
        };
        format!(
            "shared |s x:{} y:-0.{} k{}\n{}\n",
            at % 13,
            at % 97,
            at % 5,
            (0..3).map(line).collect::<String>()
        )
    };
    (0..decisions).map(decision).collect()
}

#[test]
fn vw_text_is_read_as_vw_reads_it() {
    let scratch = Scratch::default();
    scratch.write("log.txt", ADF);
    let report = scratch.json("learn m log.txt");
    assert_eq!(
        [&report["events"], &report["learned"], &report["spec"]["task"]],
        [&json!(3), &json!(2), &json!("decide")]
    );
    let juice = json!({ "id": "juice", "features": { "a^price": 3, "a^kind": "cold" } });
    let expected = json!({
        "context": { "u^hour": 17, "_sparse": { "u^city=Rome": 1 } },
        "actions": [{ "id": "tea", "features": { "a^price": 2.5, "a^hot": true } }, juice],
        "action": "juice", "probability": 0.8, "reward": -0.25,
    });
    assert_eq!(events(&scratch, "m")[1], expected);
    assert!(scratch.ok("predict m log.txt").stdout.starts_with("event,prediction,probability\n1,tea,0.5\n"));
    scratch.fails("eval log.txt --task classify", 2, "give --task decide");
}

#[test]
fn a_decision_that_cannot_be_used_is_rejected_with_its_line_and_reason() {
    let scratch = Scratch::default();
    let cases = [
        ("0:1:0 | a\n| b\n", "its probability is 0"),
        ("0:1:1.5 | a\n", "its probability is 1.5"),
        ("0:x:0.5 | a\n", "`0:x:0.5` is not ACTION:COST:PROBABILITY"),
        ("0:1:0.5 | a\n1:1:0.5 | b\n", "two of its actions have labels"),
        ("| a\nshared | s\n", "`shared` is not its first line"),
        ("shared | s\n", "it has no actions"),
        ("0:1:0.5 | a:1e200 b\n", "not within ±1e100"),
    ];
    scratch.write("clean.vw", ADF.repeat(2));
    for (index, (block, words)) in cases.into_iter().enumerate() {
        scratch.write("log.vw", format!("{ADF}{block}\n{ADF}"));
        let outcome = scratch.ok(&format!("learn m{index} log.vw --json"));
        assert!(
            outcome.stderr.contains("rejected event 4, log.vw line 12") && outcome.stderr.contains(words),
            "{}",
            outcome.stderr
        );
        assert_eq!(scratch.fingerprint(&format!("verify m{index}")), scratch.fingerprint("eval clean.vw"));
    }
    scratch.write(
        "log.csv",
        "x,Action,Reward,Probability\n1,a,1,0.5\n2,b,0,0\n3,,1,0.5\n4,b,1,1e-9\n5,a,0,\n6,a,,0.5\n",
    );
    let outcome = scratch.ok("eval log.csv --task decide");
    assert!(
        outcome.stderr.contains("line 3: its probability is 0")
            && outcome.stderr.contains("line 4: it has a reward, and does not say")
    );
    for words in [
        "6 events, 3 learned, 2 rejected",
        "1 logged decision had no probability",
        "1 logged decision had a probability that was clipped",
    ] {
        assert!(outcome.stdout.contains(words), "{}", outcome.stdout);
    }
    scratch.fails("eval log.csv --action item", 2, "no column `item`");
}

#[test]
fn dsjson_counts_its_actions_as_vw_does() {
    let scratch = Scratch::default();
    let context = json!({ "u": [{ "zip": "0150" }, { "age": 30, "_skip": 1 }], "_multi": [{ "_tag": "x", "f": { "v": [1, 2] } }, { "_tag": "y", "new": true }, { "_tag": "z" }] });
    let line = json!({ "_label_cost": -2, "_label_probability": 0.7, "_labelIndex": 1, "_label_Action": 2, "a": [2, 3, 1], "p": [0.7, 0.2, 0.1], "c": context, "EventId": "e", "pdrop": 0.5 });
    let mut skipped = line.clone();
    skipped["_skipLearn"] = true.into();
    scratch.write("log.json", format!("{line}\n{skipped}\n"));
    let report = scratch.json("learn m log.json");
    assert_eq!([&report["learned"], &report["spec"]["columns"]["u.zip"]], [&json!(1), &json!("categorical")]);
    let expected = json!({
        "id": "e", "context": { "u.age": 30, "u.zip": "0150" },
        "actions": [{ "id": "x", "features": { "f.v.0": 1, "f.v.1": 2 } }, { "id": "y", "features": { "new": true } }, { "id": "z" }],
        "action": "y", "probability": 0.7, "reward": 2, "probabilities": [0.1, 0.7, 0.2], "_weight": 2.0,
    });
    assert_eq!(events(&scratch, "m")[0], expected);
    let written = &events(&scratch, "m --format dsjson")[0];
    assert_eq!(
        [&written["a"], &written["p"], &written["_label_cost"]],
        [&json!([2, 1, 3]), &json!([0.7, 0.1, 0.2]), &json!(-2.0)]
    );
}

#[test]
fn a_log_gives_the_same_bits_however_it_is_cut_saved_or_run() {
    let (scratch, log) = (Scratch::default(), adf_log(6000));
    scratch.write("whole.vw", &log);
    let whole = scratch.fingerprint("eval whole.vw --threads 1");
    scratch.write(
        "windows.vw",
        format!("\u{feff}{}", log.trim_end().replace("\n\n", "\n \n\n").replace('\n', "\r\n")),
    );
    assert_eq!(scratch.fingerprint("eval windows.vw --threads 3"), whole);
    for (level, _) in eddy_core::simd::available() {
        assert_eq!(scratch.fingerprint(&format!("eval whole.vw --simd {level}")), whole, "{level}");
    }
    // The first part ends in the middle of a decision, as a file that is being written may.
    let cut = log[..log.len() / 2].rfind("\n\n").unwrap() + 70;
    scratch.write("growing.vw", &log[..cut]);
    scratch.ok("learn m growing.vw --guard off");
    scratch.append("growing.vw", &log[cut..]);
    assert_eq!(scratch.fingerprint("learn m growing.vw"), whole);
    scratch.write("export.jsonl", scratch.ok("events m").stdout);
    assert_eq!(scratch.fingerprint("eval export.jsonl --like m"), whole);
}

#[test]
fn a_table_is_learned_undone_and_evaluated() {
    let scratch = Scratch::default();
    let log = scratch.simulate_with("coupons", 6000, "--explorer epsilon,epsilon=1 --format csv");
    let report =
        scratch.json("learn m coupons.csv --action action --reward reward --probability probability");
    assert!(
        report["beats_baselines"] == true && report["metrics"]["reward"].as_f64() > Some(0.35),
        "{report}"
    );
    scratch.write("kept.csv", log.text_where(|_, row| !row.contains("gift")));
    let repaired = scratch.fingerprint("quarantine m --where action=gift");
    assert_eq!(repaired, scratch.fingerprint("eval kept.csv --like m"));
    scratch.write("export.jsonl", scratch.ok("events m").stdout);
    assert_eq!(repaired, scratch.fingerprint("eval export.jsonl --like m"));

    let uniform = scratch.json("ope coupons.csv --policy uniform");
    assert_eq!(uniform["estimates"]["snips"], uniform["logged"], "the log is the uniform policy's own");
    assert_eq!(
        scratch.json("ope coupons.csv --policy ucb")["verdict"],
        "The policy is better than the one that made the log."
    );
    scratch.fails("ope coupons.csv --policy action:none", 2, "no decision offers an action `none`");
    scratch.fails("ope coupons.csv --policy baseline", 2, "--baseline names its column");
}

fn figure(played: &Value, player: usize, key: &str) -> f64 {
    played["players"][player][key].as_f64().unwrap()
}

#[test]
fn abc_pays_what_the_textbook_says() {
    let flags = "--explorer epsilon,epsilon=1 --explorer epsilon,epsilon=0.1 --explorer squarecb";
    let played = Scratch::default().json(&format!("simulate abc --events 1000 --runs 30 {flags}"));
    let earned = [0, 1, 2, 3].map(|player| figure(&played, player, "reward"));
    assert!((earned[0] - 483.0).abs() < 10.0 && (earned[1] - 700.0).abs() < 20.0, "{earned:?}");
    assert!(earned[2] >= 700.0 && (earned[3] - 200.0).abs() < 10.0, "{earned:?}");
}

#[test]
fn a_staged_rollout_loses_little_at_first_and_ends_well_ahead() {
    let played = Scratch::default()
        .json("simulate coupons --events 20000 --runs 3 --explorer squarecb --rollout 0.05,0.25,0.5,1,1");
    let against_rule = |key| figure(&played, 0, key) / figure(&played, 1, key);
    assert!(against_rule("first_tenth") > 0.98 && against_rule("last_tenth") > 1.1, "{played}");
}

#[test]
fn q_learning_finds_the_shortest_path_and_needs_its_discount() {
    let played = Scratch::default().json(
        "simulate gridworld --events 10000 --runs 2 --explorer squarecb --explorer squarecb,discount=0",
    );
    assert!(
        figure(&played, 0, "steps") == played["shortest"] && figure(&played, 1, "steps") > 12.0,
        "{played}"
    );
}

#[test]
fn a_file_of_classes_is_played_as_a_bandit() {
    let scratch = Scratch::default();
    scratch.simulate("orders", 4000);
    let played = scratch.json("simulate orders.csv --target returned --task decide --explorer squarecb");
    assert!(figure(&played, 0, "reward") > figure(&played, 1, "reward") + 100.0, "{played}");
    scratch.fails("simulate orders --runs 2", 2, "not a bandit's scenario");
    scratch.fails("simulate abc --fault flipped:1-5", 2, "with --format");
}
