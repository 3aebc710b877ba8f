//! The guard, through the real binary: what it repairs, what it leaves, and what it asks of an operator.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use eddy_tests::{Scratch, Table, Value, json};

const LEARN: &str = "learn m orders.csv --target returned";

fn orders(events: usize, faults: &[&str]) -> (Scratch, Table) {
    let scratch = Scratch::default();
    let flags: String = faults.iter().map(|fault| format!(" --fault {fault}")).collect();
    let table = scratch.simulate_with("orders", events, &flags);
    (scratch, table)
}

fn list<'a>(report: &'a Value, key: &str) -> &'a [Value] {
    report[key].as_array().unwrap()
}

fn outcomes(report: &Value) -> Vec<&str> {
    list(report, "incidents").iter().map(|incident| incident["outcome"].as_str().unwrap()).collect()
}

fn is_quarantined(report: &Value, event: u64) -> bool {
    let mut ranges = list(report, "quarantines").iter().flat_map(|quarantine| list(quarantine, "events"));
    ranges.any(|range| (range[0].as_u64().unwrap()..=range[1].as_u64().unwrap()).contains(&event))
}

#[track_caller]
fn assert_exact(scratch: &Scratch, table: &Table, report: &Value) {
    scratch.write("spared.csv", table.text_where(|event, _| !is_quarantined(report, event)));
    assert_eq!(report["fingerprint"], scratch.fingerprint("eval spared.csv --like m"));
    scratch.ok("verify m");
}

/// All that must not depend on how the stream was delivered.
fn verdicts(report: &Value) -> Value {
    let mut incidents = report["incidents"].clone();
    incidents.as_array_mut().unwrap().iter_mut().for_each(|incident| incident["time"] = Value::Null);
    json!([report["fingerprint"], report["metrics"], report["quarantines"], incidents])
}

fn accuracy(report: &Value) -> f64 {
    report["metrics"]["accuracy"].as_f64().unwrap()
}

#[test]
fn each_burst_is_quarantined_and_the_repair_is_exact() {
    let faults = [
        "flipped:5001-6000",
        "unit:8001-9000,column=amount,where=source=partner-7",
        "stuck:11001-12000",
        "missing:14001-14200,column=category",
        "flipped:17001-18000,where=source=app",
    ];
    let (scratch, table) = orders(20_000, &faults);
    let report = scratch.json(LEARN);
    assert_eq!(outcomes(&report), ["burst"; 5]);
    assert!(list(&report, "quarantines").iter().all(|quarantine| quarantine["by"] == "guard"));
    assert_exact(&scratch, &table, &report);

    let summary = report["incidents"][1]["summary"].as_str().unwrap();
    assert!(summary.starts_with("amount is about 1000 times its usual size in events 80"), "{summary}");
    assert!(summary.ends_with(", all with source=partner-7"), "{summary}");
    for (event, row) in (1..).zip(&table.rows).skip(7000).take(3000) {
        let is_bad = (8001..=9000).contains(&event) && row.contains("partner-7");
        assert_eq!(is_quarantined(&report, event), is_bad, "event {event}");
    }
    assert_eq!(report["incidents"][4]["culprit"], "source=app");

    (1..=5).for_each(|id| drop(scratch.ok(&format!("release m {id}"))));
    assert_eq!(scratch.fingerprint("status m"), scratch.fingerprint("eval orders.csv --like m"));
}

#[test]
fn a_clean_stream_opens_no_incident_and_is_served_as_if_unguarded() {
    let (scratch, _) = orders(100_000, &[]);
    let (guarded, plain) = (scratch.json(LEARN), scratch.json("eval orders.csv --target returned"));
    assert_eq!((outcomes(&guarded).len(), &guarded["metrics"]), (0, &plain["metrics"]));
    assert_eq!(guarded["serving"], guarded["version"]);
    let missing = guarded["monitors"]["columns"]["past_returns"]["missing"]["usual"].as_f64().unwrap();
    assert!((missing - 0.05).abs() < 0.01, "{missing}");
}

#[test]
fn black_friday_is_not_taken_for_a_fault() {
    let scratch = Scratch::default();
    scratch.simulate("demand", 30_000);
    assert_eq!(scratch.json("learn m demand.csv --target units --lag 24")["learned"], 30_000);
}

#[test]
fn the_verdicts_do_not_depend_on_where_runs_end() {
    let (scratch, table) = orders(12_000, &["flipped:5001-6000", "wild:9001-9500,column=amount"]);
    let unbroken = scratch.json(&format!("{LEARN} --threads 1"));
    assert_eq!(outcomes(&unbroken), ["burst"; 2]);
    for end in [1500, 5010, 5033, 5500, 6001, 6050, 9017, 9300, 9520, 12_000] {
        scratch.write("growing.csv", table.text_where(|event, _| event <= end));
        scratch.ok("learn pieces growing.csv --like m --threads 3 --simd scalar");
    }
    assert_eq!(verdicts(&scratch.json("status pieces")), verdicts(&unbroken));
}

