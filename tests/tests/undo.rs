//! Quarantine, rollback and release give exactly the model that never saw the events.

use eddy_tests::{Scratch, Table, json};

fn learned(events: usize) -> (Scratch, Table, String) {
    let scratch = Scratch::default();
    let table = scratch.simulate("orders", events);
    let whole = scratch.fingerprint("learn m orders.csv --target returned --guard off");
    (scratch, table, whole)
}

fn eval_where(scratch: &Scratch, table: &Table, keep: impl Fn(u64, &str) -> bool) -> String {
    scratch.write("part.csv", table.text_where(keep));
    scratch.fingerprint("eval part.csv --target returned")
}

#[test]
fn quarantine_rollback_and_release_are_exact() {
    let (scratch, table, whole) = learned(45_000);
    assert_eq!(whole, eval_where(&scratch, &table, |_, _| true));
    let versions = scratch.json("history m")["versions"].clone();
    assert_eq!(
        versions.as_array().unwrap().iter().map(|version| &version["events"]).collect::<Vec<_>>(),
        [10_000, 20_000, 30_000, 40_000, 45_000]
    );

    let outside_burst = |event| !(20_001..=21_000).contains(&event);
    let repaired = scratch.json("quarantine m --events 20001-21000 --reason bad~feed");
    assert_eq!(repaired["fingerprint"], eval_where(&scratch, &table, |event, _| outside_burst(event)));
    assert_eq!((&repaired["events"], &repaired["learned"]), (&json!(45_000), &json!(44_000)));
    let expected = json!([{"id": 1, "events": [[20_001, 21_000]], "count": 1000, "by": "ada", "reason": "bad feed", "permanent": false, "blocking": null}]);
    assert_eq!(repaired["quarantines"], expected);

    let rollback = scratch.ok("rollback m --to 3");
    assert!(
        rollback.stderr.contains("differs from version 3, because quarantine 1 stays in force"),
        "{rollback:?}"
    );
    assert_eq!(
        scratch.fingerprint("status m"),
        eval_where(&scratch, &table, |event, _| event <= 30_000 && outside_burst(event))
    );
    assert_eq!(scratch.fingerprint("release m 2"), repaired["fingerprint"]);
    assert_eq!(scratch.fingerprint("release m 1"), whole);
    assert_eq!(scratch.fingerprint("rollback m --to 2"), versions[1]["fingerprint"]);
    assert_eq!(scratch.fingerprint("verify m"), eval_where(&scratch, &table, |event, _| event <= 20_000));
}

#[test]
fn filters_combine_and_resolve_once() {
    let (scratch, table, _) = learned(3000);
    let repaired =
        scratch.fingerprint("quarantine m --where source=partner-7 --where returned=1.0 --events 1001-");
    let is_bad = |event, row: &str| event > 1000 && row.contains("partner-7") && row.ends_with(",1");
    assert_eq!(repaired, eval_where(&scratch, &table, |event, row| !is_bad(event, row)));
    let before = scratch.json("status m")["learned"].as_u64().unwrap();
    assert_eq!(scratch.json("learn m orders.csv --again --guard off")["learned"], before + 3000);
}

#[test]
fn times_mean_arrival_unless_event_time_is_asked_for() {
    let (scratch, table, first) = learned(1000);
    let between = scratch.json("history m")["versions"][0]["time"].as_str().unwrap().to_owned();
    let both = scratch.fingerprint("learn m orders.csv --again");
    assert_eq!(scratch.fingerprint(&format!("rollback m --to {between}")), first);
    assert_eq!(scratch.fingerprint("release m 1"), both);
    assert_eq!(scratch.json("quarantine m --since 1h~ago --dry-run")["learned"], 0);
    assert_eq!(scratch.fingerprint(&format!("quarantine m --since {between}")), first);
    // Orders come every 20 seconds from midnight, and both ends count.
    let repaired = scratch.fingerprint(
        "quarantine m --event-time --since 2024-01-01T01:00:00Z --until 2024-01-01T03:00:00+01:00",
    );
    assert_eq!(repaired, eval_where(&scratch, &table, |event, _| !(181..=361).contains(&event)));
}

#[test]
fn a_dry_run_shows_the_result_and_changes_nothing() {
    let (scratch, _, whole) = learned(2000);
    let (history, tried) =
        (scratch.json("history m"), scratch.fingerprint("quarantine m --events 5-900 --dry-run"));
    assert_eq!((scratch.json("history m"), scratch.fingerprint("status m")), (history, whole));
    assert_eq!(scratch.fingerprint("quarantine m --events 5-900"), tried);
}

#[test]
fn a_repair_never_rewrites_the_scores_and_asking_twice_changes_nothing() {
    let (scratch, ..) = learned(2000);
    let (before, once) = (scratch.json("status m"), scratch.json("quarantine m --events 1-1000"));
    assert_eq!((&once["metrics"], &once["baselines"]), (&before["metrics"], &before["baselines"]));
    assert_eq!(scratch.json("quarantine m --events 1-1000"), once);
    assert_eq!(scratch.json("release m 1"), scratch.json("release m 1"));
}

