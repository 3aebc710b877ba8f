//! Labels that come late or never, ids shared by files and requests, and stopping bad data as it arrives.

use eddy_tests::{Scratch, Server, Value, json, wait_until};

const FRAUD: &str =
    "--target fraud --time time --id order --ignore customer --label-window 7d --default-target 0";

fn days(scratch: &Scratch, flags: &str) -> &'static str {
    scratch.write("day.csv", scratch.ok(&format!("simulate fraud --days {flags}")).stdout);
    "day.csv"
}

fn events(scratch: &Scratch, flags: &str) -> Vec<Value> {
    scratch.ok(&format!("events m {flags}")).stdout.lines().map(|line| line.parse().unwrap()).collect()
}

#[track_caller]
fn assert_exact(scratch: &Scratch) {
    scratch.write("kept.jsonl", scratch.ok("events m").stdout);
    assert_eq!(scratch.fingerprint("eval kept.jsonl --like m"), scratch.fingerprint("verify m"));
}

fn windowed(scratch: &Scratch, window: &str) -> Server {
    let server = scratch.serve("");
    server.put(json!({"task": "classify", "target": "y", "id": "order", "label_window": window, "default_target": 0})).json();
    server
}

fn ask(server: &Server, id: u64, source: &str) -> Value {
    server.post("predict", json!({"id": id, "features": {"x": id, "source": source}})).json()
}

/// Closes every window that is open.
fn close(server: &Server) {
    server.put(json!({"label_window": "1ms"})).json();
    wait_until("the windows have closed", || (server.state()["labels"]["waiting"] == 0).then_some(()));
    server.put(json!({"label_window": "1h"})).json();
}

#[test]
fn every_prediction_waits_the_same_window_through_a_kill_and_is_learned_in_its_turn() {
    let scratch = Scratch::default();
    let server = windowed(&scratch, "1h");
    (1..=6).for_each(|id| drop(ask(&server, id, "web")));
    assert_eq!(server.post("label", json!({"id": 5, "target": 1})).json()["labels"], 1);
    assert_eq!(server.post("label", json!({"id": "5", "target": 1})).json()["duplicates"], 1);
    let bulk = server
        .call(
            "POST /v1/models/m/label",
            &["Content-Type: text/csv"],
            "note,ORDER,y\na,2,1\nb,5,1\nc,77,1\nd,3,\n",
        )
        .json();
    assert_eq!(
        ["accepted", "repeated", "unknown", "rejected"].map(|key| bulk[key].clone()),
        [1; 4].map(Value::from)
    );
    assert_eq!(server.post("learn", json!({"id": 6, "features": {"x": 0}, "target": 1})).json()["labels"], 1);
    assert_eq!(server.state()["events"], 0);

    drop(server);
    let server = scratch.serve("");
    close(&server);
    scratch.write("plain.csv", "x,source,y\n1,web,0\n2,web,1\n3,web,0\n4,web,0\n5,web,1\n6,web,1\n");
    let state = server.state();
    assert_eq!(state["fingerprint"], scratch.fingerprint("eval plain.csv --target y --task classify"));
    assert_eq!((&state["learned"], &state["labels"]["expired"]), (&6.into(), &3.into()));
    server.post("label", json!({"id": 1, "target": 1})).is(409, "late");
    server.post("label", json!({"id": 99, "target": 1})).is(404, "no prediction");
    ask(&server, 1, "web");
    close(&server);
    assert_eq!(server.state()["events"], 6);
}

#[test]
fn history_and_what_follows_it_are_learned_once_and_in_order_however_they_overlap() {
    let scratch = Scratch::default();
    let first = scratch.json(&format!("learn m {} {FRAUD}", days(&scratch, "1-9")));
    assert_eq!((&first["learned"], &first["labels"]["waiting"]), (&10_000.into(), &35_000.into()));
    scratch.ok(&format!("learn m {}", days(&scratch, "2-11")));

    let server = scratch.serve("");
    let again = json!({"id": "o-7", "features": {"amount": 1}, "target": 1});
    assert_eq!(server.post("learn", again).json()["duplicates"], 1);
    for day in 12..=13 {
        scratch.ok(&format!("label m {}", days(&scratch, &format!("{day} --labels"))));
        scratch.ok(&format!("learn m {}", days(&scratch, &day.to_string())));
    }
    drop(server);
    scratch.write("settled.csv", scratch.ok("simulate fraud --events 30000").stdout);
    let whole = scratch.fingerprint("eval settled.csv --target fraud --ignore order,customer,settled");
    assert_eq!(scratch.fingerprint("verify m"), whole);
}

