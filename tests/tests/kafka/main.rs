//! The real binary beside librdkafka's mock cluster. It needs `--features kafka`.
#![cfg(feature = "kafka")]

mod broker;
mod gate;
mod replicas;

use std::ops::Range;
use std::time::Duration;

use broker::Broker;
use eddy_tests::{Scratch, Server, Value, json, wait_until};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

const SPEC: &str = "--target y --task classify --ignore n --guard off";
const TABLE: &str = "target = 'y'\ntask = 'classify'\nguard = 'off'";

fn event(n: u64) -> Value {
    let noise = n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    json!({ "n": n, "x": noise % 100, "shop": format!("s{}", noise % 7), "y": u8::from(noise % 100 > 40) })
}

fn events(numbers: Range<u64>) -> impl Iterator<Item = Value> {
    numbers.map(event)
}

fn unlabelled(n: u64) -> Value {
    json!({ "n": n, "x": event(n)["x"] })
}

fn label(n: u64) -> Value {
    json!({ "id": n, "target": event(n)["y"] })
}

fn learn(broker: &Broker, rest: &str) -> String {
    format!("learn m kafka://{}/events{rest}", broker.address)
}

fn configure(scratch: &Scratch, broker: &Broker, model: &str, feed: &str) {
    let kafka = format!("[kafka]\nbrokers = '{}'\n[kafka.models.m]\n{feed}", broker.address);
    scratch.write("c.toml", format!("[models.m]\n{model}\n{kafka}"));
}

fn metric(server: &Server, series: &str) -> Option<u64> {
    let text = server.call("GET /metrics", &[], "").body;
    text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
}

#[track_caller]
fn wait_for_metric(server: &Server, series: &str, value: u64) {
    wait_until(&format!("{series} is {value}"), || metric(server, series).filter(|&now| now == value));
}

const UP: &str = r#"eddy_kafka_up{model="m"}"#;

