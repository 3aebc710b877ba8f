//! The service: what it learns, what it answers, and the commands that go through it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use eddy_tests::{Scratch, Server, Table, Value, json, wait_until};

fn served() -> (Scratch, Server) {
    let scratch = Scratch::default();
    let server = scratch.serve("");
    server.put(json!({"task": "classify", "target": "returned"})).json();
    (scratch, server)
}

/// Each row's features and target.
fn examples(table: &Table) -> Vec<(Value, Value)> {
    let example = |row: &String| {
        let cells = table
            .header
            .split(',')
            .zip(row.split(','))
            .map(|(name, cell)| (name, cell.parse().unwrap_or(json!(cell))));
        let mut features: Value = cells.collect();
        let target = features.as_object_mut().unwrap().remove("returned").unwrap();
        (features, target)
    };
    table.rows.iter().map(example).collect()
}

#[test]
fn single_events_and_rows_give_the_model_that_eval_does() {
    let (scratch, server) = served();
    let table = scratch.simulate("orders", 3000);
    for (features, target) in examples(&table).into_iter().take(200) {
        let pretty = serde_json::to_string_pretty(&json!({"features": features, "target": target})).unwrap();
        assert_eq!(server.call("POST /v1/models/m/learn", &[], &pretty).json()["learned"], 1);
    }
    let counts = server.post_csv("", &format!("{}1,2\n", table.text_where(|event, _| event > 200))).json();
    assert_eq!((&counts["learned"], &counts["rejections"][0]["line"]), (&json!(2800), &json!(2802)));
    let (state, plain) = (server.state(), scratch.json("eval orders.csv --target returned"));
    assert_eq!((&state["fingerprint"], &state["metrics"]), (&plain["fingerprint"], &plain["metrics"]));

    let by_command: Value =
        serde_json::from_str(scratch.ok("predict m orders.csv --json").stdout.lines().next().unwrap())
            .unwrap();
    let answer = server.post("predict", json!({"features": examples(&table)[0].0})).json();
    assert_eq!(
        (&answer["prediction"], &answer["probabilities"]),
        (&by_command["prediction"], &by_command["probabilities"])
    );
    assert!(server.terminate().success());
    assert_eq!(scratch.json("history m")["versions"][0]["events"], 3001);
}

#[test]
fn an_acknowledged_event_shows_in_the_next_prediction() {
    let (_scratch, server) = served();
    assert_eq!(server.post("predict", json!({"features": {}})).json()["prediction"], Value::Null);
    for class in 0..50 {
        server.post("learn", json!({"features": {"x": class}, "target": format!("c{class}")})).json();
        let answer = server.post("predict", json!({"features": {"x": 1}})).json();
        assert_eq!(answer["probabilities"].as_object().unwrap().len(), class + 1);
    }
}

#[test]
fn a_retry_is_learned_once_even_after_a_kill() {
    let (scratch, server) = served();
    let (table, event) =
        (scratch.simulate("orders", 12_000), json!({"id": 7, "features": {"amount": 1}, "target": 1}));
    server.post("learn", json!({"id": 7, "features": {"amount": 1e300}, "target": 1})).is(422, "amount");
    assert_eq!(server.post("learn", event.clone()).json()["learned"], 1);
    server.post_csv("?id=7", &table.text()).json();
    drop(server);

    let server = scratch.serve("");
    assert_eq!(server.post("learn", event).json()["duplicates"], 1);
    assert_eq!(server.post_csv("?id=7", &table.text()).json()["duplicates"], 12_000);
    server.post_csv("?id=7", &table.text_where(|event, _| event > 5)).is(409, "another body");
    assert_eq!(server.state()["learned"], 12_001);
}

#[test]
fn late_labels_survive_a_kill_and_are_scored_as_they_were_served() {
    let (scratch, server) = served();
    let table = scratch.simulate("orders", 300);
    server.post_csv("", &table.text_where(|event, _| event <= 20)).json();
    let (rows, before) = (examples(&table), server.state()["metrics"]["accuracy"].as_f64().unwrap());
    let ask = |server: &Server, row: usize| {
        server.post("predict", json!({"id": format!("o-{row}"), "features": rows[row].0})).json()
    };
    let answers: Vec<_> = (20..300).map(|row| ask(&server, row)).collect();
    drop(server);

    let server = scratch.serve("");
    let label = |row: usize| server.post("label", json!({"id": format!("o-{row}"), "target": rows[row].1}));
    (21..300).rev().for_each(|row| assert_eq!(label(row).json()["learned"], 1));
    assert_eq!(ask(&server, 20), answers[0]);
    assert_eq!([label(20), label(20)].map(|answer| answer.json()["duplicates"].clone()), [0, 1]);
    label(3).is(404, "no prediction with this id");

    let right = answers
        .iter()
        .zip(&rows[20..])
        .filter(|(answer, row)| answer["prediction"] == row.1.to_string().as_str())
        .count();
    let state = server.state();
    assert!(
        (state["metrics"]["accuracy"].as_f64().unwrap() - (20.0 * before + right as f64) / 300.0).abs()
            < 1e-12
    );
    let mut as_labelled = table.clone();
    as_labelled.rows[20..].reverse();
    scratch.write("labelled.csv", as_labelled.text());
    assert_eq!(state["fingerprint"], scratch.fingerprint("eval labelled.csv --target returned"));
}