#[test]
fn without_a_window_rows_with_no_label_wait_for_theirs() {
    let scratch = Scratch::default();
    scratch.write("a.csv", "id,x,y\na,1,0\nb,2,1\nc,3,\nd,4,\na,1,0\n");
    assert_eq!(scratch.json("learn m a.csv --target y --task classify --id id")["learned"], 2);
    scratch.write("ids.csv", "id\nd\nd\nb\n");
    let counts = scratch.json("label m ids.csv --value 1");
    assert_eq!((&counts["accepted"], &counts["repeated"]), (&1.into(), &2.into()));
    assert_eq!(scratch.serve("").post("label", json!({"id": "c", "target": 0})).json()["learned"], 1);
    assert_eq!(events(&scratch, "").iter().map(|event| event["x"].clone()).collect::<Vec<_>>(), [1, 2, 4, 3]);
    scratch.write("ids.csv", "id\nz\n");
    scratch.fails("label m ids.csv --value 1", 1, "none of these ids");
    scratch.fails("label m ids.csv --value maybe", 2, "cannot be used");
}

#[test]
fn what_would_bring_one_class_early_is_refused() {
    let scratch = Scratch::default();
    scratch.write("a.csv", "id,x,y\na,1,\nb,2,1\nc,3,\n");
    scratch.fails("learn m a.csv --target y --id id --label-window 1d --default-target 0", 2, "--time");
    scratch.fails("learn m a.csv --target y --id id --default-target 0", 2, "label_window");
    scratch.fails("eval a.csv --target y --label-time id", 2, "`time`");
    scratch.fails("eval a.csv --target y --label-window 400d", 2, "366d");
    scratch.write("b.csv", "at,x,y\n2024-01-01,1,0\n2024-01-02,2,1\n2024-01-09,3,1\n");
    assert!(scratch.ok("learn m b.csv --target y --label-window 2d").stderr.contains("has no id"));
}

#[test]
fn eval_learns_each_label_only_when_it_came() {
    let scratch = Scratch::default();
    let rows = [(1, "2024-01-05", 1), (2, "2024-01-03", 0), (4, "", 0), (6, "2024-01-20", 1), (7, "soon", 1)];
    let lines = rows.map(|(day, came, y)| format!("2024-01-0{day},{came},{day},{y}\n"));
    scratch.write("a.csv", format!("at,came,x,y\n{}", lines.concat()));
    let eval = "eval a.csv --target y --task classify --time at --label-time came";
    let plain = |rows: &[String]| {
        scratch.write("b.csv", format!("at,came,x,y\n{}", rows.concat()));
        scratch.fingerprint("eval b.csv --target y --task classify --time at --ignore came")
    };
    let found = scratch.json(&format!("{eval} --predictions p.csv"));
    assert_eq!(found["fingerprint"], plain(&[1, 2, 0, 3].map(|row| lines[row].clone())));
    assert_eq!((&found["scored"], &found["rejected"]), (&2.into(), &1.into()));
    let served: Vec<_> =
        scratch.read("p.csv").lines().map(|line| line.split(',').nth(1).unwrap().to_owned()).collect();
    assert_eq!(served[1..4], ["", "", "0"]);

    let missed = [lines[0].clone(), lines[1].clone(), lines[2].clone(), lines[3].replace(",1\n", ",0\n")];
    assert_eq!(scratch.fingerprint(&format!("{eval} --label-window 5d --default-target 0")), plain(&missed));
}

#[test]
fn compare_finds_no_gain_in_labels_that_come_too_late_to_follow_a_drift() {
    let scratch = Scratch::default();
    // The label is the same for 200 hours at a time, and no input says which.
    let rows = (0..8000u64).map(|hour| {
        format!(
            "{},{},{},{}\n",
            1_700_000_000 + hour * 3600,
            1_700_000_000 + (hour + 200) * 3600,
            hour % 7,
            hour / 200 % 2
        )
    });
    scratch.write("a.csv", format!("at,came,x,y\n{}", rows.collect::<String>()));
    let error = |flags: &str| {
        scratch.json(&format!("compare a.csv --target y --time at {flags}"))["regimes"]["online"]["error"]
            .as_f64()
            .unwrap()
    };
    let (at_once, late) = (error("--ignore came"), error("--label-time came"));
    assert!(at_once < 0.25 && late > 0.5, "{at_once} {late}");
}

