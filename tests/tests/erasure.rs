//! After an erasure the model never saw the events, and no file of the store holds their value.

use std::time::Instant;

use eddy_tests::{Scratch, Value, files_in, json, wait_until};

const WHO: &str = "renée.quist@example.org";
/// What is left of it however its accent is escaped.
const TRACE: &str = "e.quist@example";

fn files_with(scratch: &Scratch, text: &str) -> Vec<std::path::PathBuf> {
    let holds = |path: &std::path::PathBuf| {
        std::fs::read(path).unwrap().windows(text.len()).any(|bytes| bytes == text.as_bytes())
    };
    files_in(&scratch.path("eddy-data")).into_iter().filter(holds).collect()
}

/// Orders with a column of customers. The last row is the person's, and has no line end.
fn orders(scratch: &Scratch, events: usize) -> (String, String) {
    let table = scratch.simulate("orders", events);
    let is_theirs = |row: usize| row % 997 == 500 || row == events - 1;
    let line = |row: usize| {
        format!(
            "\n{},{}",
            if is_theirs(row) { WHO.into() } else { format!("c{}", row % 300) },
            table.rows[row]
        )
    };
    let file = |rows: String| format!("customer,{}{rows}", table.header);
    (
        file((0..events).map(line).collect()),
        file((0..events).filter(|&row| !is_theirs(row)).map(line).collect()),
    )
}

#[test]
fn every_version_is_as_if_the_events_had_never_come_and_the_value_is_gone() {
    // A batch model keeps rows, and a linear one their hashes.
    for spec in ["", "--learner knn --update refit:4000"] {
        let scratch = Scratch::default();
        let (all, others) = orders(&scratch, 25_000);
        scratch.write("all.csv", all.replacen(&format!("\n{WHO},"), &format!("\n{WHO},oops,"), 1));
        scratch.ok(&format!("learn m all.csv --target returned --guard off {spec}"));
        scratch.ok("snapshot m --pin");
        scratch.ok(&format!("block m --where customer={WHO} --reason {WHO}~complained"));
        scratch.ok("quarantine m --where source=app");
        let before = scratch.fingerprint("status m");
        scratch.fails(&format!("erase m --where customer={WHO}"), 2, "26 events");
        assert!(scratch.fingerprint("status m") == before && !files_with(&scratch, TRACE).is_empty());

        let erase =
            scratch.ok(&format!("erase m --where customer={WHO} --yes --json --reason asked~by~{WHO}"));
        let receipt: Value = erase.stdout.parse().unwrap();
        assert!(!erase.stdout.contains(TRACE) && erase.stdout.contains("backups"), "{receipt}");
        assert_eq!([&receipt["erased"], &receipt["blocks_lifted"]], [&json!(26), &json!([1])]);
        assert_eq!(files_with(&scratch, TRACE), [""; 0].map(std::path::PathBuf::from));
        let history = scratch.json("history m");
        assert_eq!(history["erasures"][0], receipt);

        scratch.write("others.csv", &others);
        scratch.write(
            "kept.csv",
            others.lines().filter(|line| !line.contains(",app,")).collect::<Vec<_>>().join("\n"),
        );
        let [never, kept] =
            ["others", "kept"].map(|file| scratch.fingerprint(&format!("eval {file}.csv --like m")));
        let pinned =
            history["versions"].as_array().unwrap().iter().find(|version| version["pinned"] == true).unwrap();
        assert_eq!(
            scratch.fingerprint(&format!("export m pinned.eddy --version {}", pinned["version"])),
            never
        );
        let verified = scratch.json("verify m");
        assert_eq!([&verified["fingerprint"], &verified["snapshots_rebuilt"]], [&json!(kept), &json!(0)]);
        // Neither the same file nor a release brings them back.
        assert_eq!(scratch.json("learn m all.csv")["events"], 25_000);
        assert_eq!(scratch.fingerprint("release m 2"), never);
    }
}

