//! Bandits on the real server.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Mutex;

use eddy_tests::{Scratch, Server, Value, json, request, wait_until, workspace};

fn coupon(id: impl ToString) -> Value {
    let actions = json!([{ "id": "a", "features": { "off": 5 } }, { "id": "b", "cost": 0.1 }, { "id": "c" }]);
    json!({ "id": id.to_string(), "context": { "cart": id.to_string().len(), "who": "new" }, "actions": actions })
}

fn once_closed(server: &Server) -> Value {
    wait_until("every window has closed", || {
        Some(server.state()).filter(|state| state["decisions"]["open"] == 0)
    })
}

/// The fingerprint of a model that learns the exported events afresh.
fn replayed(scratch: &Scratch, format: &str, flags: &str) -> Value {
    scratch.write("export.json", scratch.ok(&format!("events m --format {format}")).stdout);
    scratch.json(&format!("eval export.json {flags}"))["fingerprint"].clone()
}

#[test]
fn a_decision_is_answered_joined_and_counted() {
    let scratch = Scratch::default();
    let server = scratch.serve("");
    server.put(json!({ "task": "decide", "reward_window": "1h" })).json();
    let first = server.post("decide", coupon("d1")).json();
    assert_eq!(first["probability"], first["probabilities"][first["action"].as_str().unwrap()]);
    assert_eq!(server.post("decide", json!({ "id": "d1", "actions": ["z"] })).json(), first);
    let unnamed = [(); 2].map(|()| server.post("decide", json!({ "actions": [1, 2, 3], "top": 2 })).json());
    assert!(
        unnamed[0]["id"] != unnamed[1]["id"] && unnamed[0]["ranking"][0]["action"] == unnamed[0]["action"]
    );
    assert_eq!(unnamed[0]["ranking"][1]["probability"], 0.5);

    let reward = |id: &Value| server.post("reward", json!({ "id": id, "reward": 1 }));
    reward(&first["id"]).is(200, "accepted");
    reward(&first["id"]).is(200, "repeated");
    reward(&json!("d2")).is(404, "unknown");
    server.post("reward", json!({ "id": "d1", "reward": "lots" })).is(422, "invalid type");
    server
        .post("reward", json!({ "id": "d1", "reward": 1, "next": { "context": 3 } }))
        .is(422, "`next` cannot be used");
    server.post("predict", json!({ "features": {} })).is(422, "takes /decide");
    assert_eq!((&server.state()["learned"], &server.state()["decisions"]["open"]), (&json!(0), &json!(3)));

    server.put(json!({ "reward_window": "1ms" })).json();
    server.put(json!({ "explorer": "ucb" })).is(409, "explorer `squarecb`");
    assert_eq!(once_closed(&server)["learned"], 5);
    reward(&unnamed[0]["id"]).is(410, "late");
    let metrics = server.call("GET /metrics", &[], "").body;
    for outcome in ["accepted", "repeated", "late", "unknown"] {
        assert!(
            metrics.contains(&format!("eddy_rewards_total{{model=\"m\",outcome=\"{outcome}\"}} 1\n")),
            "{metrics}"
        );
    }
    assert!(server.terminate().success());
    assert!(
        scratch
            .ok("status m")
            .stdout
            .contains("2 closed with no reward; rewards: 1 accepted, 1 repeated, 1 late, 1 unknown")
    );
}

#[test]
fn another_task_takes_nothing_of_a_bandits() {
    let scratch = Scratch::default();
    let server = scratch.serve("");
    server
        .put(json!({ "task": "classify", "target": "y", "explorer": "ucb" }))
        .is(422, "only for the task `decide`");
    server.put(json!({ "task": "decide", "rollout": 2 })).is(422, "from 0 to 1");
    server
        .put(json!({ "task": "decide", "set": { "epsilon": 0.1 } }))
        .is(422, "`squarecb` has no setting `epsilon`");
    server.put(json!({ "task": "classify", "target": "y" })).json();
    for (route, body) in [
        ("decide", coupon(1)),
        ("prefer", json!({ "better": "a", "worse": "b" })),
        ("rollout", json!({ "share": 1 })),
    ] {
        server.post(route, body).is(422, "`decide`");
    }
}

#[test]
fn open_windows_are_refused_at_their_limit_and_lose_nothing() {
    let scratch = Scratch::default();
    scratch.write("eddy.toml", "server.limits.open_joins_size = '1KiB'\nmodels.m.task = 'decide'");
    let server = scratch.serve("--config eddy.toml");
    let answers: Vec<_> = (0..16).map(|id| server.post("decide", coupon(id)).json()).collect();
    server.post("decide", coupon(16)).is(429, "limit of 16");
    assert_eq!(server.post("decide", coupon(3)).json(), answers[3]);
    server.post("reward", json!({ "id": 3, "reward": 1 })).is(200, "accepted");
}

