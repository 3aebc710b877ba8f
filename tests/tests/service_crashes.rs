//! What the service has acknowledged is there after a kill, a full disk or a restore.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use eddy_tests::{Scratch, Server, Value, binary, json, request, wait_until};

const CLIENTS: u64 = 8;

/// One client's next event. Odd clients predict first, and label afterwards.
fn send(address: &str, number: u64) -> bool {
    let (features, target) = (json!({"n": number, "x": number % 7}), number % 3);
    let post = |route: &str, body: Value| match request(
        address,
        &format!("POST /v1/models/m/{route}"),
        &[],
        &body.to_string(),
    ) {
        Ok(answer) if answer.status == 507 => false,
        Ok(answer) => answer.status == 200 || panic!("{answer:?}"),
        Err(_) => false,
    };
    match number % 2 {
        0 => post("learn", json!({"id": number, "features": features, "target": target})),
        _ => {
            post("predict", json!({"id": number, "features": features}))
                && post("label", json!({"id": number, "target": target}))
        }
    }
}

/// Each client sends until it fails or is told to stop, while `meanwhile` runs. It will retry what was not acknowledged.
fn under_load(address: &str, next: &mut [u64], meanwhile: impl FnOnce()) {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for number in next {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) && send(address, *number) {
                    *number += CLIENTS;
                }
            });
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

/// Every event before each client's next is there once, and no other is there twice.
#[track_caller]
fn assert_each_once(scratch: &Scratch, flags: &str, next: &[u64]) {
    let mut counts = BTreeMap::new();
    for line in scratch.ok(&format!("events m {flags}")).stdout.lines() {
        *counts.entry(line.parse::<Value>().unwrap()["n"].as_u64().unwrap()).or_insert(0) += 1;
    }
    let acknowledged =
        || (0..*next.iter().max().unwrap()).filter(|number| *number < next[(number % CLIENTS) as usize]);
    assert!(acknowledged().count() > 50);
    assert_eq!(acknowledged().find(|number| !counts.contains_key(number)), None);
    assert_eq!(counts.iter().find(|(_, count)| **count > 1), None);
    scratch.ok(&format!("verify m {flags}"));
}

fn serve_with_small_files(scratch: &Scratch) -> Server {
    let mut limited = Command::new("/bin/sh");
    limited
        .args(["-c", "ulimit -f 200 && exec \"$0\" serve --listen 127.0.0.1:0"])
        .arg(binary())
        .current_dir(scratch.path(""));
    scratch.serve_by(limited)
}

fn with_model() -> (Scratch, Vec<u64>) {
    let scratch = Scratch::default();
    scratch.serve("").put(json!({"task": "classify", "target": "y", "guard": "off"})).json();
    (scratch, (0..CLIENTS).collect())
}

#[test]
fn a_hundred_kills_under_load_lose_nothing_and_learn_nothing_twice() {
    let (scratch, mut next) = with_model();
    for kill in 0..100 {
        let server = scratch.serve("");
        under_load(&server.address.clone(), &mut next, || {
            std::thread::sleep(Duration::from_millis(5 + kill * 7 % 40));
            drop(server);
        });
    }
    assert_each_once(&scratch, "", &next);
}

#[test]
fn sigterm_under_load_drains_and_takes_a_version() {
    let (scratch, mut next) = with_model();
    let server = scratch.serve("");
    under_load(&server.address.clone(), &mut next, || {
        wait_until("some are learned", || (server.state()["events"].as_u64() > Some(200)).then_some(()));
        assert!(server.terminate().success());
    });
    assert_each_once(&scratch, "", &next);
    let history = scratch.json("history m");
    assert_eq!(
        history["versions"].as_array().unwrap().last().unwrap()["events"],
        scratch.json("status m")["events"]
    );
}

#[test]
fn a_backup_taken_under_load_restores() {
    let (scratch, mut next) = with_model();
    let server = scratch.serve("");
    under_load(&server.address, &mut next, || {
        wait_until("some are learned", || (server.state()["events"].as_u64() > Some(200)).then_some(()));
    });
    server.post("predict", json!({"id": "waiting", "features": {"n": 1_000_000}})).json();
    scratch.ok("snapshot m --pin");
    let before = next.clone();
    under_load(&server.address, &mut next, || drop(scratch.ok("backup saved")));
    scratch.fails("backup saved", 2, "is not empty");
    drop(server);

    std::fs::remove_dir_all(scratch.path("eddy-data")).unwrap();
    let restored = scratch.serve("--store saved");
    assert_eq!(restored.post("label", json!({"id": "waiting", "target": 1})).json()["learned"], 1);
    assert_each_once(&scratch, "--store saved", &before);
}

#[test]
fn when_the_journal_cannot_grow_writes_are_refused_and_predictions_go_on() {
    let (scratch, mut next) = with_model();
    let server = serve_with_small_files(&scratch);
    let big = json!({"features": {"n": 2_000_000, "note": "x".repeat(300_000)}, "target": 1});
    under_load(&server.address, &mut next, || {
        wait_until("some are learned", || (server.state()["events"].as_u64() > Some(100)).then_some(()));
        server.post("learn", big).is(507, "the store is full");
    });
    assert!(server.post("predict", json!({"features": {"x": 1}})).json()["prediction"].is_string());
    assert!(server.state()["events"].as_u64() > Some(100));
    drop(server);
    assert_each_once(&scratch, "", &next);
}

#[test]
fn rows_that_were_cut_off_halfway_are_finished_by_a_retry() {
    let (scratch, _) = with_model();
    let rows = format!(
        "n,y\n{}",
        (0..200_000).map(|number| format!("{},{}\n", number * 7919, number % 3)).collect::<String>()
    );
    let server = serve_with_small_files(&scratch);
    server.post_csv("?id=all", &rows).is(507, "the store is full");
    drop(server);

    let server = scratch.serve("");
    let counts = server.post_csv("?id=all", &rows).json();
    assert!(counts["duplicates"].as_u64() > Some(0) && counts["learned"].as_u64() > Some(0), "{counts}");
    scratch.write("rows.csv", rows);
    assert_eq!(server.state()["fingerprint"], scratch.fingerprint("eval rows.csv --like m"));
}
