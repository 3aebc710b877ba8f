//! Drills, replay tests, and the faults that they inject.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use eddy_tests::{Scratch, Value, workspace};

fn with_shipped_drills() -> (Scratch, Vec<String>) {
    let (scratch, mut names) = (Scratch::default(), Vec::new());
    for entry in std::fs::read_dir(workspace().join("config/drills")).unwrap().map(Result::unwrap) {
        names.push(entry.file_name().into_string().unwrap());
        std::fs::copy(entry.path(), scratch.path(&names[names.len() - 1])).unwrap();
    }
    (scratch, names)
}

fn files_under(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read = |path: PathBuf| match path.is_dir() {
        true => files_under(&path),
        false => BTreeMap::from([(path.clone(), std::fs::read(path).unwrap())]),
    };
    std::fs::read_dir(folder).unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

/// The replay test pins one learner's fingerprint, and the others left out have models of their own.
#[test]
fn the_guards_drills_pass_with_other_learners() {
    let (scratch, mut names) = with_shipped_drills();
    names.retain(|name| !["replay.toml", "dead-reward-feed.toml", "no-labels.toml"].contains(&name.as_str()));
    for learner in ["tree", "forest", "knn"] {
        for name in &names {
            scratch.write(
                &format!("{learner}-{name}"),
                format!("model.learner = \"{learner}\"\n{}", scratch.read(name)),
            );
        }
        let files: Vec<_> = names.iter().map(|name| format!("{learner}-{name}")).collect();
        assert_eq!(
            scratch.json(&format!("drill {}", files.join(" ")))["drills"].as_array().unwrap().len(),
            11
        );
    }
}

#[test]
fn inputs_are_guarded_whatever_a_model_without_labels_does() {
    let (scratch, _) = with_shipped_drills();
    for model in ["task = 'anomaly'", "task = 'reduce'", "learner = 'autoencoder'"] {
        scratch.write("other.toml", scratch.read("no-labels.toml").replace("task = \"cluster\"", model));
        assert_eq!(
            scratch.json("drill other.toml")["drills"][0]["faults"][0]["incident"]["outcome"],
            "burst"
        );
    }
}

#[test]
fn every_shipped_drill_passes() {
    let (scratch, names) = with_shipped_drills();
    let result = scratch.json(&format!("drill {}", names.join(" ")));
    let drills = result["drills"].as_array().unwrap();
    let kinds: Vec<_> = drills.iter().map(|drill| &drill["faults"][0]["kind"]).collect();
    for kind in ["flipped", "shuffled", "stuck", "unit", "zeroed", "missing", "wild", "duplicates"] {
        assert!(kinds.contains(&&Value::from(kind)), "no drill has {kind}");
    }
    assert!(drills.iter().any(|drill| drill["survived_kills"] == true));
    assert!(scratch.read("eddy-drills.xml").contains(r#"failures="0" errors="0">"#));
    assert_eq!(scratch.read("eddy-drills.html").matches("data-drawing=").count(), names.len());
    assert!(!scratch.path("eddy-data").exists());
}

#[test]
fn every_drill_with_a_fault_fails_when_the_guard_is_off() {
    let (scratch, mut names) = with_shipped_drills();
    names.retain(|name| scratch.read(name).contains("[[faults]]"));
    let line = format!("drill {} --guard off --junit out/junit.xml", names.join(" "));
    scratch.fails(&line, 1, &format!("{} drills failed", names.len()));
    assert!(
        scratch.read("out/junit.xml").contains(r#"<failure message="outcome: expected burst, found none">"#)
    );
}

#[test]
fn damage_is_the_extra_error_against_the_true_labels() {
    let scratch = Scratch::default();
    let truth = scratch.simulate("orders", 9000).rows;
    scratch.write(
        "bad.csv",
        scratch.ok("simulate orders.csv --target returned --fault flipped:5001-6000").stdout,
    );
    let errors = |command: &str| {
        scratch.ok(&format!("{command} --target returned --predictions p.csv"));
        let served = scratch.read("p.csv");
        let pairs = served.lines().skip(1).zip(&truth).skip(5000).take(3000);
        pairs.filter(|(served, row)| served.split(',').nth(1) != row.rsplit(',').next()).count() as f64
    };
    scratch.write(
        "d.toml",
        "model.target = 'returned'\nstream.file = 'orders.csv'\nfaults = [{ kind = 'flipped', events = '5001-6000' }]",
    );
    let (drill, clean) = (&scratch.json("drill d.toml")["drills"][0], errors("eval orders.csv"));
    assert_eq!(drill["faults"][0]["damage_unguarded"], errors("eval bad.csv") - clean);
    assert_eq!(drill["faults"][0]["damage_guarded"], errors("learn m bad.csv") - clean);
    assert_eq!(drill["fingerprint"], scratch.fingerprint("status m"));
}

#[test]
fn a_replay_test_pins_what_bless_wrote() {
    let scratch = Scratch::default();
    let mut table = scratch.simulate("orders", 2000);
    scratch.write("d.toml", "# Ours.\n[model]\ntarget = 'returned'\n\n[stream]\nfile = 'orders.csv'\n");
    scratch.fails("drill d.toml", 2, "--bless");
    scratch.ok("drill d.toml --bless");
    let blessed = scratch.read("d.toml");
    assert!(blessed.starts_with("# Ours.\n") && blessed.contains("accuracy"), "{blessed}");
    assert!(blessed.contains(&scratch.fingerprint("eval orders.csv --target returned")));
    scratch.ok("drill d.toml");

    scratch.write("floor.toml", blessed.replace("accuracy = 0.", "accuracy = 0.9"));
    assert!(scratch.run("drill floor.toml").stdout.contains("accuracy: expected at least 0.9"));
    table.rows.reverse();
    scratch.write("orders.csv", table.text());
    scratch.fails("drill d.toml", 1, "1 drill failed");
    scratch.ok("drill d.toml --bless");
    scratch.ok("drill d.toml");
}

#[test]
fn a_drill_on_a_journal_leaves_the_model_untouched() {
    let scratch = Scratch::default();
    scratch.simulate("orders", 9000);
    scratch.ok("learn m orders.csv --target returned");
    let fingerprint = scratch.fingerprint("quarantine m --events 11-20");
    let before = files_under(&scratch.path("eddy-data"));
    scratch.write("fault.toml", "stream.journal = 'm'\nfaults = [{ kind = 'stuck', events = '5001-6000' }]");
    scratch.write("replay.toml", format!("stream.journal = 'm'\nexpect.fingerprint = '{fingerprint}'"));
    scratch.ok("drill fault.toml replay.toml");
    assert!(files_under(&scratch.path("eddy-data")) == before);
}

#[test]
fn a_drill_that_cannot_run_says_why_and_the_others_still_do() {
    let (scratch, _) = with_shipped_drills();
    for (text, words) in [
        ("faults = [{ kind = 'flipped', events = '5001-6000' }]", "the stream has 1000"),
        ("faults = [{ kind = 'unit', events = '1-9' }]", "needs a `column`"),
        ("faults = [{ kind = 'unit', events = '1-9', column = 'source' }]", "needs a numeric column"),
        ("faults = [{ kind = 'stuck', events = '1-9', where = 'source=fax' }]", "touches no event"),
        ("kills = [1001]", "a kill comes after event 1001"),
        ("expect.max_incident = 1", "line 2: unknown field `max_incident`"),
        ("expect.max_edge_error = 1", "expects something of a fault"),
    ] {
        scratch.write("d.toml", format!("stream = {{ scenario = 'orders', events = 1000 }}\n{text}"));
        scratch.fails("drill d.toml replay.toml", 2, words);
        assert!(scratch.read("eddy-drills.xml").contains(r#"failures="0" errors="1">"#));
    }
}

#[test]
fn names_stay_text_in_the_reports() {
    let scratch = Scratch::default();
    let table = scratch.simulate("orders", 7000);
    scratch.write("orders.csv", table.text().replace("returned", "<script>").replace("app", "<b>&"));
    scratch.write(
        "d.toml",
        "name = \"<img src=x>\\u0001\"\nmodel.target = '<script>'\nstream.file = 'orders.csv'\n\
         faults = [{ kind = 'flipped', events = '5001-6000', where = 'source=<b>&' }]",
    );
    scratch.ok("drill d.toml");
    assert!(scratch.read("eddy-drills.html").contains("all with source=&lt;b&gt;&amp;"));
    for report in ["eddy-drills.html", "eddy-drills.xml"].map(|name| scratch.read(name)) {
        let report = report.rsplit_once("</main>").map_or(&*report, |(content, _own_scripts)| content);
        assert!(!["<script", "<img", "<b>", "\u{1}", "://"].iter().any(|markup| report.contains(markup)));
    }
}

#[test]
fn a_fault_changes_only_what_it_names() {
    let scratch = Scratch::default();
    scratch.write("a.csv", "y,x,who\nno,1.5,a\nyes,2,b\nno,3,a\nno,oops,a,b\nyes,,b\n");
    for (fault, expected) in [
        ("flipped:2-3", "no,1.5,a no,2,b yes,3,a"),
        ("stuck:1-,value=maybe,where=who=a", "maybe,1.5,a yes,2,b maybe,3,a"),
        ("unit:1-2,column=x,factor=10", "no,15,a yes,20,b no,3,a"),
        ("zeroed:3,column=x", "no,1.5,a yes,2,b no,0,a"),
        ("missing:2,column=who", "no,1.5,a yes,2, no,3,a"),
        ("duplicates:2,copies=1", "no,1.5,a yes,2,b yes,2,b no,3,a"),
        ("abrupt:1-,column=x", "no,3,a yes,2,b no,1.5,a"),
        ("recurring:1,column=y", "yes,1.5,a yes,2,b yes,3,a"),
    ] {
        let text = scratch.ok(&format!("simulate a.csv --target y --fault {fault}")).stdout;
        let rows: Vec<_> = text.lines().collect();
        assert_eq!(rows[1..rows.len() - 2].join(" "), expected, "{fault}");
        assert_eq!((rows[0], rows[rows.len() - 2]), ("y,x,who", "\"no,oops,a,b\""));
    }
}

#[test]
fn a_shuffle_keeps_the_labels_and_gradual_drift_takes_over_by_degrees() {
    let scratch = Scratch::default();
    let truth = scratch.simulate("orders", 4000).rows;
    let changed =
        |rows: &[String], range: std::ops::Range<usize>| range.filter(|&at| rows[at] != truth[at]).count();
    let returns = |rows: &[String]| rows.iter().filter(|row| row.ends_with('1')).count();

    let shuffled = scratch.simulate_with("orders", 4000, "--fault shuffled:1001-2000").rows;
    assert_eq!(
        (returns(&shuffled), changed(&shuffled, 0..4000)),
        (returns(&truth), changed(&shuffled, 1000..2000))
    );
    assert!(changed(&shuffled, 1000..2000) > 300);

    let drifted = scratch.simulate_with("orders", 4000, "--drift gradual:1001-3000,column=returned").rows;
    let shares = [0, 1000, 2000, 3000].map(|start| (changed(&drifted, start..start + 1000) + 125) / 250);
    assert_eq!(shares, [0, 1, 3, 4]);
}
