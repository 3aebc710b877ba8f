//! Bad rows, unusable files, and files that are read again or keep growing.

use std::time::{Duration, Instant};

use eddy_tests::{Scratch, json};

fn rows(range: std::ops::Range<usize>) -> String {
    range.map(|row| format!("{}.5,{}\n", row % 7, row % 2)).collect()
}

#[test]
fn a_bad_row_is_rejected_with_its_line_and_kept() {
    let scratch = Scratch::default();
    let long = format!("{},1", "7".repeat(5 << 20));
    let bad: [(&[u8], &str); 10] = [
        (b"1,z", "`y` is `z`, which is not a number"),
        (b"1,NaN", "`y` is `NaN`"),
        (b"1,1-2", "`y` is `1-2`"),
        (b"1e200,1", "not within ±1e100"),
        (b"inf,1", "not within ±1e100"),
        (b"1", "it has 1 cells, and the header has 2"),
        (b"\"1,1", "a quote in it does not close"),
        (b"\xff,1", "it is not UTF-8"),
        (b"x,y", "it repeats the header"),
        (long.as_bytes(), "longer than the limit of 4 MiB"),
    ];
    scratch.write("clean.csv", format!("x,y\n{}", rows(0..3000)));
    let expected = scratch.fingerprint("eval clean.csv --target y");
    for (model, (row, reason)) in bad.into_iter().enumerate() {
        scratch.write(
            "bad.csv",
            [format!("x,y\n{}", rows(0..1500)).as_bytes(), row, b"\n", rows(1500..3000).as_bytes()].concat(),
        );
        let told = scratch.ok(&format!("learn m{model} bad.csv --target y")).stderr;
        assert!(told.contains("rejected event 1501, bad.csv line 1502: ") && told.contains(reason), "{told}");
        let report = scratch.json(&format!("status m{model}"));
        assert_eq!(
            [&report["events"], &report["rejected"], &report["fingerprint"]],
            [&json!(3001), &json!(1), &json!(expected)],
            "{reason}"
        );
        assert!(scratch.ok(&format!("events m{model} --rejected --events 1501")).stdout.contains(reason));
    }
}

#[test]
fn quoted_line_ends_survive_any_chunk_boundary() {
    let scratch = Scratch::default();
    let file = |note: &str| {
        format!(
            "note,y\n{}",
            (0..30_000).map(|row| format!("\"{note} w{}\",{}\n", row % 9, row % 2)).collect::<String>()
        )
    };
    scratch.write("flat.csv", file("he said no thanks"));
    scratch.write("tall.csv", file("he\nsaid,\r\n\"\"no\"\"\n\nthanks"));
    assert_eq!(
        scratch.json("eval tall.csv --target y --text note"),
        scratch.json("eval flat.csv --target y --text note")
    );
}

#[test]
fn bad_json_and_bad_weights_reject_only_their_row() {
    let scratch = Scratch::default();
    let good = "{\"x\":1,\"w\":2,\"y\":0}\n".repeat(20);
    let deep = format!("{}1{}", "{\"a\":".repeat(40), "}".repeat(40));
    let bad = [
        "[1]",
        "{\"x\":1,",
        "{\"x\":1,\"x\":2,\"y\":1}",
        "{\"x\":1,\"w\":-1,\"y\":1}",
        "{\"x\":1}{\"x\":1}",
        &deep,
    ];
    scratch.write("a.jsonl", format!("{good}{}\n{{\"x\":5,\"w\":0,\"y\":1}}\n{{}}\n", bad.join("\n")));
    let report = scratch.json("eval a.jsonl --target y --weight w");
    assert_eq!([&report["events"], &report["learned"], &report["rejected"]], [28, 20, 6]);
}

#[test]
fn an_unusable_file_says_why_and_stores_nothing() {
    let scratch = Scratch::default();
    let cases: [(&str, &[u8], &str); 9] = [
        ("a.csv", b"", "it has no rows"),
        ("a.csv", b"x,why\n1,0\n", "it has no column `y`; the columns are why, x"),
        ("a.csv", b"x,x,y\n1,1,0\n", "two of its columns are called `x`"),
        ("a.csv", b"x,y\ncaf\xe9,0\n", "--encoding latin1"),
        ("a.csv", b"day,y\n01/02/2024,0\n", "--date-order dmy"),
        ("a.csv", b"x;y\n1,234;0\n", "--decimal comma"),
        (
            "a.csv",
            b"x,y\n1,0\n1\n2\n3\n",
            "3 of 4 rows of a.csv were rejected, the first because it has 1 cells",
        ),
        ("a.json", b"[{\"y\": 1}]", "one JSON document"),
        ("a.csv.gz", b"\x1f\x8b\x08\x00broken", "cannot use a.csv.gz"),
    ];
    for (name, bytes, words) in cases {
        scratch.write(name, bytes);
        scratch.fails(&format!("learn m {name} --target y"), 2, words);
    }
    scratch.fails("learn m nowhere.csv --target y", 2, "cannot use nowhere.csv: No such file");
    assert!(!scratch.path("eddy-data").exists());

    scratch.write("a.csv", b"day;x;name;y\n01/02/2024;1,234;caf\xe9;0\n");
    scratch.ok("learn m a.csv --target y --date-order dmy --decimal comma --encoding latin1");
    assert_eq!(
        scratch.ok("events m").stdout,
        "{\"x\":1.234,\"day\":\"2024-02-01T00:00:00Z\",\"y\":0,\"name\":\"café\"}\n"
    );
}