#[test]
fn a_kill_at_any_moment_leaves_the_model_either_as_it_was_or_erased() {
    let scratch = Scratch::default();
    scratch.write("all.csv", orders(&scratch, 40_000).0);
    let learn = "learn m all.csv --target returned --guard off";
    let (erase, before) = (format!("erase m --where customer={WHO} --yes"), scratch.fingerprint(learn));
    let start = Instant::now();
    let (after, duration, mut landed) = (scratch.fingerprint(&erase), start.elapsed(), 0);
    for twelfth in 0..14 {
        std::fs::remove_dir_all(scratch.path("eddy-data")).unwrap();
        scratch.ok(learn);
        let mut child = scratch.command(&erase).spawn().unwrap();
        std::thread::sleep(duration * twelfth / 12);
        child.kill().unwrap();
        landed += usize::from(child.wait().unwrap().code().is_none());
        let (found, is_gone) = (scratch.fingerprint("verify m"), files_with(&scratch, TRACE).is_empty());
        assert_eq!(found, *if is_gone { &after } else { &before }, "after {twelfth} twelfths");
        assert_eq!(scratch.fingerprint(&erase), after);
    }
    assert!(landed > 0);
}

#[test]
fn what_has_been_trimmed_is_named() {
    let scratch = Scratch::default();
    scratch.write("all.csv", orders(&scratch, 60_000).0);
    let horizon = scratch.json("learn m all.csv --target returned --keep-size 1MB")["horizon"]["first_event"]
        .as_u64()
        .unwrap();
    let receipt = scratch.json(&format!("erase m --where customer={WHO} --yes"));
    assert!(
        receipt["not_reached"][0].as_str().unwrap().contains(&format!("events 1-{}", horizon - 1)),
        "{receipt}"
    );
    assert_eq!(
        (scratch.fingerprint("verify m"), files_with(&scratch, TRACE).len()),
        (receipt["fingerprint"].as_str().unwrap().into(), 0)
    );
}

#[test]
fn a_server_erases_what_still_waits_for_a_label_or_a_reward() {
    let specs = [
        (
            json!({"task": "classify", "target": "y", "label_window": "1h", "default_target": 0}),
            "label_window",
        ),
        (json!({"task": "decide", "reward_window": "1h"}), "reward_window"),
    ];
    for (mut spec, window) in specs {
        let (scratch, is_bandit) = (Scratch::default(), window == "reward_window");
        let server = scratch.serve("");
        spec["ignore"] = json!(["customer"]);
        server.put(spec).json();
        let ask = |id: u64, who: &str| match json!({"customer": who, "x": id}) {
            context if is_bandit => server
                .post("decide", json!({"id": id, "context": context, "actions": [{"id": "a"}, {"id": "b"}]})),
            features => server.post("predict", json!({"id": id, "features": features})),
        };
        let tell = |id: u64| match is_bandit {
            true => server.post("reward", json!({"id": id, "reward": 1})),
            false => server.post("label", json!({"id": id, "target": 1})),
        };
        let close = |events: u64| {
            server.put(json!({window: "1ms"})).json();
            wait_until("the windows have closed", || (server.state()["events"] == events).then_some(()));
            server.put(json!({window: "1h"})).json();
        };
        [(1, WHO), (2, "other")].into_iter().for_each(|(id, who)| drop(ask(id, who).json()));
        close(2);
        [(3, "other"), (4, WHO), (5, "other")].into_iter().for_each(|(id, who)| drop(ask(id, who).json()));
        [3, 4].into_iter().for_each(|id| drop(tell(id).json()));

        server.post("erase", json!({"where": format!("customer={WHO}")})).is(422, "1 event");
        assert_eq!(scratch.json(&format!("erase m --where customer={WHO} --yes"))["erased"], 1);
        assert_eq!(files_with(&scratch, TRACE).len(), 0);
        assert_eq!(tell(4).status, 404);
        ask(6, "other").json();
        close(5);
        let outcomes: Vec<_> = scratch
            .ok("events m")
            .stdout
            .lines()
            .map(|line| line.parse::<Value>().unwrap()[if is_bandit { "reward" } else { "y" }].clone())
            .collect();
        assert_eq!(outcomes, [0, 1, 0, 0]);
        assert_eq!(scratch.fingerprint("verify m"), server.state()["fingerprint"]);
    }
}