fn lag(topic: &str) -> String {
    format!(r#"eddy_kafka_lag{{model="m",topic="{topic}"}}"#)
}

#[track_caller]
fn wait_for_events(server: &Server, count: u64) {
    wait_until("the events are learned", || server.state()["events"].as_u64().filter(|&now| now >= count));
}

fn journalled(scratch: &Scratch) -> Vec<Value> {
    scratch.ok("events m").stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn journal_bytes(scratch: &Scratch) -> u64 {
    let segments = eddy_tests::files_in(&scratch.path("eddy-data/m/journal"));
    segments.iter().map(|segment| segment.metadata().unwrap().len()).sum()
}

/// Checks that the journal holds each of the first `count` events once, and the model is the fold of just those.
#[track_caller]
fn assert_learned_once(scratch: &Scratch, count: u64) {
    let rows = journalled(scratch);
    let mut numbers: Vec<u64> =
        rows.iter().map(|row| row["n"].to_string().trim_matches('"').parse().unwrap()).collect();
    numbers.sort_unstable();
    assert!(numbers.iter().copied().eq(0..count), "{} events for {count} records", numbers.len());
    scratch.write("journal.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    let status = scratch.json("status m");
    assert_eq!(status["learned"], count);
    assert_eq!(status["fingerprint"], scratch.fingerprint("eval journal.jsonl --like m"));
    scratch.ok("verify m");
}

/// The rows keep their numbers in a column that is no id, so only offsets can tell a repeat.
const NUMBERED: &str = "--target y --task classify --categorical n --guard off";

#[test]
fn a_consumer_killed_twenty_times_learns_every_record_once() {
    const EACH: u64 = 4000;
    let (scratch, broker, seed) = (Scratch::default(), Broker::with(&[("batch.num.messages", "200")]), 20);
    // Records then come a few hundred at a time, so each life dies with most of its own still unread.
    broker.cluster.broker_round_trip_time(1, Duration::from_millis(10)).unwrap();
    let (mut random, mut cut_short) = (Xoshiro256PlusPlus::seed_from_u64(seed), 0);
    broker.send("events", events(0..EACH));
    scratch.ok(&learn(&broker, &format!(" {NUMBERED}")));
    for life in 1..=20 {
        broker.send("events", events(life * EACH..(life + 1) * EACH));
        let before = journal_bytes(&scratch);
        let mut child = scratch.command(&learn(&broker, " --follow")).spawn().unwrap();
        wait_until("it is learning", || (journal_bytes(&scratch) > before).then_some(()));
        std::thread::sleep(Duration::from_micros(random.random_range(0..30_000)));
        assert!(child.try_wait().unwrap().is_none(), "life {life} ended by itself");
        child.kill().and_then(|()| child.wait()).unwrap();
        let (committed, events) =
            (broker.committed("events"), scratch.json("status m")["events"].as_u64().unwrap());
        assert!(
            committed <= events,
            "seed {seed}, life {life}: {committed} committed and {events} journalled"
        );
        cut_short += u32::from(events < (life + 1) * EACH);
    }
    println!("{cut_short} of 20 kills left records unread");
    assert!(cut_short > 0, "seed {seed}: no kill came in the middle of the work");
    scratch.ok(&learn(&broker, ""));
    assert_learned_once(&scratch, 21 * EACH);
    assert_eq!(broker.committed("events"), 21 * EACH);
}

#[test]
fn bad_records_are_rejected_and_the_others_are_predicted() {
    let (scratch, broker) = (Scratch::default(), Broker::new());
    let pretty = serde_json::to_string_pretty(&event(300)).unwrap().replace('\n', "\r\n");
    let odd: [Option<&[u8]>; 8] = [
        Some(b"not json"),
        Some(b" "),
        Some(b"\0\0\0\0\x07avro"),
        Some(b"{\"x\": 1, \"y\": 0}\n{\"x\": 2, \"y\": 1}"),
        Some(b"{\"shop\": \"\xff\", \"y\": 0}"),
        Some(b"{\"x\": \"many\", \"y\": 0}"),
        None,
        Some(pretty.as_bytes()),
    ];
    broker.send("events", events(0..300));
    scratch.ok(&learn(&broker, &format!(" {NUMBERED}")));
    broker.send_raw("events", odd.map(|value| (1, value)));
    broker.send("events", events(301..310));
    let report = scratch.json(&learn(&broker, "?predictions=predictions&rejected=rejected"));
    assert_eq!((&report["events"], &report["rejected"]), (&json!(316), &json!(6)));
    assert_learned_once(&scratch, 310);

    let mut rejected = broker.read("rejected", 6);
    rejected.sort_by_key(|one| one["offset"].as_u64());
    let reasons = ["not a JSON object", "empty", "schema registry", "trailing characters", "UTF-8", "many"];
    for ((one, reason), offset) in rejected.iter().zip(reasons).zip(100..) {
        assert!(one["reason"].as_str().unwrap().contains(reason) && one["event"].is_u64(), "{one}");
        assert_eq!(
            (&one["topic"], &one["partition"], &one["offset"]),
            (&json!("events"), &json!(1), &json!(offset))
        );
    }
    assert_eq!((&rejected[0]["value"], &rejected[0]["key"]), (&json!("not json"), &json!("0")));
    assert!(scratch.ok("events m --rejected").stdout.contains("avro"));
    for one in broker.read("predictions", 10) {
        assert!(one["probabilities"][one["prediction"].as_str().unwrap()].as_f64().unwrap() >= 0.5, "{one}");
    }
    assert_eq!(scratch.json(&learn(&broker, ""))["events"], 316);
}

#[test]
fn every_compression_is_read() {
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let (scratch, broker) = (Scratch::default(), Broker::with(&[("compression.codec", codec)]));
        broker.send("events", events(0..600));
        assert_eq!(scratch.json(&learn(&broker, &format!(" {SPEC}")))["learned"], 600, "{codec}");
    }
}

#[test]
fn a_backlog_of_labels_finds_its_events_whichever_is_read_first() {
    let (scratch, broker) = (Scratch::default(), Broker::new());
    broker.send("labels", (0..9000).map(label).chain([label(70_000), json!({ "target": 1 })]));
    broker.send("events", (0..9000).map(unlabelled));
    let topics = "?labels=labels&rejected=rejected&label_patience=1ms";
    scratch.fails(&learn(&broker, &format!("{topics} {SPEC}")), 2, "needs an `id` column");
    scratch.ok(&learn(&broker, &format!("{topics} --target y --task classify --id n --guard off")));
    assert_learned_once(&scratch, 9000);
    let mut reasons: Vec<_> =
        broker.read("rejected", 2).iter().map(|one| one["reason"].to_string()).collect();
    reasons.sort();
    assert!(reasons[0].contains("no id") && reasons[1].contains("unknown"), "{reasons:?}");
}

#[test]
fn a_server_predicts_events_and_waits_with_a_label_that_came_first() {
    let (scratch, broker) = (Scratch::default(), Broker::new());
    let feed = "events = 'events'\nlabels = 'labels'\npredictions = 'predictions'\nlabel_patience = '1h'";
    configure(&scratch, &broker, &format!("{TABLE}\nid = 'n'"), feed);
    let server = scratch.serve("--config c.toml");
    broker.send("labels", (0..30).map(label));
    wait_for_metric(&server, &lag("labels"), 30);
    broker.send("events", (0..40).map(unlabelled));
    wait_for_events(&server, 30);
    let mut ids: Vec<u64> = broker
        .read("predictions", 40)
        .iter()
        .map(|one| one["id"].as_str().unwrap().parse().unwrap())
        .collect();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..40));
    wait_for_metric(&server, &lag("labels"), 0);
    wait_for_metric(
        &server,
        r#"eddy_kafka_records_total{model="m",outcome="written",topic="predictions"}"#,
        40,
    );

    drop(server);
    broker.send("labels", (30..40).map(label));
    let server = scratch.serve("--config c.toml");
    wait_for_events(&server, 40);
    assert!(server.terminate().success());
    assert_learned_once(&scratch, 40);
}