#[test]
fn a_threshold_changes_the_answers_and_not_the_model() {
    let scratch = Scratch::default();
    scratch.simulate("orders", 5000);
    let before = scratch.json("learn m orders.csv --target returned");
    let calibration = before["metrics"]["calibration"].as_f64().unwrap();
    assert!(
        (0.95..1.05).contains(&calibration) && before["metrics"]["calibration_error"].as_f64() < Some(0.03),
        "{before}"
    );
    assert_eq!(scratch.fingerprint("threshold m 0.1"), before["fingerprint"]);
    let (answers, mut between) = (scratch.ok("predict m orders.csv --json").stdout, 0);
    for answer in answers.lines().map(|line| line.parse::<Value>().unwrap()) {
        let chance = answer["probabilities"]["1"].as_f64().unwrap();
        assert_eq!(answer["prediction"] == "1", chance >= 0.1, "{answer}");
        between += usize::from((0.1..0.5).contains(&chance));
    }
    assert!(between > 500);
    let eager = scratch.json("eval orders.csv --like m");
    assert!(eager["metrics"]["recall"].as_f64() > Some(before["metrics"]["recall"].as_f64().unwrap() + 0.2));

    let (server, question) =
        (scratch.serve(""), json!({"features": {"category": "home", "past_returns": 3}}));
    let told = |threshold: f64| {
        server
            .put(json!({"threshold": threshold}))
            .json()
            .get("spec")
            .map(|_| server.post("predict", question.clone()).json())
    };
    assert_eq!([0.001, 0.999].map(|threshold| told(threshold).unwrap()["prediction"].clone()), ["1", "0"]);
    server.post("threshold", json!({"threshold": 2})).is(422, "between 0 and 1");
}

#[test]
fn a_block_takes_events_as_they_arrive_and_a_corrected_resend_takes_over_their_ids() {
    let (scratch, rows) = (Scratch::default(), |rows: &str| format!("id,source,x,y\n{rows}"));
    scratch.write("a.csv", rows("1,web,1,0\n2,bad,200,1\n"));
    scratch.ok("learn m a.csv --target y --task classify --id id");
    let server = scratch.serve("");
    scratch.fails("block m --where sorce=bad", 2, "no column");
    assert_eq!(scratch.json("block m --where source=bad")["quarantines"][0]["blocking"], "source=bad");
    assert_eq!(server.post_csv("", &rows("3,bad,300,1\n4,web,4,0\n5,bad,500,0\n")).json()["learned"], 1);
    scratch.ok("unblock m 1");
    let resent = server.post_csv("", &rows("2,bad,2,1\n3,bad,3,1\n")).json();
    assert_eq!((&resent["learned"], &resent["duplicates"]), (&1.into(), &1.into()));

    // The one that was not sent again comes back, and the one that was does not.
    assert_eq!(scratch.json("release m 1")["quarantines"][0]["events"], json!([[3, 3]]));
    assert_eq!(
        events(&scratch, "").iter().map(|event| event["x"].clone()).collect::<Vec<_>>(),
        [1, 200, 4, 500, 3]
    );
    scratch.fails("release m 2", 2, "learned twice");
    assert_exact(&scratch);

    server.post_csv("?id=night", &rows("8,web,800,1\n")).json();
    server.post_csv("?id=night", &rows("8,web,8,1\n")).is(409, "another body");
    scratch.ok("quarantine m --where x=800");
    assert_eq!(server.post_csv("?id=night", &rows("8,web,8,1\n")).json()["learned"], 1);
}

