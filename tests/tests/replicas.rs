//! Replicas on a real JetStream cluster, with replicas and servers killed under load.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use eddy_tests::{Answer, Nats, Scratch, Server, Value, files_in, json, request, wait_until};

const STREAM: &str = "eddy_default_m";

/// Two clusters at once would starve each other into elections.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Replica {
    server: Server,
    scratch: Scratch,
}

impl Replica {
    fn start(nats: &Nats, flags: &str) -> Self {
        Self::on(Scratch::default(), nats, flags)
    }

    fn on(scratch: Scratch, nats: &Nats, flags: &str) -> Self {
        Self { server: scratch.serve(&format!("--journal {} {flags}", nats.urls())), scratch }
    }

    fn killed_and_started(self, nats: &Nats) -> Self {
        drop(self.server);
        Self::on(self.scratch, nats, "")
    }

    /// Sends it again while the journal cannot be reached, as a client would.
    fn send(&self, line: &str, headers: &[&str], body: &str) -> Answer {
        wait_until(line, || Some(self.server.call(line, headers, body)).filter(|answer| answer.status != 503))
    }

    fn post(&self, route: &str, body: Value) -> Answer {
        self.send(&format!("POST /v1/models/m/{route}"), &[], &body.to_string())
    }

    fn put(&self, spec: Value) {
        self.send("PUT /v1/models/m", &[], &spec.to_string()).json();
    }

    fn gauge(&self, name: &str) -> Option<u64> {
        let metrics = self.server.call("GET /metrics", &[], "").body;
        metrics.lines().find_map(|line| line.strip_prefix(&format!("{name}{{model=\"m\"}} "))?.parse().ok())
    }

    fn events(&self) -> Vec<Value> {
        self.scratch.ok("events m --quarantined").stdout.lines().map(|line| line.parse().unwrap()).collect()
    }
}

/// Waits until every replica has what the first has, which must have seen the last write.
#[track_caller]
fn agreed(replicas: &[&Replica]) -> Value {
    let keys = [
        "events",
        "learned",
        "fingerprint",
        "version",
        "quarantines",
        "incidents",
        "metrics",
        "labels",
        "decisions",
    ];
    let state = |replica: &Replica| {
        let state = replica.send("GET /v1/models/m", &[], "").json();
        keys.into_iter().map(|key| (key, state[key].clone())).collect::<Value>()
    };
    wait_until("the replicas agree", || {
        Some(state(replicas[0])).filter(|first| replicas[1..].iter().all(|other| state(other) == *first))
    })
}

/// Sends events to whichever replica takes them, each until it is acknowledged.
#[derive(Default)]
struct Load {
    addresses: Mutex<Vec<String>>,
    next: AtomicU64,
    acknowledged: AtomicU64,
    is_over: AtomicBool,
}