#[test]
fn a_kill_in_the_middle_of_an_incident_reaches_the_same_verdict() {
    let (scratch, table) = orders(9000, &["flipped:5001-6000"]);
    let unbroken = scratch.json(LEARN);
    let mut fed = 0;
    for end in [5020, 5400, 6030] {
        let mut child = scratch.command("learn killed - --like m").stdin(Stdio::piped()).spawn().unwrap();
        let rows = table.text_where(|event, _| (fed + 1..=end).contains(&event));
        child.stdin.as_mut().unwrap().write_all(rows.as_bytes()).unwrap();
        while !scratch.run("status killed --json").stdout.starts_with(&format!("{{\"events\":{end},")) {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(10));
        }
        child.kill().unwrap();
        child.wait().unwrap();
        fed = end;
    }
    scratch.write("rest.csv", table.text_where(|event, _| event > fed));
    assert_eq!(verdicts(&scratch.json("learn killed rest.csv")), verdicts(&unbroken));
}

#[test]
fn during_an_incident_a_version_from_before_it_answers() {
    let (scratch, table) = orders(6000, &["flipped:5001-"]);
    let report = scratch.json(LEARN);
    assert_eq!((outcomes(&report), &report["quarantines"]), (vec!["open"], &json!([])));
    assert_eq!(report["fingerprint"], scratch.fingerprint("eval orders.csv --like m"));

    let predictions = |flags: &str| scratch.ok(&format!("predict m orders.csv {flags}")).stdout;
    assert_eq!(predictions(""), predictions(&format!("--version {}", report["serving"])));
    assert_ne!(predictions(""), predictions(&format!("--version {}", report["version"])));
    let history = scratch.json("history m");
    let held =
        list(&history, "versions").iter().find(|version| version["version"] == report["serving"]).unwrap();
    let events = held["events"].as_u64().unwrap();
    assert!((4500..=5000).contains(&events), "{held}");
    scratch.write("before.csv", table.text_where(|event, _| event <= events));
    assert_eq!(held["fingerprint"], scratch.fingerprint("eval before.csv --like m"));

    // A repair further back changes the held model too.
    let repaired = scratch.json("quarantine m --events 101-200");
    assert_eq!(outcomes(&repaired), ["open"]);
    assert_ne!(repaired["serving"], report["serving"]);
    assert_eq!(predictions(""), predictions(&format!("--version {}", repaired["serving"])));
    assert_exact(&scratch, &table, &repaired);
}

#[test]
fn a_lasting_reversal_is_never_settled_in_silence_and_its_cost_is_bounded() {
    let (scratch, table) = orders(30_000, &["flipped:10001-"]);
    let (report, plain) = (scratch.json(LEARN), scratch.json("eval orders.csv --target returned"));
    assert_eq!((outcomes(&report), &report["incidents"][0]["needs_operator"]), (vec!["open"], &json!(true)));
    assert_eq!(report["recent"], plain["recent"]);
    let extra_errors = |report: &Value| 30_000.0 * (accuracy(&plain) - accuracy(report));
    assert!((1000.0..3000.0).contains(&extra_errors(&report)), "{}", extra_errors(&report));
    assert!(extra_errors(&scratch.json("learn brief orders.csv --like m --hold 300")) < 300.0);
    assert!(scratch.ok("status m").stdout.contains("eddy accept m"));

    assert_eq!(outcomes(&scratch.json("accept m --dry-run")), ["drift"]);
    assert_eq!(outcomes(&scratch.json("status m")), ["open"]);
    let accepted = scratch.json("accept m --reason real");
    assert_eq!((outcomes(&accepted), &accepted["fingerprint"]), (vec!["drift"], &plain["fingerprint"]));
    assert_eq!(scratch.json("history m")["actions"][0]["action"], "accept");

    let undone = scratch.json("quarantine m --incident 1");
    assert!(
        is_quarantined(&undone, 10_020) && is_quarantined(&undone, 30_000) && !is_quarantined(&undone, 9980)
    );
    assert_exact(&scratch, &table, &undone);
    assert_eq!(outcomes(&scratch.json("quarantine brief --events 10001-")), ["burst"]);
    scratch.fails("quarantine m --incident 9", 2, "has no incident 9");
}

#[test]
fn lasting_drift_is_accepted_and_ends_at_the_unguarded_error() {
    for fault in ["abrupt:10001-,column=category", "unit:10001-,column=amount"] {
        let (scratch, _) = orders(20_000, &[fault]);
        let (report, plain) = (scratch.json(LEARN), scratch.json("eval orders.csv --target returned"));
        assert_eq!(outcomes(&report), ["drift"], "{fault}");
        assert_eq!((&report["fingerprint"], &report["recent"]), (&plain["fingerprint"], &plain["recent"]));
    }
}