#[test]
fn rewards_that_are_read_again_are_summed_once() {
    let (scratch, broker) = (Scratch::default(), Broker::new());
    let bandit = "task = 'decide'\nrewards = 'sum'\nreward_window = '1h'";
    configure(&scratch, &broker, bandit, "rewards = 'labels'\nrejected = 'rejected'");
    let server = scratch.serve("--config c.toml");
    (0..20).for_each(|id| drop(server.post("decide", json!({ "id": id, "actions": ["a", "b"] })).json()));
    let bad = [
        json!({ "id": 99, "reward": 1 }),
        json!({ "id": 1, "reward": "lots" }),
        json!({ "id": 1, "reward": 1, "slot": 5 }),
    ];
    broker.send("labels", (0..60).map(|index| json!({ "id": index / 3, "reward": 1 })).chain(bad));
    broker.read("rejected", 3);
    wait_until("they are journalled", || (broker.committed("labels") == 63).then_some(()));

    // A kill between the two journals leaves rewards on disk without their offsets, and so does this.
    drop(server);
    configure(&scratch, &broker, bandit, "rewards = 'labels'\ngenerations = { labels = 1 }");
    let server = scratch.serve("--config c.toml");
    wait_for_metric(&server, r#"eddy_rewards_total{model="m",outcome="repeated"}"#, 60);
    server.put(json!({ "reward_window": "1ms" })).json();
    wait_for_events(&server, 20);
    let rewards: Vec<_> = journalled(&scratch).iter().map(|row| row["reward"].as_f64()).collect();
    assert_eq!(rewards, [Some(3.0); 20]);
}

#[test]
fn a_rebalance_and_an_outage_lose_and_repeat_nothing() {
    let (scratch, broker) = (Scratch::default(), Broker::new());
    let client = "[kafka.client]\n'heartbeat.interval.ms' = 100\n'session.timeout.ms' = 3000\n'reconnect.backoff.max.ms' = 500";
    configure(
        &scratch,
        &broker,
        &format!("{TABLE}\ncategorical = ['n']"),
        &format!("events = 'events'\nshared = true\n{client}"),
    );
    // With no commit, only the journal can say where to go on from.
    let refusals = [RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED; 1000];
    broker.cluster.request_errors(RDKafkaApiKey::OffsetCommit, &refusals);
    let server = scratch.serve("--config c.toml");
    broker.send("events", events(0..3000));
    wait_for_events(&server, 3000);

    let assignments = || scratch.read("server.log").matches("reads partitions").count();
    let (before, mut sent) = (assignments(), 3000);
    broker
        .cluster
        .request_errors(RDKafkaApiKey::Heartbeat, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS]);
    wait_until("it has its partitions again", || {
        broker.send("events", events(sent..sent + 3));
        sent += 3;
        (assignments() > before).then_some(())
    });
    wait_for_events(&server, sent);

    broker.cluster.broker_down(1).unwrap();
    wait_for_metric(&server, UP, 0);
    server.post("predict", json!({ "features": { "x": 1 } })).json();
    broker.cluster.broker_up(1).unwrap();
    broker.send("events", events(sent..sent + 300));
    wait_for_events(&server, sent + 300);
    wait_for_metric(&server, UP, 1);
    wait_for_metric(&server, &lag("events"), 0);
    assert!(server.terminate().success());
    assert_learned_once(&scratch, sent + 300);
}

