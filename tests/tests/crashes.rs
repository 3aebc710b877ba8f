//! The real binary, killed at random moments and given damaged files.

use std::fs;
use std::path::Path;
use std::time::Instant;

use eddy_tests::{Scratch, files_in};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

/// Runs `line` unbroken in one store. In another, kills it again and again before letting it
/// finish. Returns how many kills landed.
fn kill_and_repeat(scratch: &Scratch, line: &str, random: &mut impl Rng) -> usize {
    let start = Instant::now();
    let expected = scratch.json(&format!("{line} --store unbroken"));
    let (duration, mut landed) = (start.elapsed(), 0);
    for _ in 0..4 {
        let mut child = scratch.command(line).spawn().unwrap();
        std::thread::sleep(duration * (random.next_u32() % 600) / 1000);
        child.kill().unwrap();
        match child.wait().unwrap().code() {
            None => landed += 1,
            Some(code) => assert_eq!(code, 0, "{line}"),
        }
    }
    let found = scratch.json(line);
    for key in ["fingerprint", "events", "learned", "metrics", "quarantines", "incidents"] {
        assert_eq!(found[key], expected[key], "{key} after {line}");
    }
    assert_eq!(scratch.json("verify m")["fingerprint"], expected["fingerprint"], "{line}");
    landed
}

#[test]
fn running_a_killed_command_again_ends_where_the_unbroken_run_does() {
    let rounds = std::env::var("EDDY_KILL_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    let scratch = Scratch::default();
    scratch.simulate("orders", 120_000);
    let mut landed = 0;
    for seed in 0..rounds {
        println!("seed {seed}");
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let learn = "learn m orders.csv --target returned --guard off";
        let lines = match seed % 3 {
            // Trimming goes on throughout this one.
            2 => vec![format!("{learn} --keep-size 2MB"), "quarantine m --events 115001-116000".into()],
            _ => [
                learn,
                "snapshot m --pin",
                "quarantine m --where source=app",
                "rollback m --to 9",
                "release m 1",
            ]
            .map(String::from)
            .to_vec(),
        };
        landed += lines.iter().map(|line| kill_and_repeat(&scratch, line, &mut random)).sum::<usize>();
        ["unbroken", "eddy-data"].iter().for_each(|store| fs::remove_dir_all(scratch.path(store)).unwrap());
    }
    println!("{landed} kills landed");
    assert!(landed as u64 >= 2 * rounds, "only {landed} kills landed");
}

fn edit(path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

const SEGMENT: &str = "eddy-data/m/journal/00000000000000000000.log";

fn learned() -> (Scratch, String) {
    let scratch = Scratch::default();
    scratch.simulate("orders", 35_000);
    let whole = scratch.fingerprint("learn m orders.csv --target returned --guard off");
    (scratch, whole)
}

#[test]
fn a_torn_tail_is_recovered_and_the_file_resumed() {
    let (scratch, whole) = learned();
    for cut in [1, 7, 30_000, 200_000, 900_000] {
        edit(&scratch.path(SEGMENT), |bytes| bytes.truncate(bytes.len() - cut));
        assert!(scratch.ok("status m").stderr.contains("has been cut short"));
        let resumed = scratch.json("learn m orders.csv");
        assert_eq!(
            (resumed["fingerprint"].as_str(), resumed["events"].as_u64()),
            (Some(&*whole), Some(35_000)),
            "cut {cut}"
        );
    }
    scratch.append(SEGMENT, [0xab; 100]);
    assert!(scratch.ok("verify m").stderr.contains("torn tail"));
    assert_eq!((scratch.ok("verify m").stderr, scratch.fingerprint("verify m")), (String::new(), whole));
}

#[test]
fn a_kill_between_a_frame_and_its_version_leaves_the_versions_where_they_were() {
    let (scratch, _) = learned();
    let places = || -> Vec<_> {
        let history = scratch.json("history m");
        history["versions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| (it["version"].clone(), it["events"].clone()))
            .collect()
    };
    let dir = eddy_store::Store::new(scratch.path("eddy-data")).model("m").unwrap();
    let stored = eddy_stream::StoredModel::open(&dir, eddy_stream::Access::Read).unwrap();
    let (unbroken, checkpoint) = (places(), stored.version(2).unwrap().point.place.position);
    edit(&scratch.path(SEGMENT), |bytes| bytes.truncate(checkpoint as usize));
    scratch.ok("learn m orders.csv");
    assert_eq!(places(), unbroken);
}

#[test]
fn damage_inside_the_journal_is_reported_with_its_place() {
    let (scratch, whole) = learned();
    edit(&scratch.path(SEGMENT), |bytes| bytes[100_000] ^= 1);
    let place = format!("the journal is damaged in {SEGMENT} at byte ");
    for line in ["verify m", "events m", "quarantine m --events 1-10", "quarantine m --where source=app"] {
        scratch.fails(line, 1, &place);
    }
    // What does not need those events still works, and the failed repairs left nothing behind.
    assert_eq!(scratch.fingerprint("status m"), whole);
    assert_eq!(scratch.json("quarantine m --events 34001-35000")["quarantines"][0]["id"], 1);
}

#[test]
fn a_damaged_sled_is_rebuilt() {
    let (scratch, whole) = learned();
    let (history, repaired) =
        (scratch.json("history m"), scratch.fingerprint("quarantine m --events 25001-26000 --dry-run"));
    let damages: [fn(&mut Vec<u8>); 5] = [
        Vec::clear,
        |bytes| bytes.fill(0xff),
        |bytes| bytes.truncate(bytes.len() / 20),
        |bytes| bytes.iter_mut().step_by(997).for_each(|byte| *byte ^= 0x55),
        |bytes| bytes.iter_mut().skip(2000).step_by(4001).for_each(|byte| *byte ^= 1),
    ];
    for (index, damage) in damages.iter().enumerate() {
        for folder in ["eddy-data/m/sled", "eddy-data/m/latest"] {
            files_in(&scratch.path(folder)).iter().for_each(|path| edit(path, damage));
        }
        assert_eq!(
            scratch.fingerprint("quarantine m --events 25001-26000 --dry-run"),
            repaired,
            "damage {index}"
        );
        let rebuilt = scratch.json("verify m");
        assert!(
            rebuilt["fingerprint"] == whole && rebuilt["snapshots_rebuilt"] != 0,
            "damage {index}: {rebuilt}"
        );
        assert_eq!(scratch.json("verify m")["snapshots_rebuilt"], 0, "damage {index}");
        assert_eq!(scratch.json("history m"), history);
    }
}
