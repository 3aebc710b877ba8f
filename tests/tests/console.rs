//! The routes behind the console, and then the console itself in a browser.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use eddy_tests::{Scratch, Server, Value, binary, json, wait_until, workspace};

fn get(server: &Server, route: &str) -> Value {
    server.call(&format!("GET /v1/models/m/{route}"), &[], "").json()
}

/// Each with its first and last events, and the model's score.
fn stretches(server: &Server, query: &str) -> Vec<(usize, usize, f64)> {
    let stretch = |found: &Value| {
        let event = |key: &str| found[key].as_u64().unwrap() as usize;
        (event("first_event"), event("last_event"), found["scores"][0].as_f64().unwrap())
    };
    get(server, &format!("overview{query}"))["timeline"]["stretches"]
        .as_array()
        .unwrap()
        .iter()
        .map(stretch)
        .collect()
}

fn served_classifier(scratch: &Scratch, events: usize, flags: &str, guard: &str) -> Server {
    let (table, server) = (scratch.simulate_with("orders", events, flags), scratch.serve(""));
    server.put(json!({"task": "classify", "target": "returned", "guard": guard})).json();
    server.post_csv("", &table.text()).json();
    server
}

#[test]
fn the_timeline_of_a_learned_file_scores_the_predictions_that_were_written() {
    let scratch = Scratch::default();
    let table = scratch.simulate_with("orders", 8050, "--fault flipped:5001-6000");
    scratch.ok("learn m orders.csv --target returned --predictions p.csv");
    let predictions = scratch.read("p.csv");
    let served = predictions.lines().skip(1).map(|line| line.split(',').nth(1));
    let is_wrong: Vec<_> =
        served.zip(&table.rows).map(|(served, row)| served != row.rsplit(',').next()).collect();

    let server = scratch.serve("");
    for (query, span) in
        [("", (1, 8050)), ("?latest=1050", (7001, 8050)), ("?events=5001-6000", (5001, 6000))]
    {
        let found = stretches(&server, query);
        assert_eq!((found[0].0, found[found.len() - 1].1), span, "{query}");
        assert!(found.windows(2).all(|pair| pair[0].1 + 1 == pair[1].0), "{found:?}");
        for (first, last, score) in found {
            let wrong = is_wrong[first - 1..last].iter().filter(|&&is_wrong| is_wrong).count();
            assert_eq!(score, wrong as f64 / (last + 1 - first) as f64, "events {first}-{last}");
        }
    }
    assert_eq!(stretches(&server, "?events=9000-9999"), []);
    server.call("GET /v1/models/m/overview?latest=5&incident=1", &[], "").is(422, "only one of");
    server.call("GET /v1/models/m/overview?incident=9", &[], "").is(404, "incident");
}

#[test]
fn every_task_has_a_timeline_that_adds_up_to_its_score() {
    for (scenario, spec, measure) in [
        ("demand", "--target units", "mae"),
        ("churn", "--task cluster", "inertia"),
        ("churn", "--task anomaly", "mean_score"),
        ("churn", "--task reduce", "reconstruction_error"),
        ("orders", "--task multilabel --target returned", "hamming_loss"),
    ] {
        let scratch = Scratch::default();
        scratch.simulate(scenario, 1500);
        let overall =
            scratch.json(&format!("learn m {scenario}.csv {spec}"))["metrics"][measure].as_f64().unwrap();
        let server = scratch.serve("");
        assert_eq!(get(&server, "overview")["timeline"]["measure"], measure);
        let mean = stretches(&server, "").iter().map(|(.., score)| score).sum::<f64>() / 15.0;
        assert!((mean / overall - 1.0).abs() < 1e-9, "{spec}: {mean} against {overall}");
    }
}

#[test]
fn the_timeline_survives_a_kill_and_a_repair_does_not_rewrite_it() {
    let scratch = Scratch::default();
    let server = served_classifier(&scratch, 12_345, "", "repair");
    let before = get(&server, "overview")["timeline"].take();
    assert_eq!(before["stretches"].as_array().unwrap().len(), 123);
    drop(server);
    let server = scratch.serve("");
    assert_eq!(get(&server, "overview")["timeline"], before);
    server.post("quarantine", json!({"events": "100-9000"})).json();
    assert_eq!(get(&server, "overview")["timeline"], before);
}