#[test]
fn a_dead_feed_longer_than_the_history_is_held_off_and_repaired() {
    let (scratch, table) = orders(40_000, &["stuck:10001-35000"]);
    let report = scratch.json(&format!("{LEARN} --predictions p.csv"));
    assert_eq!(outcomes(&report), ["burst"]);
    assert!((14_980..=15_000).contains(&report["learned"].as_u64().unwrap()), "{}", report["learned"]);
    let served = scratch.read("p.csv");
    let returns =
        served.lines().skip(34_000).take(1000).filter(|row| row.split(',').nth(1) == Some("1")).count();
    assert!(returns > 150, "{returns}");
    assert_exact(&scratch, &table, &report);
}

#[test]
fn a_real_run_of_one_class_is_neither_held_nor_quarantined() {
    let (scratch, mut table) = orders(20_000, &[]);
    table.rows[8000..16_000].sort_by_key(|row| row.ends_with('0'));
    scratch.write("orders.csv", table.text());
    let (report, plain) = (scratch.json(LEARN), scratch.json("eval orders.csv --target returned"));
    assert_eq!(report["quarantines"], json!([]));
    assert!(accuracy(&plain) - accuracy(&report) < 0.005);
}

#[test]
fn alert_changes_nothing_until_an_operator_does() {
    let (scratch, table) = orders(12_000, &["flipped:5001-6000"]);
    let (report, plain) =
        (scratch.json(&format!("{LEARN} --guard alert")), scratch.json("eval orders.csv --like m"));
    assert_eq!((outcomes(&report), &report["quarantines"]), (vec!["burst"], &json!([])));
    assert_eq!((&report["fingerprint"], &report["metrics"]), (&plain["fingerprint"], &plain["metrics"]));
    assert_eq!(scratch.json(LEARN)["guard"], "alert");

    let repaired = scratch.json("quarantine m --incident 1");
    assert_eq!(repaired["incidents"][0]["quarantine"], 1);
    assert!(is_quarantined(&repaired, 5500));
    assert_exact(&scratch, &table, &repaired);
    assert!(outcomes(&scratch.json("learn off orders.csv --like m --guard off")).is_empty());
}

#[test]
fn rejected_rows_absent_labels_and_new_categories_are_noticed() {
    let (scratch, mut table) = orders(12_000, &["missing:3001-4000,column=returned"]);
    table.rows[6000..7000].iter_mut().for_each(|row| *row = row.replace(",app,", ",app,,"));
    table.rows[9000..].iter_mut().for_each(|row| *row = row.replace(",web,", ",shop,"));
    scratch.write("orders.csv", table.text());
    let report = scratch.json(LEARN);
    let subjects: Vec<_> = list(&report, "incidents").iter().map(|incident| &incident["subject"]).collect();
    assert_eq!(subjects, ["unlabelled", "rejected", "categories"]);
    assert_eq!((outcomes(&report), &report["quarantines"]), (vec!["dismissed"; 3], &json!([])));
}

#[test]
fn retention_does_not_pass_an_open_incident() {
    let (scratch, table) = orders(60_000, &["flipped:20001-"]);
    let report = scratch.json(&format!("{LEARN} --keep-size 500KB"));
    let horizon = report["horizon"]["first_event"].as_u64().unwrap();
    assert!((2..20_000).contains(&horizon), "{horizon}");
    assert_exact(&scratch, &table, &scratch.json("quarantine m --incident 1"));
}

#[test]
fn only_a_quarantine_that_answers_an_incident_closes_it() {
    let (scratch, _) = orders(11_000, &["flipped:10001-,where=source=app"]);
    assert_eq!(scratch.json(LEARN)["incidents"][0]["culprit"], "source=app");
    for filter in ["--events 10001-10100", "--where source=web --events 10001-"] {
        assert_eq!(outcomes(&scratch.json(&format!("quarantine m {filter}"))), ["open"], "{filter}");
    }
    let said = scratch.ok("quarantine m --where source=app --events 10001-").stderr;
    assert!(said.contains("(events 10001-, source=app)") && said.contains("closes incident 1"), "{said}");
}

#[test]
fn a_bad_producer_that_lasts_waits_for_an_operator_who_takes_only_its_rows() {
    for fault in ["unit:10001-,column=amount,where=source=app", "flipped:10001-,where=source=app"] {
        let (scratch, table) = orders(30_000, &[fault]);
        let report = scratch.json(LEARN);
        assert_eq!(
            (outcomes(&report), &report["incidents"][0]["needs_operator"]),
            (vec!["open"], &json!(true)),
            "{fault}"
        );
        let taken = scratch.json("quarantine m --incident 1")["quarantines"][0]["count"].as_u64().unwrap();
        let bad = table.rows[10_000..].iter().filter(|row| row.contains(",app,")).count() as u64;
        assert!(taken.abs_diff(bad) < 20, "{fault}: {taken} of {bad}");
    }
}

#[test]
fn a_long_burst_on_a_restless_stream_is_still_repaired_when_it_ends() {
    let scratch = Scratch::default();
    scratch.simulate_with("demand", 24_000, "--fault flipped:10001-16000");
    let report = scratch.json("learn m demand.csv --target units");
    assert!(
        is_quarantined(&report, 10_100)
            && is_quarantined(&report, 15_900)
            && !is_quarantined(&report, 16_100)
    );
    assert!(!outcomes(&report).contains(&"open"));
}