#[test]
fn a_quarantined_column_or_class_leaves_no_trace() {
    let scratch = Scratch::default();
    let good = |row: usize| format!("{{\"x\": {}, \"y\": \"{}\"}}\n", row % 7, ["a", "b"][row % 2]);
    let rows = |range: std::ops::Range<usize>| range.map(good).collect::<String>();
    scratch.write(
        "bad.jsonl",
        format!(
            "{{\"alien\": 3, \"y\": \"z\"}}\n{}{{\"word\": \"w\", \"y\": \"q\"}}\n{}",
            rows(0..1500),
            rows(1500..1600)
        ),
    );
    scratch.write("good.jsonl", rows(0..1600));
    scratch.ok("learn m bad.jsonl --target y --lag 2 --guard off");
    assert_eq!(
        scratch.fingerprint("quarantine m --events 1,1502"),
        scratch.fingerprint("eval good.jsonl --target y --lag 2")
    );
}

#[test]
fn events_read_back_to_the_same_model() {
    let scratch = Scratch::default();
    scratch.write(
        "sparse.vw",
        (0..300)
            .map(|row| {
                format!("{} 2 't{row}|a x:{row} w{} w3 |b k:v{} r{row}:0.25\n", row % 2, row % 5, row % 3)
            })
            .collect::<String>(),
    );
    scratch.simulate("churn", 3000);
    scratch.simulate("demand", 3000);
    for (model, input) in
        [("a", "churn.csv --target churned"), ("b", "demand.csv --target units --lag 3"), ("c", "sparse.vw")]
    {
        scratch.ok(&format!("learn {model} {input} --guard off"));
        let repaired = scratch.fingerprint(&format!("quarantine {model} --events 100-199"));
        scratch.write("events.jsonl", scratch.ok(&format!("events {model} --numbered")).stdout);
        assert_eq!(scratch.fingerprint(&format!("eval events.jsonl --like {model}")), repaired, "{input}");
        assert_eq!(
            scratch.ok(&format!("events {model} --quarantined")).stdout.matches("\"_quarantine\":1").count(),
            100
        );
    }
}

#[test]
fn an_old_version_predicts_as_it_did_here_or_in_another_store() {
    let (scratch, table, _) = learned(25_000);
    scratch.write("new.csv", table.text_where(|event, _| event <= 50));
    scratch.write("prefix.csv", table.text_where(|event, _| event <= 20_000));
    scratch.ok("learn prefix prefix.csv --target returned --guard off");
    scratch.ok("quarantine m --events 1-5000");
    let expected = scratch.ok("predict prefix new.csv").stdout;
    assert_eq!(scratch.ok("predict m new.csv --version 2").stdout, expected);
    assert_ne!(scratch.ok("predict m new.csv").stdout, expected);

    scratch.ok("export m two.eddy --version 2");
    scratch.ok("import copy two.eddy --store other");
    assert_eq!(scratch.ok("predict copy new.csv --store other").stdout, expected);
    assert_eq!(
        scratch.fingerprint("learn copy new.csv --store other"),
        scratch.fingerprint("learn prefix new.csv")
    );
    scratch.ok("verify copy --store other");
    scratch.fails("quarantine copy --events 5 --store other", 2, "from event 20001 on");
    scratch.fails("import copy two.eddy --store other", 2, "already a model");
    scratch.fails("import x new.csv", 2, "not written by Eddy");
    scratch.fails("export m new.csv", 2, "is not an exported model");
}

#[test]
fn the_journal_stays_within_its_size_and_repair_within_its_horizon() {
    let scratch = Scratch::default();
    let table = scratch.simulate("orders", 60_000);
    scratch.ok("learn m orders.csv --target returned --keep-size 1MB --guard off");
    let files = std::fs::read_dir(scratch.path("eddy-data/m/journal")).unwrap();
    assert!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() < 1_200_000);
    let first = scratch.json("status m")["horizon"]["first_event"].as_u64().unwrap();
    scratch.fails(&format!("quarantine m --events {}-", first - 1), 2, &format!("from event {first} on"));
    assert_eq!(
        scratch.fingerprint(&format!("quarantine m --events {first}")),
        eval_where(&scratch, &table, |event, _| event != first)
    );
    scratch.ok("verify m");
}

#[test]
fn wrong_requests_are_refused_with_the_reason() {
    let (scratch, _, whole) = learned(100);
    for (line, words) in [
        ("quarantine m", "no events were named"),
        ("quarantine m --events 50-101", "has 100 events, so there is no event 101"),
        ("quarantine m --where source=nobody", "no event of `m` matches"),
        ("quarantine m --where sorce=web", "did you mean `source`?"),
        ("quarantine m --where amount=lots", "which holds numbers"),
        ("quarantine m --since yesterdayish", "is not a time"),
        ("rollback m --to 9", "no version 9; the nearest kept is 1"),
        ("release m 1", "no quarantine 1"),
        ("status other", "there is no model `other`"),
        ("status ../m", "cannot name a model"),
        ("learn m orders.csv --target amount", "a model's spec cannot change"),
        ("learn m orders.csv --lag 3", "has lag `0`, not `3`"),
    ] {
        scratch.fails(line, 2, words);
    }
    assert_eq!(scratch.fingerprint("status m"), whole);
}