#[test]
fn a_bandit_killed_with_windows_open_is_the_replay_of_its_journal() {
    let scratch = Scratch::default();
    // By id: the answer that was acknowledged, and the reward.
    let acknowledged = Mutex::new(BTreeMap::<String, (Value, Option<f64>)>::new());
    for life in 0..4 {
        let server = scratch.serve("");
        server.put(json!({ "task": "decide", "reward_window": "300ms", "guard": "off" })).json();
        let (address, before) = (server.address.clone(), server.state()["events"].as_u64());
        let client = |client: usize| -> Option<()> {
            let post = |route, body: Value| {
                request(&address, &format!("POST /v1/models/m/{route}"), &[], &body.to_string()).ok()
            };
            for id in (0..).map(|round| format!("{life}-{client}-{round}")) {
                let answer: Value = serde_json::from_str(&post("decide", coupon(&id))?.body).ok()?;
                let reward = if answer["action"] == "b" { 2.0 } else { 0.5 };
                acknowledged.lock().unwrap().insert(id.clone(), (answer.clone(), None));
                if post("reward", json!({ "id": id, "reward": reward }))?.status == 200 {
                    acknowledged.lock().unwrap().insert(id, (answer, Some(reward)));
                }
            }
            None
        };
        std::thread::scope(|scope| {
            (0..3).for_each(|index| drop(scope.spawn(move || client(index))));
            let is_busy = |state: &Value| {
                state["events"].as_u64() > before.map(|events| events + 150)
                    && state["decisions"]["open"] != 0
            };
            wait_until("windows are closing", || Some(server.state()).filter(is_busy));
            drop(server);
        });
    }
    let (server, acknowledged) = (scratch.serve(""), acknowledged.into_inner().unwrap());
    for (id, (answer, _)) in acknowledged.iter().step_by(20) {
        assert_eq!(server.post("decide", coupon(id)).json(), *answer);
    }
    let state = once_closed(&server);
    let events: Vec<Value> =
        scratch.ok("events m").stdout.lines().map(|line| line.parse().unwrap()).collect();
    let by_id: BTreeMap<_, _> = events.iter().map(|event| (event["id"].as_str().unwrap(), event)).collect();
    assert_eq!(
        (by_id.len(), &state["learned"]),
        (events.len(), &json!(events.len())),
        "each is learned once"
    );
    for (id, (answer, reward)) in &acknowledged {
        let event = by_id[&**id];
        assert_eq!((&event["action"], &event["probability"]), (&answer["action"], &answer["probability"]));
        assert!(reward.is_none_or(|reward| event["reward"] == reward), "{event}");
    }
    assert_eq!(replayed(&scratch, "jsonl", "--like m"), state["fingerprint"]);
    assert_eq!(replayed(&scratch, "dsjson", ""), state["fingerprint"]);
    assert_eq!(scratch.json("verify m")["fingerprint"], state["fingerprint"]);
}

#[test]
fn episodes_lists_and_preferences_are_replayed_and_undone_exactly() {
    let scratch = Scratch::default();
    let server = scratch.serve("");
    server
        .put(json!({ "task": "decide", "explorer": "thompson", "reward_window": "1h", "rollout": 0.5 }))
        .json();
    for round in 0..60 {
        let mut ask = coupon(round);
        (ask["top"], ask["baseline_action"]) = (json!(1 + round % 3), json!("c"));
        server.post("decide", ask).json();
        let next = json!({ "context": { "who": "back", "visits": round }, "actions": (round % 2 == 0).then_some(["a"]) });
        server
            .post(
                "reward",
                json!({ "id": round, "reward": round % 4, "next": (round % 5 > 0).then_some(next) }),
            )
            .json();
        let preference = json!({ "id": round / 2, "context": { "who": "judge" }, "better": { "id": "b", "features": { "t": ["x", "y"] } }, "worse": "a" });
        assert_eq!(server.post("prefer", preference).json()["learned"], 1 - round % 2);
    }
    server.post("prefer", json!({ "better": "a", "worse": "a" })).is(422, "two of its actions");
    server.put(json!({ "reward_window": "1ms" })).json();
    let whole = once_closed(&server);
    assert_eq!(whole["learned"], 120 + 30);
    for format in ["jsonl", "dsjson"] {
        assert_eq!(replayed(&scratch, format, "--like m"), whole["fingerprint"], "{format}");
    }
    let repaired = scratch.json("quarantine m --where action=b");
    assert!(repaired["learned"].as_u64() < Some(120));
    assert_eq!(replayed(&scratch, "jsonl", "--like m"), repaired["fingerprint"]);
    assert_eq!(scratch.json("release m 1")["fingerprint"], whole["fingerprint"]);
}