#[test]
fn a_file_that_turns_out_mostly_bad_fails_the_run() {
    let scratch = Scratch::default();
    scratch.write("a.csv", format!("x,y\n{}{}", rows(0..1200), "oops,1\n".repeat(1300)));
    scratch.fails(
        "eval a.csv --target y",
        2,
        "1,300 of 2,500 rows of a.csv were rejected, the first because `x` is `oops`",
    );
    scratch.fails("learn m a.csv --target y", 2, "`m` has journalled them as events 1-2500");
}

#[test]
fn a_file_is_resumed_only_while_it_starts_as_it_did() {
    let scratch = Scratch::default();
    let learn = |flags: &str| {
        let report = scratch.json(&format!("learn m {flags} --target y --guard off"));
        (report["skipped"].as_u64().unwrap(), report["events"].as_u64().unwrap())
    };
    scratch.write("a.csv", format!("x,y\n{}", rows(0..100)));
    assert_eq!([learn("a.csv"), learn("./a.csv")], [(0, 100), (100, 100)]);
    scratch.append("a.csv", rows(100..150));
    assert_eq!(
        [learn("a.csv"), learn("a.csv --again"), learn("a.csv --again")],
        [(100, 150), (0, 300), (0, 450)]
    );
    scratch.write("twin.csv", scratch.read("a.csv"));
    assert_eq!(learn("twin.csv"), (0, 600));
    scratch.write("a.csv", scratch.read("a.csv").replacen("0.5", "9.5", 1));
    assert_eq!([learn("a.csv"), learn("a.csv")], [(0, 750), (150, 750)]);
}

#[test]
fn a_last_row_that_was_still_being_written_is_put_right() {
    let scratch = Scratch::default();
    scratch.write("a.csv", format!("x,y\n{}1,12", rows(0..50)));
    for (more, events) in [("", 51), ("", 51), ("3", 52), ("\n2,5\n", 53), ("", 53)] {
        scratch.append("a.csv", more);
        let report = scratch.json("learn m a.csv --target y --task regress");
        assert_eq!(report["fingerprint"], scratch.fingerprint("eval a.csv --like m"), "after {more:?}");
        assert_eq!(report["events"], events);
    }
}

#[cfg(unix)]
#[test]
fn a_followed_file_is_learned_in_whole_lines_and_can_be_read_meanwhile() {
    let scratch = Scratch::default();
    scratch.write("a.csv", format!("x,y\n{}3", rows(0..1100)));
    let child = scratch.command("learn m a.csv --target y --follow").spawn().unwrap();
    let wait_for = |events: u64| {
        let start = Instant::now();
        while !scratch.run("status m --json").stdout.starts_with(&format!("{{\"events\":{events},")) {
            assert!(start.elapsed() < Duration::from_secs(60), "never reached {events} events");
            std::thread::sleep(Duration::from_millis(20));
        }
    };
    wait_for(1100);
    scratch.append("a.csv", "3.5,1\n4.5,0\n5");
    wait_for(1102);
    scratch.ok("verify m");
    scratch.fails("quarantine m --events 1", 1, "being changed by another process");
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout.starts_with(b"m version 1: 1,102 events"), "{output:?}");

    scratch.append("a.csv", "5.5,1\n");
    assert_eq!(scratch.fingerprint("learn m a.csv"), scratch.fingerprint("eval a.csv --target y"));
}

#[test]
fn users_text_cannot_drive_a_terminal_or_run_in_a_spreadsheet() {
    let scratch = Scratch::default();
    scratch.write("a.csv", format!("x\u{1b}[2J,y\n{}\u{1b}[31m,b\n", "1,\"=1+1,\"\n2,b\n".repeat(30)));
    let learned = scratch.ok("learn m a.csv --target y --predictions p.csv");
    let predicted = scratch.ok("predict m a.csv");
    assert!(![learned.stdout, learned.stderr, predicted.stderr].concat().contains('\u{1b}'));
    assert!(
        predicted.stdout.starts_with("event,prediction,\"p_=1+1,\",p_b\n1,\"'=1+1,\","),
        "{}",
        predicted.stdout
    );
    assert!(predicted.stdout.ends_with("\n61,,,\n") && !scratch.read("p.csv").contains("\"="));
    scratch.fails("eval a.csv --target y --predictions ./a.csv", 2, "would overwrite the input");
}

#[test]
fn accents_are_the_same_composed_or_not() {
    let scratch = Scratch::default();
    let text = "shop,y\ncafé-1,oui\ncafé de la gare du nord,été\né,oui\n";
    scratch.write("composed.csv", text);
    scratch.write("apart.csv", text.replace('é', "e\u{301}"));
    let fingerprint =
        |name: &str| scratch.fingerprint(&format!("eval {name}.csv --target y --categorical shop"));
    assert_eq!(fingerprint("composed"), fingerprint("apart"));
}

#[test]
fn junk_that_holds_a_columns_name_is_not_taken_for_the_header() {
    let scratch = Scratch::default();
    scratch.write("first.csv", "a,b,c,y\n1,2,3,0\n2,3,4,1\n");
    scratch.ok("learn m first.csv --target y");
    scratch.write("next.csv", format!("a,b,c,y\n{}{}", "x,y\n".repeat(40), "5,2,3,1\n".repeat(100)));
    let report = scratch.json("learn m next.csv");
    assert_eq!((&report["learned"], &report["rejected"]), (&102.into(), &40.into()));
}
