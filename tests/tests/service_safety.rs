//! The service's defaults, tokens and limits.

use std::io::Read;
use std::net::TcpStream;

use eddy_tests::{Scratch, json};

const APP: &str = "app-token-0123456789";
const ADMIN: &str = "admin-token-0123456789";
const SPEC: &str = r#"{"task": "classify", "target": "y"}"#;
const EVENT: &str = r#"{"features": {"x": 1}, "target": 1}"#;

fn with_tokens(more: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.write("app.token", format!("{APP}\n"));
    scratch.write("admin.token", ADMIN);
    scratch.write(
        "c.toml",
        format!("[server]\napp_token_file = 'app.token'\nadmin_token_file = 'admin.token'\n{more}"),
    );
    scratch
}

#[test]
fn an_exposed_address_needs_tokens() {
    let scratch = Scratch::default();
    // The check is the one that `serve` makes before it binds.
    scratch.write("open.toml", "server.listen = '0.0.0.0:7070'");
    scratch.fails("config check open.toml", 2, "needs tokens");
    with_tokens("listen = '0.0.0.0:7070'").ok("config check c.toml");
    scratch.write("short.token", "hunter2");
    scratch.write("short.toml", "server.admin_token_file = 'short.token'");
    scratch.fails("serve --config short.toml --listen 127.0.0.1:0", 2, "at least 16");
    scratch.write("typo.toml", "[server.limits]\nbody_sise = '1MiB'");
    scratch.fails("config check typo.toml", 2, "did you mean `body_size`?");
    scratch.write("learner.toml", "models.m = { target = 'y', learner = 'oracle' }");
    scratch.fails("config check learner.toml", 2, "no learner `oracle`");
}

#[test]
fn an_application_token_can_only_predict_decide_learn_and_look() {
    let scratch = with_tokens("");
    let server = scratch.serve("--config c.toml");
    let [app, admin] = [APP, ADMIN].map(|token| format!("Authorization: Bearer {token}"));
    server.call("PUT /v1/models/m", &[&admin], SPEC).json();
    server.call("POST /v1/models/m/learn", &[&app], EVENT).json();

    let document = server.call("GET /openapi.json", &[], "").json();
    let mut open_to = [Vec::new(), Vec::new()];
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let line = format!("{} {}", method.to_uppercase(), path.replace("{name}", "m"));
            for (routes, header) in
                open_to.iter_mut().zip(["Authorization: Bearer app-token-012345678", &app])
            {
                routes.extend(
                    (![401, 403].contains(&server.call(&line, &[header], "").status))
                        .then(|| line.replace("/v1/models", "")),
                );
            }
        }
    }
    open_to.iter_mut().for_each(|routes| routes.sort());
    assert_eq!(open_to[0], ["GET /healthz", "GET /readyz"]);
    let for_apps = [
        "GET ",
        "GET /healthz",
        "GET /m",
        "GET /metrics",
        "GET /readyz",
        "POST /m/decide",
        "POST /m/label",
        "POST /m/learn",
        "POST /m/personalizer/v1.0/events/{event}/activate",
        "POST /m/personalizer/v1.0/events/{event}/reward",
        "POST /m/personalizer/v1.0/rank",
        "POST /m/predict",
        "POST /m/prefer",
        "POST /m/reward",
    ];
    assert_eq!(open_to[1], for_apps);

    scratch.fails(&format!("snapshot m --server {} --token {APP}", server.url()), 2, "admin token");
    scratch.ok("snapshot m");
    assert!(server.terminate().success());
    assert!(!scratch.read("server.log").contains("token-0123"));
}

#[test]
fn tls_is_served_and_the_certificate_is_checked() {
    let scratch = with_tokens("tls_cert = 'chain.pem'\ntls_key = 'key.pem'");
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    scratch.write("chain.pem", made.cert.pem());
    scratch.write("key.pem", made.signing_key.serialize_pem());
    let server = scratch.serve("--config c.toml");
    let status = format!("status --server https://{} --token {APP}", server.address);
    assert_eq!(scratch.json(&format!("{status} --ca chain.pem"))["models"], json!([]));
    scratch.fails(&status, 1, "certificate");
}