#[test]
fn a_model_that_cannot_answer_is_shown_as_it_last_was() {
    let scratch = Scratch::default();
    let server = served_classifier(&scratch, 300, "", "repair");
    assert_eq!(get(&server, "overview")["stale"], Value::Null);
    let mut borrower = scratch.command("learn m -").stdin(Stdio::piped()).spawn().unwrap();
    borrower.stdin.as_mut().unwrap().write_all(scratch.read("orders.csv").as_bytes()).unwrap();
    let look =
        |is_stale| Some(get(&server, "overview")).filter(|found| found["stale"].is_string() == is_stale);
    assert_eq!(wait_until("it is lent", || look(true))["events"], 300);
    assert!(borrower.wait().unwrap().success());
    assert_eq!(wait_until("it is back", || look(false))["events"], 600);
}

#[test]
fn old_history_is_thinned_but_not_around_an_incident() {
    let scratch = Scratch::default();
    scratch.simulate_with("orders", 400_000, "--fault flipped:20001-21000");
    scratch.ok("learn m orders.csv --target returned");
    let server = scratch.serve("");
    let widths =
        |query| stretches(&server, query).iter().map(|(first, last, _)| last + 1 - first).collect::<Vec<_>>();
    assert_eq!(widths("?latest=10000"), [100; 100]);
    assert!(widths("?events=64001-83200").iter().all(|&width| width >= 3200));
    assert!(widths("?events=20001-21000").iter().all(|&width| width <= 200));
    assert!(stretches(&server, "?events=20201-20800").iter().all(|&(.., error)| error > 0.6));
}

#[test]
fn a_preview_changes_nothing_and_foretells_the_order() {
    let scratch = Scratch::default();
    let server = served_classifier(&scratch, 6000, "--fault flipped:5001-6000", "repair");
    let foretell = |verb: &str, order: Value| {
        let before = server.state();
        let mut foretold = server.post(&format!("{verb}?preview=true"), order.clone()).json();
        assert_eq!(server.state(), before);
        assert_eq!(server.post(verb, order).json()["fingerprint"], foretold["fingerprint"]);
        foretold["preview"].take()
    };
    let error = |preview: &Value, key: &str| preview[key].as_f64().unwrap();

    let out = foretell("quarantine", json!({"events": "5001-6000"}));
    assert_eq!(
        (&out["taken_out"], &out["span"], &out["closes"]),
        (&json!(1000), &json!([5001, 6000]), &json!([1]))
    );
    assert!(
        error(&out, "before") > 0.5 && error(&out, "after") < 0.25 && error(&out, "held") < 0.25,
        "{out}"
    );
    // Only what no other quarantine holds is affected.
    assert_eq!(foretell("quarantine", json!({"events": "4501-5100"}))["taken_out"], 500);
    let back = foretell("release", json!({"id": 1}));
    assert_eq!(
        (&back["put_back"], &back["taken_out"], &back["scored"]),
        (&json!(900), &json!(0), &json!(1000))
    );
    assert!(error(&back, "before") < 0.25 && error(&back, "after") > 0.5, "{back}");
    assert_eq!(foretell("quarantine", json!({"events": "1-6000"}))["after"], Value::Null);
}

#[test]
fn a_bandits_preview_shows_the_harm_of_a_dead_reward_feed() {
    let scratch = Scratch::default();
    scratch.simulate_with("coupons", 5000, "--format jsonl --fault stuck:4001-5000");
    scratch.ok("learn m coupons.csv --format jsonl --task decide --guard off");
    let preview =
        scratch.serve("").post("quarantine?preview=true", json!({"events": "4001-"})).json()["preview"]
            .take();
    assert_eq!(preview["measure"], "reward_rmse");
    assert!(preview["after"].as_f64().unwrap() < 0.9 * preview["before"].as_f64().unwrap(), "{preview}");
}

#[test]
fn a_preview_says_when_it_reaches_those_that_wait_for_labels() {
    let scratch = Scratch::default();
    let server = served_classifier(&scratch, 100, "", "repair");
    server.post("predict", json!({"id": "a", "features": {"source": "app"}})).json();
    assert_eq!(get(&server, "overview")["labels"]["waiting"], 1);
    let reaches =
        |order| server.post("quarantine?preview=true", order).json()["preview"]["reaches_waiting"].take();
    assert_eq!(reaches(json!({"where": "source=app"})), true);
    assert_eq!(reaches(json!({"events": "1-10"})), false);
}