impl Load {
    fn run(&self) {
        while !self.is_over.load(Ordering::Relaxed) {
            let number = self.next.fetch_add(1, Ordering::Relaxed);
            let body = json!({"id": number, "features": {"n": number, "x": number % 7}, "target": u8::from(number % 7 > 3)}).to_string();
            let mut tries = number as usize..;
            wait_until("an event is acknowledged", || {
                let address =
                    self.addresses.lock().map(|all| all[tries.next().unwrap() % all.len()].clone()).unwrap();
                request(&address, "POST /v1/models/m/learn", &[], &body)
                    .ok()
                    .filter(|answer| answer.status == 200)
            });
            self.acknowledged.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn aim_at(&self, replicas: &[&Replica]) {
        *self.addresses.lock().unwrap() =
            replicas.iter().map(|replica| replica.server.address.clone()).collect();
    }

    fn wait_for_more(&self) {
        let enough = self.acknowledged.load(Ordering::Relaxed) + 200;
        wait_until("writes go on", || (self.acknowledged.load(Ordering::Relaxed) >= enough).then_some(()));
    }
}

#[test]
#[ignore = "needs nats-server"]
fn nothing_acknowledged_is_lost_or_learned_twice_whatever_is_killed() {
    let (_turn, mut nats, load) = (alone(), Nats::start(3), Load::default());
    let [a, b, c] = [(); 3].map(|()| Replica::start(&nats, ""));
    a.put(json!({"task": "classify", "target": "y", "ignore": ["n"], "guard": "off"}));
    load.aim_at(&[&a, &b, &c]);
    let (b, d, rolled_back) = std::thread::scope(|scope| {
        let _stop = Stop(&load);
        (0..6).for_each(|_| drop(scope.spawn(|| load.run())));
        load.wait_for_more();
        let version = a.post("snapshot", json!({})).json()["version"].clone();
        load.wait_for_more();
        let b = b.killed_and_started(&nats);
        load.aim_at(&[&a, &b, &c]);
        load.wait_for_more();

        let leader = nats.leader_of(STREAM);
        nats.kill(leader);
        load.wait_for_more();
        nats.revive(leader);
        b.post("snapshot", json!({})).json();
        wait_until("the log is trimmed", || {
            (nats.stream(STREAM)?["state"]["first_seq"].as_u64()? > 1).then_some(())
        });
        let d = Replica::start(&nats, "");
        assert!(d.scratch.read("server.log").contains("fetched the snapshot"));
        load.aim_at(&[&a, &b, &c, &d]);
        load.wait_for_more();

        let rolled_back =
            d.post("rollback", json!({"to": version})).json()["quarantines"][0]["count"].as_u64().unwrap();
        load.wait_for_more();
        (b, d, rolled_back)
    });
    let sent = load.next.load(Ordering::Relaxed);
    c.post("snapshot", json!({})).json();
    let state = agreed(&[&c, &a, &b, &d]);
    assert!(rolled_back >= 800, "{rolled_back}");
    // An event in flight at the rollback may be sent again, and then takes its quarantined self's place.
    let events = d.events();
    let numbers = |kept: bool| {
        events
            .iter()
            .filter(move |event| event["_quarantine"].is_null() == kept)
            .map(|event| event["n"].as_str().unwrap().parse::<u64>().unwrap())
    };
    assert_eq!(numbers(true).chain(numbers(false)).collect::<BTreeSet<_>>(), (0..sent).collect());
    for kept in [true, false] {
        assert_eq!(numbers(kept).collect::<BTreeSet<_>>().len(), numbers(kept).count());
    }
    assert_eq!(
        [state["learned"].as_u64(), Some(rolled_back)],
        [true, false].map(|kept| Some(numbers(kept).count() as u64))
    );
    for replica in [&a, &b, &c, &d] {
        assert_eq!(replica.scratch.fingerprint("verify m"), state["fingerprint"]);
        wait_until("they have vouched for each other", || {
            (replica.gauge("eddy_replicas_agreeing") >= Some(3)).then_some(())
        });
        assert_eq!(replica.gauge("eddy_replicas_differing"), Some(0));
    }
}

/// Ends the load even if the test fails.
struct Stop<'a>(&'a Load);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_burst_is_one_incident_and_one_quarantine_everywhere() {
    let (_turn, nats) = (alone(), Nats::start(3));
    let replicas = [(); 3].map(|()| Replica::start(&nats, ""));
    let table = replicas[0].scratch.simulate_with("orders", 30_000, "--fault flipped:20001-21000");
    replicas[0].put(json!({"task": "classify", "target": "returned"}));
    // The first is sent in parts.
    let cuts = [0, 18_000].into_iter().chain((18_400..=30_000).step_by(400)).collect::<Vec<_>>();
    for (cut, replica) in cuts.windows(2).zip(replicas.iter().cycle()) {
        let rows = table.text_where(|event, _| (cut[0] + 1..=cut[1]).contains(&event));
        replica
            .send(&format!("POST /v1/models/m/learn?id={}", cut[0]), &["Content-Type: text/csv"], &rows)
            .json();
    }
    replicas[0].post("snapshot", json!({})).json();
    let (state, own) = (agreed(&replicas.each_ref()), Scratch::default());
    own.write("orders.csv", table.text());
    let alone = own.json("learn m orders.csv --target returned");
    assert_eq!(["incidents", "quarantines"].map(|key| state[key].as_array().unwrap().len()), [1, 1]);
    assert_eq!(
        (&state["fingerprint"], &state["quarantines"]),
        (&alone["fingerprint"], &alone["quarantines"])
    );
}

#[test]
#[ignore = "needs nats-server"]
fn an_outcome_may_reach_any_replica_and_each_window_closes_once() {
    let (_turn, nats) = (alone(), Nats::start(3));
    for (group, window) in [("bandits", "reward_window"), ("fraud", "label_window")] {
        let (flags, is_bandit) = (format!("--group {group}"), group == "bandits");
        let [a, b, c] = [(); 3].map(|()| Replica::start(&nats, &flags));
        a.server.call("GET /v1/models/m", &[], "").is(404, "no model");
        a.put(match is_bandit {
            true => json!({"task": "decide", "reward_window": "1h"}),
            false => {
                json!({"task": "classify", "target": "reward", "label_window": "1h", "default_target": 0})
            }
        });
        let ask = |replica: &Replica, id: u64| match is_bandit {
            true => replica.post(
                "decide",
                json!({"id": id, "context": {"x": id}, "actions": [{"id": "a"}, {"id": "b"}]}),
            ),
            false => replica.post("predict", json!({"id": id, "features": {"x": id}})),
        };
        for id in 0..30 {
            assert_eq!(ask(&a, id).json(), ask(&b, id).json());
            match (id % 3, is_bandit) {
                (0, true) => drop(c.post("reward", json!({"id": id, "reward": 1})).json()),
                (0, false) => drop(c.post("label", json!({"id": id, "target": 1})).json()),
                _ => {}
            }
            (id == 14).then(|| b.post("snapshot", json!({})).json());
        }
        drop(c.server);
        let c = Replica::on(c.scratch, &nats, &flags);
        b.put(json!({window: "200ms"}));
        wait_until("the windows have closed", || (b.server.state()["events"] == 30).then_some(()));
        assert_eq!(agreed(&[&b, &a, &c])["learned"], 30);
        let outcomes: Vec<_> = c.events().iter().map(|event| event["reward"].clone()).collect();
        assert_eq!(outcomes, (0..30).map(|id| u8::from(id % 3 == 0)).collect::<Vec<_>>());
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_replica_that_is_cut_off_predicts_refuses_writes_and_says_so() {
    let (_turn, mut nats) = (alone(), Nats::start(3));
    let replica = Replica::start(&nats, "");
    replica.put(json!({"task": "regress", "target": "y"}));
    let (event, question) = (json!({"features": {"x": 1}, "target": 5}), json!({"features": {"x": 1}}));
    replica.post("learn", event.clone()).json();
    let answer = replica.post("predict", question.clone()).json();

    [0, 1].into_iter().for_each(|node| nats.kill(node));
    wait_until("it has noticed", || (replica.gauge("eddy_replica_connected") == Some(0)).then_some(()));
    replica.server.post("learn", event.clone()).is(503, "cut off from the journal");
    replica.server.call("GET /readyz", &[], "").is(200, "only predicting: m");
    assert_eq!(replica.server.post("predict", question).json(), answer);

    [0, 1].into_iter().for_each(|node| nats.revive(node));
    let again = json!({"id": "again", "features": {"x": 1}, "target": 5});
    replica.post("learn", again).json();
    assert_eq!(replica.server.state()["learned"], 2);
}

#[test]
#[ignore = "needs nats-server"]
fn an_erasure_reaches_the_log_the_snapshots_and_a_replica_that_was_away() {
    let (_turn, nats, who) = (alone(), Nats::start(1), "someone@example.org");
    let [a, b] = [(); 2].map(|()| Replica::start(&nats, ""));
    a.put(json!({"task": "classify", "target": "y", "ignore": ["customer"]}));
    for (customer, y) in [("other", 0), (who, 1), ("other", 1)] {
        b.post("learn", json!({"features": {"customer": customer, "x": y}, "target": y})).json();
    }
    b.post("snapshot", json!({})).json();
    let Replica { server, scratch } = b;
    drop(server);
    assert_eq!(a.post("erase", json!({"where": format!("customer={who}"), "yes": true})).json()["erased"], 1);

    let (b, fresh) = (Replica::on(scratch, &nats, ""), Replica::start(&nats, ""));
    assert_eq!(agreed(&[&a, &b, &fresh])["learned"], 2);
    for path in [&a, &b, &fresh].into_iter().flat_map(|replica| files_in(&replica.scratch.path("eddy-data")))
    {
        let bytes = std::fs::read(&path).unwrap_or_default();
        assert!(!bytes.windows(who.len()).any(|part| part == who.as_bytes()), "{}", path.display());
    }
    assert!(nats.stream(STREAM).unwrap()["state"]["first_seq"].as_u64() > Some(6));
}

#[test]
#[ignore = "needs nats-server"]
fn a_replica_whose_model_differs_raises_an_alert() {
    let (_turn, nats) = (alone(), Nats::start(1));
    let [a, b] = [(); 2].map(|()| Replica::start(&nats, ""));
    let learn = |x: u64| drop(b.post("learn", json!({"features": {"x": x}, "target": x})).json());
    a.put(json!({"task": "regress", "target": "y"}));
    learn(1);
    b.post("snapshot", json!({})).json();
    agreed(&[&b, &a]);

    // Its snapshot is swapped for that of a model which has had another history.
    let other = Replica::start(&nats, "--group other");
    other.put(json!({"task": "regress", "target": "y"}));
    other.post("learn", json!({"features": {"x": 2}, "target": 2})).json();
    other.post("snapshot", json!({})).json();
    let Replica { server, scratch } = a;
    drop(server);
    let shelf = "eddy-data/.replica/m";
    let [own, theirs] = [&scratch, &other.scratch].map(|scratch| {
        let manifest = files_in(&scratch.path(shelf)).into_iter().find(|path| path.ends_with("manifest"));
        manifest.unwrap().with_file_name("")
    });
    std::fs::remove_dir_all(&own).unwrap();
    std::fs::rename(&theirs, own.with_file_name(theirs.file_name().unwrap())).unwrap();
    (0..8).for_each(learn);
    let a = Replica::on(scratch, &nats, "");
    wait_until("both say so", || {
        learn(3);
        std::thread::sleep(Duration::from_millis(100));
        [&a, &b].iter().all(|replica| replica.gauge("eddy_replicas_differing") == Some(1)).then_some(())
    });
    assert!(b.scratch.read("server.log").contains("replicas differ"));
}

#[test]
fn a_replicas_store_and_an_ordinary_one_are_not_taken_for_each_other() {
    let scratch = Scratch::default();
    scratch.simulate("orders", 100);
    let fingerprint = scratch.fingerprint("learn m orders.csv --target returned");
    let serve = "serve --listen 127.0.0.1:0";
    scratch.fails(&format!("{serve} --journal nats://127.0.0.1:1"), 2, "models of its own");
    assert_eq!(scratch.fingerprint("verify m"), fingerprint);
    let refused = scratch.run(&format!("{serve} --journal http://ada:secret@127.0.0.1:1"));
    assert!(refused.code == Some(2) && !refused.stderr.contains("secret"), "{refused:?}");

    std::fs::create_dir(scratch.path("eddy-data/.replica")).unwrap();
    scratch.fails(serve, 2, "needs --journal");
    for line in ["learn m orders.csv --again", "quarantine m --events 1", "fork m other"] {
        scratch.fails(line, 2, "replica's");
    }
}