#[test]
fn a_quarantine_also_takes_the_predictions_that_were_waiting() {
    let (scratch, server) = served();
    let ask = |id: u32, source: &str| {
        drop(server.post("predict", json!({"id": id, "features": {"source": source}})).json())
    };
    server.post("learn", json!({"features": {"source": "web"}, "target": 0})).json();
    ask(1, "bad");
    ask(2, "web");
    scratch.ok("quarantine m --where source=bad");
    ask(3, "bad");
    let learned =
        [1, 2, 3].map(|id| server.post("label", json!({"id": id, "target": 1})).json()["learned"].clone());
    assert_eq!(
        (learned, &server.state()["quarantines"][0]["events"]),
        ([0, 1, 1].map(Value::from), &json!([[2, 2]]))
    );
    scratch.ok("verify m");
    assert_eq!(scratch.json("release m 1")["learned"], 4);
}

#[test]
fn a_label_after_its_window_is_refused() {
    let scratch = Scratch::default();
    scratch.write(
        "c.toml",
        "server.limits.label_window = '100ms'\nmodels.m = { task = 'regress', target = 'y' }",
    );
    let server = scratch.serve("--config c.toml");
    server.post("predict", json!({"id": 1, "features": {"x": 1}})).json();
    wait_until("it expires", || {
        server
            .call("GET /metrics", &[], "")
            .body
            .contains("eddy_expired_joins_total{model=\"m\"} 1")
            .then_some(())
    });
    server.post("label", json!({"id": 1, "target": 2})).is(404, "label window");
}

#[test]
fn commands_give_the_same_with_a_server_and_without() {
    let commands = [
        "snapshot m --pin",
        "quarantine m --events 101-200 --where source=app",
        "rollback m --to 1 --dry-run",
        "rollback m --to 1",
        "release m 2",
        "release m 9",
        "accept m",
        "events m --events 95-130 --where payment=card",
        "predict m orders.csv --version 1",
        "export m m.eddy",
        "import copy m.eddy",
        "status",
    ];
    let transcript = |serves: bool, is_remote: bool| {
        let scratch = Scratch::default();
        scratch.simulate("orders", 12_000);
        scratch.ok("learn m orders.csv --target returned");
        let server = serves.then(|| scratch.serve(""));
        let flags = server
            .iter()
            .filter(|_| is_remote)
            .map(|server| format!("--store elsewhere --server {}", server.url()))
            .collect::<String>();
        let outcomes = commands.map(|command| scratch.run(&format!("{command} {flags}")));
        assert_eq!(scratch.json(&format!("history m {flags}"))["actions"][1]["by"], "ada");
        assert_eq!(scratch.json(&format!("verify m {flags}"))["events"], 12_000);
        outcomes
            .map(|outcome| (outcome.code, outcome.stdout, outcome.stderr.lines().next().map(String::from)))
    };
    let alone = transcript(false, false);
    for through_server in [transcript(true, false), transcript(true, true)] {
        commands
            .iter()
            .zip(through_server.iter().zip(&alone))
            .for_each(|(command, (found, expected))| assert_eq!(found, expected, "{command}"));
    }
}

#[test]
fn learn_borrows_a_served_model_and_gives_it_back() {
    let (scratch, server) = served();
    scratch.simulate("orders", 3000);
    let fingerprint = scratch.fingerprint("learn m orders.csv");
    wait_until("it is served again", || (server.post("snapshot", json!({})).status == 200).then_some(()));
    assert_eq!(server.state()["fingerprint"], fingerprint);
    assert!(server.post("predict", json!({"features": {}})).json()["prediction"].is_string());
    scratch.fails("serve --listen 127.0.0.1:0", 1, "another server holds");
}

