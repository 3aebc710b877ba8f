//! The deploy folder and the OpenAPI document, held to the programs that read them. `.ci/run` installs those.

use std::io::Write;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use eddy_tests::{Scratch, Value, binary, json, request, wait_until, workspace};

fn read(name: &str) -> String {
    std::fs::read_to_string(workspace().join(name)).unwrap()
}

#[track_caller]
fn passes(command: &mut Command, input: &str) -> String {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}\n{text}");
    text
}

fn in_deploy(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(workspace().join("deploy"));
    command
}

#[test]
fn every_alert_links_to_a_section_of_the_runbook() {
    let (runbook, alerts) = (read("docs/runbook.md"), read("deploy/prometheus/alerts.yml"));
    let headings = runbook.lines().filter_map(|line| line.strip_prefix("## "));
    let anchors: Vec<_> =
        headings.map(|title| title.to_lowercase().replace(',', "").replace(' ', "-")).collect();
    let links: Vec<_> =
        alerts.lines().filter_map(|line| Some(line.split_once("docs/runbook.md#")?.1)).collect();
    assert_eq!(links.len(), alerts.matches("- alert:").count());
    assert_eq!(links.iter().find(|link| !anchors.iter().any(|anchor| anchor == *link)), None);
}

#[test]
#[ignore = "needs promtool"]
fn the_alerts_fire_when_they_should() {
    passes(&mut in_deploy("promtool test rules prometheus/alerts.test.yml"), "");
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "needs prometheus and promtool"]
fn prometheus_sees_a_drill_fires_its_alerts_and_answers_the_dashboard() {
    const TOKEN: &str = "admin-token-0123456789";
    let scratch = Scratch::default();
    scratch.write("token", TOKEN);
    scratch.write("c.toml", "server.admin_token_file = 'token'");
    let server = scratch.serve("--config c.toml");
    let config = read("deploy/prometheus/prometheus.yml")
        .replace("15s", "200ms")
        .replace("eddy:7070", &server.address);
    scratch.write("prometheus.yml", config.replace("/run/secrets/eddy_app_token", "token"));
    scratch.write("alerts.yml", read("deploy/prometheus/alerts.yml"));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut prometheus = Command::new("prometheus");
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=series",
        &format!("--web.listen-address={address}"),
    ]);
    let _running = Running(prometheus.current_dir(scratch.path("")).stderr(Stdio::null()).spawn().unwrap());
    let has_series = |query: &str| {
        let form: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let answer = request(&address, &format!("GET /api/v1/query?query={form}"), &[], "").ok()?;
        assert!(answer.status != 400 && answer.status != 422, "{query}: {}", answer.body);
        answer.body.contains("\"value\"").then_some(())
    };
    wait_until("it scrapes", || has_series("up == 1"));

    let remote = format!("--token {TOKEN} --to {}", server.url());
    scratch.ok(&format!("simulate orders --events 7000 {remote}"));
    scratch.ok(&format!("simulate abc --events 100 {remote}"));
    scratch
        .write("d.toml", "stream.journal = 'orders'\nfaults = [{ kind = 'flipped', events = '5001-6000' }]");
    scratch.ok(&format!("drill d.toml --rate 200 {}", remote.replace("--to ", "--server ")));
    wait_until("the alert has fired", || {
        has_series(
            "last_over_time(ALERTS{alertname='EddyIsHolding', alertstate='firing', model='drill-d', drill='true'}[1m])",
        )
    });

    let dashboard: Value = read("deploy/grafana/dashboard.json").parse().unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    for query in targets.map(|target| target["expr"].as_str().unwrap()) {
        wait_until(query, || has_series(&query.replace("$model", ".*").replace("$__rate_interval", "1m")));
    }
    let metrics = server.call("GET /metrics", &[&format!("Authorization: Bearer {TOKEN}")], "").body;
    passes(&mut in_deploy("promtool check metrics"), &metrics);
    let alerts = read("deploy/prometheus/alerts.yml");
    let names = alerts
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("eddy_"))
        // A lone server without topics has none of these. The tests of replicas and of Kafka read them.
        .filter(|word| !word.starts_with("eddy_replica") && !word.starts_with("eddy_kafka"));
    names.for_each(|name| assert!(metrics.contains(&format!("# TYPE {name} ")), "{name}"));
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_unit_is_valid_and_hardened() {
    let scratch = Scratch::default();
    scratch.write(
        "eddy.service",
        read("deploy/eddy.service").replace("/usr/local/bin/eddy", binary().to_str().unwrap()),
    );
    let analyze = |flags: &[&str]| {
        passes(Command::new("systemd-analyze").args(flags).arg(scratch.path("eddy.service")), "")
    };
    assert_eq!(analyze(&["verify"]), "");
    analyze(&["security", "--offline=true", "--threshold=20"]);
}

#[test]
#[ignore = "needs kubernetes-validate and check-jsonschema"]
fn the_manifests_fit_their_schemas() {
    for (manifest, resources) in [("kubernetes/eddy.yaml", 2), ("cluster/kubernetes.yaml", 6)] {
        let said = passes(&mut in_deploy(&format!("kubernetes-validate --strict {manifest}")), "");
        assert_eq!(said.matches("passed for resource").count(), resources, "{said}");
    }
    let line = "check-jsonschema --builtin-schema vendor.compose-spec compose.yaml cluster/compose.yaml";
    passes(&mut in_deploy(line), "");
}

#[test]
#[ignore = "needs schemathesis"]
fn no_request_that_the_document_suggests_is_a_server_error() {
    let scratch = Scratch::default();
    let server = scratch.serve("");
    for name in ["returns", "drill-fuzz"] {
        scratch.ok(&format!("simulate orders --events 3000 --to {}/v1/models/{name}", server.url()));
    }
    scratch.ok(&format!("simulate coupons --events 100 --to {}", server.url()));
    let mut document = server.call("GET /openapi.json", &[], "").json();
    // A model that is lent answers 503 for a moment, as it should.
    document["paths"].as_object_mut().unwrap().remove("/v1/models/{name}/lend");
    let operations = document["paths"]
        .as_object_mut()
        .unwrap()
        .values_mut()
        .flat_map(|path| path.as_object_mut().unwrap().values_mut());
    let parameters =
        operations.filter_map(|operation| operation.get_mut("parameters")?.as_array_mut()).flatten();
    // A name drawn at random would hardly ever get past 404.
    parameters
        .filter(|parameter| parameter["name"] == "name")
        .for_each(|name| name["schema"] = json!({"enum": ["returns", "drill-fuzz", "coupons", "new"]}));
    scratch.write("openapi.json", document.to_string());
    let mut fuzzer = Command::new("schemathesis");
    fuzzer.args([
        "run",
        "openapi.json",
        "--url",
        &server.url(),
        "--seed",
        "1",
        "--max-examples",
        "100",
        "--phases",
        "examples,coverage,fuzzing",
    ]);
    fuzzer.args(["--checks", "not_a_server_error,response_schema_conformance,content_type_conformance"]);
    passes(fuzzer.current_dir(scratch.path("")).env("NO_PROXY", "127.0.0.1"), "");
    assert!(!scratch.read("server.log").contains("ERROR"), "{}", scratch.read("server.log"));
    scratch.ok("verify returns");
    scratch.ok("verify coupons");
}
