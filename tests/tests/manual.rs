//! What the manual and `config/` show is run as it stands.

use std::process::Command;

use eddy_tests::{Scratch, binary, workspace};

#[test]
fn the_demo_ends_on_matching_fingerprints() {
    let demo = Scratch::default().json("demo");
    assert_eq!(demo["fingerprint"], demo["expected_fingerprint"]);
    assert_ne!(demo["fingerprint"], demo["unguarded_fingerprint"]);
    let report = demo["report"].as_str().unwrap();
    assert!(std::fs::read_to_string(report).unwrap().contains("data-drawing="));
    std::fs::remove_file(report).unwrap();
}

#[test]
fn the_manuals_commands_run() {
    for page in [
        "README.md",
        "docs/decisions.md",
        "docs/batch.md",
        "docs/tutorial.md",
        "docs/explore.md",
        "docs/production.md",
    ] {
        let (scratch, text) = (Scratch::default(), std::fs::read_to_string(workspace().join(page)).unwrap());
        let script: String =
            text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
        assert!(script.lines().count() > 1, "{script}");
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", &script]).current_dir(scratch.path("")).env_clear();
        let output = shell.env("PATH", binary().parent().unwrap()).output().unwrap();
        assert!(output.status.success(), "{page}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn each_model_in_the_example_configuration_learns_its_scenario() {
    let scratch = Scratch::default();
    std::fs::create_dir(scratch.path("config")).unwrap();
    std::fs::copy(workspace().join("config/eddy.toml"), scratch.path("config/eddy.toml")).unwrap();
    for (model, scenario) in [("returns", "orders"), ("churn", "churn"), ("demand", "demand")] {
        scratch.simulate(scenario, 6000);
        let report = scratch.json(&format!("learn {model} {scenario}.csv --config config/eddy.toml"));
        assert_eq!((&report["beats_baselines"], &report["rejected"]), (&true.into(), &0.into()), "{model}");
    }
    assert_eq!(scratch.json("status returns")["spec"]["rules"]["amount"]["required"], true);
}