#[test]
fn an_incident_holds_predictions_and_reaches_the_webhook() {
    let (scratch, hook) = (Scratch::default(), TcpListener::bind("127.0.0.1:0").unwrap());
    scratch.write("c.toml", format!("server.webhook = 'http://{}/secret-path'", hook.local_addr().unwrap()));
    let server = scratch.serve("--config c.toml --log json");
    let posted = || {
        let mut stream = BufReader::new(hook.accept().unwrap().0);
        let head: Vec<_> =
            stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length =
            head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap();
        let body: Value = serde_json::from_reader(stream.by_ref().take(length)).unwrap();
        stream.get_mut().write_all(b"HTTP/1.1 204 OK\r\nconnection: close\r\n\r\n").unwrap();
        body
    };
    let state = scratch.json(&format!(
        "simulate orders --events 6000 --fault flipped:5001- --to {}/v1/models/m",
        server.url()
    ));
    assert_eq!(posted()["incident"]["outcome"], "open");
    let answer = server.post("predict", json!({"features": {"category": "books", "past_returns": 0}})).json();
    assert_eq!((&answer["prediction"], &answer["version"]), (&json!("0"), &state["serving"]));
    assert_ne!(state["serving"], state["version"]);
    assert!(server.call("GET /metrics", &[], "").body.contains("eddy_holding{model=\"m\"} 1"));

    scratch.ok("accept m");
    assert_eq!(posted()["incident"]["outcome"], "drift");
    assert_eq!(
        server.post("predict", json!({"features": {"category": "books", "past_returns": 0}})).json()["prediction"],
        "1"
    );
    let log = scratch.read("server.log");
    assert!(log.lines().all(|line| line.parse::<Value>().is_ok()) && !log.contains("secret-path"), "{log}");
}

#[test]
fn a_drill_runs_on_a_scratch_copy_and_a_manual_one_times_the_team() {
    let (scratch, server) = served();
    server.post_csv("", &scratch.simulate("orders", 7000).text()).json();
    let (before, drill) = (server.state(), format!("drill d.toml --server {} --rate 4000", server.url()));
    scratch.write("d.toml", "stream.journal = 'm'\nfaults = [{ kind = 'flipped', events = '5001-6000' }]");
    assert_eq!(scratch.json(&drill)["drills"][0]["faults"][0]["incident"]["outcome"], "burst");
    scratch.fails(&format!("{drill} --manual --within 100ms"), 1, "1 drill failed");

    let manual = std::thread::scope(|scope| {
        scope.spawn(|| {
            let state = || server.call("GET /v1/models/drill-d", &[], "").body.parse::<Value>().unwrap();
            // That is past the end of the fault as it was written, and of the stream.
            wait_until("the fault has gone on", || (state()["events"].as_u64() > Some(8000)).then_some(()));
            assert_eq!(state()["incidents"][0]["drill"], true);
            scratch.ok("pause drill-d");
            scratch.ok("quarantine drill-d --incident 1");
        });
        scratch.json(&format!("{drill} --manual"))
    });
    assert!(manual["drills"][0]["team_seconds"].as_f64().unwrap() > 0.0);
    assert!(scratch.read("server.log").contains("[drill] incident 1 is open"));
    assert_eq!((server.state(), scratch.json("status")["models"].as_array().unwrap().len()), (before, 1));
}

#[test]
fn what_is_refused_uses_up_no_column_no_id_and_no_prediction() {
    let (_scratch, server) = served();
    server.post("learn", json!({"features": {"code": 1, "x": 1e200}, "target": 1})).is(422, "`x`");
    assert_eq!(
        server.post("learn", json!({"features": {"code": "web", "x": 1}, "target": 1})).json()["learned"],
        1
    );

    (0..2).for_each(|_| server.post_csv("?id=b", "x,returned\nfoo,1\nbar,0\n").is(422, "all 2 rows"));
    assert_eq!(server.post_csv("?id=b", "x,returned\n1,1\n2,0\n").json()["learned"], 2);

    server.post("predict", json!({"id": "p", "features": {"x": 1, "returned": null}})).json();
    server.post("label", json!({"id": "p", "target": ""})).is(422, "missing");
    server
        .post_csv(
            "",
            &format!("returned\n{}", (2..1000).map(|class| format!("c{class}\n")).collect::<String>()),
        )
        .json();
    server.post("label", json!({"id": "p", "target": "one more"})).is(422, "1000 classes");
    assert_eq!(server.post("label", json!({"id": "p", "target": 0})).json()["learned"], 1);
}

#[test]
fn json_lines_may_hold_single_events_each_with_its_id() {
    let (scratch, server) = served();
    let table = scratch.simulate("orders", 5000);
    let line =
        |(id, (features, target))| format!("{}\n", json!({"id": id, "features": features, "target": target}));
    let lines: Vec<_> = examples(&table).into_iter().enumerate().map(line).collect();
    let post =
        |body: String| server.call("POST /v1/models/m/learn", &["Content-Type: application/x-ndjson"], &body);
    post(format!("{}{{oops\n", lines[0])).is(422, "line 2");
    assert_eq!(post(lines[..10].concat()).json()["learned"], 10);
    let counts = post(lines.concat() + &lines[4999]).json();
    assert_eq!((&counts["learned"], &counts["duplicates"]), (&json!(4990), &json!(11)));
    assert_eq!(post(lines.concat()).json()["duplicates"], 5000);
    assert_eq!(server.state()["fingerprint"], scratch.fingerprint("eval orders.csv --target returned"));
}