#[test]
fn samples_are_of_the_events_that_were_asked_for() {
    let scratch = Scratch::default();
    let fault = "--fault unit:5001-,column=amount,where=source=partner-7";
    let server = served_classifier(&scratch, 6000, fault, "repair");
    let sample = |query: &str, key: &str| -> Vec<_> {
        get(&server, &format!("sample?{query}"))["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row[key].clone())
            .collect()
    };
    assert_eq!(sample("incident=1", "source"), ["partner-7"; 20]);
    server.post("quarantine", json!({"events": "101-103"})).json();
    assert_eq!(sample("quarantine=1", "_event"), [101, 102, 103]);

    assert!(sample("rejected=true", "_event").is_empty());
    server.post_csv("", &format!("amount,returned\n1,1\n{}", "lots,1\n".repeat(130))).json();
    assert_eq!(sample("rejected=true", "_event"), (6112..=6131).rev().collect::<Vec<_>>());
    server.call("GET /v1/models/m/sample?quarantine=7", &[], "").is(404, "quarantine");
    server.call("GET /v1/models/m/sample", &[], "").is(422, "give one of");
}

#[test]
fn a_bandit_is_inspected_for_what_it_has_shown() {
    let scratch = Scratch::default();
    scratch.write(
        "log.csv",
        "x,action,probability,reward\n1,a,0.5,1\n2,b,0.5,0.25\n3,a,0.5,0\n4,a,0.5,1\n5,a,0.5,1\n",
    );
    scratch.ok("learn m log.csv --task decide");
    scratch.ok("quarantine m --events 5");
    assert_eq!(
        scratch.json("inspect m")["findings"][0]["rows"],
        json!([["a", 3, 0.75, 2.0 / 3.0], ["b", 1, 0.25, 0.25]])
    );
}

#[test]
fn a_drill_that_cannot_be_is_refused_and_a_manual_one_waits_for_the_team() {
    let scratch = Scratch::default();
    let server = served_classifier(&scratch, 5000, "", "repair");
    server.post("drill", json!({"fault": "unit", "column": "source"})).is(422, "needs a numeric column");
    server.post("inject", json!({"fault": "flipped"})).is(404, "no demo");
    let (before, drill) = (server.state(), json!({"fault": "flipped", "manual": true}));
    assert_eq!(server.post("drill", drill.clone()).json()["model"], "drill-m");
    server.post("drill", drill.clone()).is(409, "is running");

    let scratch_model = || server.call("GET /v1/models/drill-m/overview", &[], "").json();
    let alarmed =
        wait_until("the alarm", || Some(scratch_model()).filter(|found| found["incidents"][0].is_object()));
    assert_eq!((&alarmed["drill"]["outcome"], &alarmed["quarantines"]), (&Value::Null, &json!([])));
    server.call("POST /v1/models/drill-m/pause", &[], "").json();
    server.call("POST /v1/models/drill-m/quarantine", &[], r#"{"events": "2501-"}"#).json();
    let outcome =
        wait_until("it ends", || Some(scratch_model()["drill"]["outcome"].take()).filter(Value::is_object));
    assert_eq!(outcome["passed"], true, "{outcome}");
    assert_eq!(server.state(), before);

    server.post("erase", json!({"where": ["source=app"], "yes": true})).json();
    server.call("GET /v1/models/drill-m", &[], "").is(404, "no model");
    server.post("drill", drill).is(422, "needs 5,000 events, and `m` has 3,");
}

#[test]
fn the_webhook_links_to_the_incident() {
    let (scratch, hook) = (Scratch::default(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = hook.local_addr().unwrap();
    scratch.write(
        "c.toml",
        format!("[server]\nwebhook = 'http://{address}/'\npublic_url = 'https://example.com/eddy/'"),
    );
    let server = scratch.serve("--config c.toml");
    scratch.ok(&format!(
        "simulate orders --events 6000 --fault flipped:5001- --to {}/v1/models/m",
        server.url()
    ));
    let mut request = BufReader::new(hook.accept().unwrap().0);
    (&mut request).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).for_each(drop);
    let body: Value = serde_json::Deserializer::from_reader(request).into_iter().next().unwrap().unwrap();
    let link = "https://example.com/eddy/#/models/m/incidents/1";
    assert!(body["url"] == link && body["text"].as_str().unwrap().ends_with(link), "{body}");
}

fn in_a_browser(name: &str) {
    let mut node = Command::new("node");
    node.arg(format!("tests/browser/{name}.test.js")).current_dir(workspace()).env("EDDY", binary());
    let output = node.output().expect("node is installed");
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
}

#[test]
#[ignore = "needs Chromium, Node and `npm ci`"]
fn an_incident_is_seen_and_undone_in_a_browser() {
    in_a_browser("incidents");
}

#[test]
#[ignore = "needs Chromium, Node and `npm ci`"]
fn every_state_of_the_pages_works_in_a_browser() {
    in_a_browser("pages");
}

#[test]
#[ignore = "needs Chromium, Node and `npm ci`"]
fn the_demo_a_drill_and_the_reports_work_in_a_browser() {
    in_a_browser("practice");
}