#[test]
fn a_rollout_is_journalled_and_outlasts_the_configuration() {
    let scratch = Scratch::default();
    scratch.write("eddy.toml", "[models.m]\ntask = 'decide'\nrollout = 0\n");
    let rule_gets = |server: &Server, id| {
        server.post("decide", json!({ "id": id, "actions": ["a", "b"], "baseline_action": "b" })).json()["probabilities"]["b"].clone()
    };
    let server = scratch.serve("--config eddy.toml");
    assert!(scratch.ok("rollout m 0.5 --dry-run").stderr.contains("Dry run"));
    assert_eq!(rule_gets(&server, 1), 1.0);
    scratch.ok("rollout m 0.25 --reason first~day");
    assert_eq!(rule_gets(&server, 2), 0.875);
    drop(server);
    assert_eq!(rule_gets(&scratch.serve("--config eddy.toml"), 3), 0.875);
    let action = &scratch.json("history m")["actions"][0];
    assert_eq!([&action["action"], &action["by"], &action["reason"]], ["rollout 0.25", "ada", "first day"]);
}

#[test]
fn a_scenario_is_played_against_a_server() {
    let scratch = Scratch::default();
    let server = scratch.serve("");
    let played = scratch
        .json(&format!("simulate coupons --events 600 --rollout 0,0.5 --to {}/v1/models/m", server.url()));
    assert_eq!(
        played["players"][0]["first_tenth"], played["players"][1]["first_tenth"],
        "at first the rule has every decision"
    );
    assert_eq!(once_closed(&server)["learned"], 600);
    let status = scratch.ok("status m").stdout;
    // The game can outrun its reward windows, and a policy that has learned nothing yet may rightly fall back.
    let outcomes = ["rollout 50%: policy 0.", "fallen back to the rule from a rollout of 50%"];
    assert!(outcomes.iter().any(|words| status.contains(words)), "{status}");
    let evaluated = scratch.json("ope m --policy baseline");
    assert_eq!(evaluated["decisions"], 600);
    assert_eq!(scratch.json(&format!("ope m --policy baseline --server {}", server.url())), evaluated);
}

#[test]
fn personalizers_calls_take_its_key_and_give_its_errors() {
    let scratch = Scratch::default();
    scratch.write("eddy.toml", "[models.m]\ntask = 'decide'\n");
    let mut command = scratch.command("serve --listen 127.0.0.1:0 --config eddy.toml");
    command.env("EDDY_APP_TOKEN", "0123456789abcdef");
    let (server, key) = (scratch.serve_by(command), ["Ocp-Apim-Subscription-Key: 0123456789abcdef"]);
    let call = |route: &str, headers: &[&str], body: &str| {
        server.call(&format!("POST /v1/models/m/personalizer/v1.0/{route}"), headers, body)
    };
    let rank = r#"{"actions": [{"id": "a", "features": []}], "eventId": "e/1"}"#;
    call("rank", &[], rank).is(401, r#"{"error":{"code""#);
    call("rank", &key, rank).is(201, r#""rewardActionId":"a""#);
    call("rank", &key, r#"{"actions": []}"#).is(400, "InvalidRankRequest");
    call("events/e%2F1/reward", &key, r#"{"value": 1}"#).is(204, "");
    call("events/e2/activate", &key, "").is(404, "ResourceNotFound");
    server.call("GET /v1/models/m", &key, "").is(401, "Bearer");
}

#[test]
#[ignore = "needs Microsoft's Personalizer client"]
fn microsofts_own_client_changes_only_its_endpoint() {
    let scratch = Scratch::default();
    let server = scratch.serve("");
    server.put(json!({ "task": "decide", "reward_window": "1h" })).json();
    let client = |step: &str| {
        let mut python = Command::new("python3");
        python
            .arg(workspace().join("tests/clients/personalizer.py"))
            .args([&format!("{}/v1/models/m", server.url()), step]);
        let output = python.env("NO_PROXY", "127.0.0.1").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    client("teach");
    server.put(json!({ "reward_window": "1ms" })).json();
    let state = once_closed(&server);
    // One rank was deferred, and never activated.
    assert_eq!([&state["events"], &state["learned"], &state["rejected"]], [303, 302, 0]);
    client("check");
    assert_eq!(once_closed(&server)["fingerprint"], replayed(&scratch, "jsonl", "--like m"));
}

#[test]
#[ignore = "needs Vowpal Wabbit"]
fn vowpal_wabbit_learns_from_the_dsjson_that_is_written() {
    let scratch = Scratch::default();
    let log = scratch.ok("simulate abc --events 3000 --explorer epsilon,epsilon=1 --format dsjson").stdout;
    let tagged = json!({ "actions": [{ "id": "a", "features": { "tags": ["red", "big"] } }, "b"], "action": "a", "probability": 0.5, "reward": 0 });
    scratch.write("tagged.jsonl", tagged.to_string());
    scratch.ok("learn m tagged.jsonl");
    scratch.write("log.json", log + &scratch.ok("events m --format dsjson").stdout);
    let mut vw = Command::new("python3");
    let output = vw
        .args("-m vowpalwabbit -d log.json --dsjson --cb_explore_adf".split(' '))
        .current_dir(scratch.path(""))
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    let loss: f64 =
        said.split("average loss = ").nth(1).and_then(|rest| rest.lines().next()?.parse().ok()).expect(&said);
    assert!(said.contains("number of examples = 3001") && loss < -0.65, "{said}");
}