#[test]
fn a_page_from_elsewhere_cannot_drive_it_and_no_name_leaves_the_store() {
    let scratch = Scratch::default();
    let server = scratch.serve("");
    for header in [
        "Origin: http://pages.example",
        "Origin: null",
        "Origin: http://127.0.0.1:1",
        "Host: rebound.example",
    ] {
        server.call("PUT /v1/models/m", &[header], SPEC).is(403, "");
    }
    server.call("PUT /v1/models/m", &[&format!("Origin: {}", server.url())], SPEC).json();
    for name in ["..", "..%2Fout", "%2Ftmp", "a%00", "%ff", ".server.json"] {
        server.call(&format!("PUT /v1/models/{name}"), &[], SPEC).is(422, "letters");
    }
    server.call("DELETE /v1/models/m", &[], "").is(403, "could not be undone");
    server.put(json!({"task": "regress", "target": "y"})).is(409, "cannot change");
    assert_eq!(server.put(json!({"guard": "alert"})).json()["guard"], "alert");
}

#[test]
fn each_limit_is_refused_by_name() {
    let scratch = Scratch::default();
    scratch
        .write("c.toml", "server.limits = { models = 1, read_timeout = '300ms', open_joins_size = '1KiB' }");
    let server = scratch.serve("--config c.toml");
    server.call("PUT /v1/models/m", &[], SPEC).json();
    server.call("PUT /v1/models/other", &[], SPEC).is(422, "limit of 1 models");

    // The length alone is enough, and a body that never comes is not waited for.
    server.call("POST /v1/models/m/predict", &["Content-Length: 1048577"], "").is(413, "limit of 1.0 MiB");
    server
        .call("POST /v1/models/m/learn?format=csv", &["Content-Length: 99999999"], "")
        .is(413, "limit of 64.0 MiB");
    server.call("POST /v1/models/m/learn", &["Content-Length: 9"], "{").is(408, "limit of 300ms");
    assert_eq!(TcpStream::connect(&server.address).unwrap().read(&mut [0]).unwrap(), 0);

    let deep = format!(r#"{{"features": {{"x": {}1{}}}}}"#, "[".repeat(20_000), "]".repeat(20_000));
    server.call("POST /v1/models/m/predict", &[], &deep).is(422, "limit of 16");
    server
        .post("learn", json!({"features": {"k".repeat(300): [1, 1]}, "target": 1}))
        .is(422, "limit of 256 bytes");
    server
        .post("learn", json!({"features": {"k".repeat(2000): 1}, "target": 1}))
        .is(422, "limit of 1024 bytes");
    let wide: serde_json::Value = (0..5000).map(|column| (format!("c{column}"), 1)).collect();
    server.post("learn", json!({"features": wide, "target": 1})).is(422, "4096");
    server
        .post_csv("", &format!("y\n{}", (0..1000).map(|class| format!("c{class}\n")).collect::<String>()))
        .json();
    server.post("learn", json!({"features": {}, "target": "more"})).is(422, "limit of 1000 classes");
    (0..16).for_each(|id| drop(server.post("predict", json!({"id": id, "features": {}})).json()));
    server.post("predict", json!({"id": 16, "features": {}})).is(429, "limit of 16");
    server.post("learn", json!({"features": {}, "traget": 1})).is(422, "unknown field `traget`");
}

#[test]
fn a_full_queue_is_refused_and_holds_up_neither_predictions_nor_other_models() {
    let scratch = Scratch::default();
    scratch.write("c.toml", "server.limits.queue = 2");
    let server = scratch.serve("--config c.toml");
    ["m", "other"]
        .iter()
        .for_each(|name| drop(server.call(&format!("PUT /v1/models/{name}"), &[], SPEC).json()));
    // The model's next version waits for this lock.
    let lock = std::fs::File::create(scratch.path("eddy-data/m/sled.lock")).unwrap();
    lock.lock().unwrap();
    let (answered, answers) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| answered.send(server.post("snapshot", json!({}))));
        }
        let refused = answers.recv().unwrap();
        let others = [
            server.post("predict", json!({"id": 1, "features": {}})),
            server.call("POST /v1/models/other/learn", &[], EVENT),
        ];
        lock.unlock().unwrap();
        refused.is(429, "limit of 2 requests");
        assert_eq!(others.map(|answer| answer.status), [200, 200]);
    });
}