#[test]
fn a_topic_that_was_made_anew_is_refused_until_it_is_said_to_be_new() {
    let (scratch, [old, shorter, longer]) = (Scratch::default(), [(); 3].map(|()| Broker::new()));
    old.send("events", events(0..300));
    shorter.send("events", events(900..930));
    longer.send("events", events(300..900));
    scratch.ok(&learn(&old, &format!(" {NUMBERED}")));
    for broker in [&shorter, &longer] {
        scratch.fails(&learn(broker, ""), 2, "has been made anew");
    }
    assert_learned_once(&scratch, 300);
    scratch.ok(&learn(&longer, " --again"));
    assert_learned_once(&scratch, 900);

    configure(&scratch, &shorter, TABLE, "events = 'events'");
    let server = scratch.serve("--config c.toml");
    let advice = r#"generations = { "events" = 2 }"#;
    wait_until("it says what to set", || scratch.read("server.log").contains(advice).then_some(()));
    assert_eq!(metric(&server, UP), Some(0));
    drop(server);
    scratch.append("c.toml", format!("\n{advice}"));
    wait_for_events(&scratch.serve("--config c.toml"), 930);
    assert_learned_once(&scratch, 930);
}

#[test]
fn offsets_outlast_a_fork_and_an_erasure() {
    let (scratch, broker) = (Scratch::default(), Broker::new());
    broker.send("events", events(0..300));
    scratch.ok(&learn(&broker, &format!(" {SPEC}")));
    scratch.ok("fork m other");
    scratch.ok("erase m --where shop=s3 --yes");
    let fingerprint = scratch.fingerprint("status m");
    assert_eq!(scratch.fingerprint(&learn(&broker, "")), fingerprint);
    assert_eq!(scratch.json(&format!("learn other kafka://{}/events", broker.address))["events"], 300);
}

#[test]
fn tls_and_sasl_are_spoken_and_the_password_is_never_shown() {
    let broker = Broker::new();
    broker.send("events", events(0..300));
    let (address, certificate) = gate::open(&broker.address);
    let (_, stranger) = gate::open(&broker.address);
    let attempt = |authority: &str, password: &str| {
        let scratch = Scratch::default();
        scratch.write("ca.pem", authority);
        scratch.write("password", format!("{password}\n"));
        let client =
            "'security.protocol' = 'sasl_ssl', 'sasl.mechanism' = 'PLAIN', 'ssl.ca.location' = 'ca.pem'";
        scratch.write(
            "c.toml",
            format!("[kafka]\nclient = {{ {client} }}\nsecret_files = {{ 'sasl.password' = 'password' }}"),
        );
        let mut command = scratch.command(&format!(
            "learn m kafka://{address}/events?predictions=predictions {SPEC} --config c.toml"
        ));
        let output = command.env("EDDY_KAFKA_SASL_USERNAME", gate::USER).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!said.contains(password), "{said}");
        (output.status.code(), said)
    };
    std::thread::scope(|scope| {
        for (authority, password, code, words) in [
            (&certificate, gate::PASSWORD, 0, "300"),
            (&certificate, "incorrect-horse", 1, "Wrong password"),
            (&stranger, gate::PASSWORD, 1, "certificate verify failed"),
        ] {
            scope.spawn(move || {
                let (ended, said) = attempt(authority, password);
                assert!(ended == Some(code) && said.contains(words), "{ended:?}: {said}");
            });
        }
    });
    broker.read("predictions", 300);
}

#[test]
fn settings_are_checked_without_showing_a_secret() {
    let scratch = Scratch::default();
    scratch.write("secret", "hunter2");
    let check = |kafka: &str| {
        scratch.write(
            "c.toml",
            format!("[kafka]\nbrokers = '127.0.0.1:1'\n{kafka}\n[kafka.models.m]\nevents = 'e'"),
        );
        scratch.run("config check c.toml")
    };
    let features = "client = { 'builtin.features' = 'ssl,sasl_plain,sasl_scram,gzip,snappy,lz4,zstd' }";
    assert_eq!(check(features).code, Some(0));
    for (outcome, words) in [
        (check("client = { 'sasl.pasword' = 'hunter2' }"), "No such configuration property"),
        (check("secret_files = { 'security.protocol' = 'secret' }"), "security.protocol"),
        (check("client = { 'enable.auto.commit' = true }"), "Eddy's own"),
        (check("[kafka.models.loop]\nevents = 'e'\nrejected = 'e'"), "two uses"),
        (scratch.run("learn m kafka://ada:hunter2@127.0.0.1:1/e"), "takes no user or password"),
        (scratch.run("learn m kafka://127.0.0.1:1/e?password=hunter2"), "unknown field `password`"),
        (scratch.run("learn m kafka://127.0.0.1:1"), "names no topic"),
    ] {
        assert!(
            outcome.code == Some(2) && outcome.stderr.contains(words) && !outcome.stderr.contains("hunter2"),
            "{outcome:#?}"
        );
    }
}