#[test]
fn a_block_goes_by_when_a_prediction_was_made_and_not_by_when_it_is_learned() {
    let scratch = Scratch::default();
    let server = windowed(&scratch, "1h");
    server.put(json!({"categorical": ["source"]})).json();
    ask(&server, 1, "bad");
    server.post("block", json!({"where": "source=bad"})).json();
    [(2, "bad"), (3, "web"), (4, "bad")].into_iter().for_each(|(id, source)| drop(ask(&server, id, source)));
    server.post("label", json!({"id": 4, "target": 1})).json();
    server.post("unblock", json!({"id": 1})).json();
    ask(&server, 5, "bad");
    [3, 4].into_iter().for_each(|id| drop(ask(&server, id, "mended")));
    close(&server);
    let learned: Vec<_> =
        events(&scratch, "").iter().map(|event| json!([event["x"], event["source"], event["y"]])).collect();
    assert_eq!(json!(learned), json!([[1, "bad", 0], [3, "web", 0], [5, "bad", 0], [4, "mended", 1]]));
}

#[test]
fn a_pause_stops_learning_and_the_guard_sees_what_came_meanwhile() {
    let scratch = Scratch::default();
    let table = scratch.simulate_with("orders", 16_000, "--fault flipped:12001-13000");
    let unbroken = scratch.json("learn other orders.csv --target returned");
    scratch.write("a.csv", table.text_where(|event, _| event <= 10_000));
    let before = scratch.fingerprint("learn m a.csv --target returned");
    scratch.ok("pause m");
    let server = scratch.serve("");
    assert_eq!(server.post_csv("", &table.text_where(|event, _| event > 10_000)).json()["learned"], 0);
    drop(server);
    let paused = scratch.json("status m");
    assert_eq!(
        [&paused["fingerprint"], &paused["paused"], &paused["events"]],
        [&json!(before), &json!(true), &json!(16_000)]
    );
    assert_eq!((events(&scratch, "").len(), scratch.fingerprint("verify m")), (16_000, before));

    let resumed = scratch.json("resume m");
    assert_eq!(resumed["quarantines"][0]["events"], unbroken["quarantines"][0]["events"]);
    assert_eq!((&resumed["fingerprint"], &resumed["scored"]), (&unbroken["fingerprint"], &16_000.into()));
    assert_exact(&scratch);
}

/// Runs the days after three weeks of history. `orders` gives a day's flags, and `is_fed` whether its night has a batch.
fn nights(last: u64, orders: impl Fn(u64) -> &'static str, is_fed: impl Fn(u64) -> bool) -> (Scratch, Value) {
    let scratch = Scratch::default();
    scratch.ok(&format!("learn m {} {FRAUD}", days(&scratch, "1-21")));
    for day in 22..=last {
        scratch.ok(&format!("learn m {}", days(&scratch, &format!("{day} {}", orders(day)))));
        is_fed(day).then(|| scratch.ok(&format!("label m {}", days(&scratch, &format!("{day} --labels")))));
    }
    assert_exact(&scratch);
    let state = scratch.json("status m");
    (scratch, state)
}

#[test]
fn clean_nights_quarantine_nothing_and_a_dead_feed_loses_the_cohorts_that_it_thinned() {
    assert_eq!(nights(36, |_| "", |_| true).1["quarantines"], json!([]));
    let (_, state) = nights(36, |_| "", |day| !(23..=26).contains(&day));
    let range = |end: usize| state["quarantines"][0]["events"][0][end].as_u64().unwrap().div_ceil(5000);
    // Chargebacks take two to six nights, so the orders of days 18 to 25 lose some, and those of 20 to 23 most.
    assert!((18..=20).contains(&range(0)) && (23..=25).contains(&range(1)), "{state}");
}

#[test]
fn a_bad_partner_is_reported_on_arrival_and_repaired_even_if_nobody_acts() {
    let fault = |day| {
        if day == 22 { "--fault unit:1001-,column=amount,factor=100,where=source=partner-7" } else { "" }
    };
    let (_, state) = nights(22, fault, |_| true);
    let incident = state["incidents"].as_array().unwrap().last().unwrap();
    assert_eq!(
        [&incident["subject"], &incident["culprit"], &incident["outcome"]],
        ["arrivals", "source=partner-7", "open"]
    );

    let (scratch, _) = nights(31, fault, |_| true);
    let of_fault = |event: &Value| {
        let order: u64 = event["order"].as_str().unwrap()[2..].parse().unwrap();
        (106_001..=110_000).contains(&order) && event["source"] == "partner-7"
    };
    let wrong = events(&scratch, "--quarantined")
        .into_iter()
        .filter(|event| of_fault(event) == event["_quarantine"].is_null());
    assert_eq!(wrong.collect::<Vec<_>>(), [Value::Null; 0]);
}
