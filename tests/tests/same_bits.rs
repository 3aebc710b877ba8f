//! One set of events gives one fingerprint, however it is run, saved or split.

use std::io::Write;

use eddy_tests::{Scratch, Table};

const SPECS: [(&str, &str); 22] = [
    ("orders", "--target returned"),
    ("orders", "--target category --lag 1"),
    ("churn", "--target churned"),
    ("demand", "--target units --lag 24"),
    ("orders", "--target source --learner sgd"),
    ("orders", "--target category --learner tree"),
    ("demand", "--target units --learner tree"),
    ("churn", "--target churned --learner forest"),
    ("orders", "--target returned --learner knn"),
    ("churn", "--target plan --learner bayes"),
    ("orders", "--target returned --learner svm"),
    ("demand", "--target units --learner svm"),
    ("orders", "--target category --learner mlp"),
    ("orders", "--target amount --learner rule"),
    ("demand", "--target units --learner auto --lag 1"),
    ("customers", "--target segment --learner kmeans"),
    ("orders", "--learner pca"),
    ("orders", "--learner half-space"),
    ("churn", "--learner autoencoder"),
    ("tickets", "--target team --learner self-training+bayes"),
    ("tickets", "--target team --learner autoencoder+linear"),
    ("customers", "--target segment --learner pca+knn"),
];

#[test]
fn threads_and_vector_width_make_no_difference() {
    let scratch = Scratch::default();
    for (scenario, spec) in SPECS {
        scratch.simulate(scenario, 12_000);
        let eval = |flags: String| scratch.json(&format!("eval {scenario}.csv {spec} {flags}"));
        let expected = eval("--threads 1 --simd scalar".into());
        for (threads, (level, _)) in (2..).zip(eddy_core::simd::available()) {
            assert_eq!(
                eval(format!("--threads {threads} --simd {level}")),
                expected,
                "{scenario} {spec}, {level}"
            );
        }
    }
}

/// If a change moves these, stored models no longer replay: raise the learner's revision with it.
#[rustfmt::skip]
const FINGERPRINTS: [&str; SPECS.len()] = [
    "a14783576120", "be706eb737c5", "3ef7efc3b0eb", "911804ed01f9", "de32bc553812", "80958b7c7d68",
    "de06f38c6e5b", "8a258dadfd9c", "35c58171a119", "046367ced4b1", "8f6d36e84bf1", "7aad07c9360a",
    "30da2a954fbd", "aa0fd857620a", "7e0db7ba6875", "00b4f80ef521", "bdecd4a0a778", "63daa26fa5de",
    "dd3fcb61ef5c", "41cd9362a0fa", "6dd996ba817d", "f8ac2073e296",
];

#[test]
fn every_machine_gives_these_fingerprints() {
    let scratch = Scratch::default();
    let found = SPECS.map(|(scenario, spec)| {
        scratch.simulate(scenario, 3000);
        scratch.fingerprint(&format!("eval {scenario}.csv {spec}"))[..12].to_owned()
    });
    assert_eq!(found, FINGERPRINTS);
}

#[test]
fn json_lines_give_what_csv_gives_in_any_key_order() {
    let scratch = Scratch::default();
    for (scenario, spec) in SPECS {
        scratch.simulate(scenario, 3000);
        let json = scratch.ok(&format!("simulate {scenario} --events 3000 --seed 5 --format jsonl")).stdout;
        let shuffled = json.lines().enumerate().map(|(row, line)| {
            let object: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
            let present = object.iter().filter(|(_, value)| row % 2 == 0 || !value.is_null());
            let mut members: Vec<_> = present
                .map(|(key, value)| format!("\"{key}\"{}: {value}", if row % 5 == 0 { " " } else { "" }))
                .collect();
            let turn = row % members.len();
            members.rotate_left(turn);
            format!("{{{}}}\r\n", members.join(", "))
        });
        scratch.write("shuffled.jsonl", shuffled.collect::<String>());
        let expected = scratch.json(&format!("eval {scenario}.csv {spec}"));
        assert_eq!(scratch.json(&format!("eval shuffled.jsonl {spec}")), expected, "{scenario}");
        let piped = scratch.run_with_input(&format!("eval - {spec} --json"), &json);
        assert_eq!(serde_json::from_str::<serde_json::Value>(&piped.stdout).unwrap(), expected, "{scenario}");
    }
}

fn each_line(table: &Table, respell: impl Fn(Vec<&str>) -> String) -> String {
    table.text().lines().map(|line| respell(line.split(',').collect()) + "\n").collect()
}

#[test]
fn a_table_as_people_save_it_gives_what_the_clean_one_gives() {
    let scratch = Scratch::default();
    let table = scratch.simulate("orders", 5000);
    let (clean, expected) = (table.text(), scratch.json("eval orders.csv --target returned"));
    let cells = |respell: &dyn Fn(&str) -> String, delimiter: &str| {
        each_line(&table, |cells| cells.into_iter().map(respell).collect::<Vec<_>>().join(delimiter))
            .into_bytes()
    };
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(clean.as_bytes()).unwrap();
    let variants: Vec<(&str, Vec<u8>)> = vec![
        (
            "columns reversed",
            each_line(&table, |cells| cells.into_iter().rev().collect::<Vec<_>>().join(",")).into(),
        ),
        ("gzip", gzip.finish().unwrap()),
        ("zstd", zstd::encode_all(clean.as_bytes(), 1).unwrap()),
        ("tabs", clean.replace(',', "\t").into()),
        ("CRLF", clean.replace('\n', "\r\n").into()),
        ("CR", clean.replace('\n', "\r").into()),
        ("no last line end", clean.trim_end().into()),
        ("byte-order mark", format!("\u{feff}{clean}").into()),
        ("UTF-16", format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        (
            "title and empty rows",
            format!("Orders, by day\n\n{},,,,,,,,,\n", clean.replace("0\n", "0\n\n")).into(),
        ),
        ("all quoted", cells(&|cell| format!("\"{cell}\""), ",")),
        ("padded", cells(&|cell| format!(" {cell} "), ",")),
        ("decimal commas", cells(&|cell| cell.replace('.', ","), ";")),
        ("NA", cells(&|cell| if cell.is_empty() { "NA" } else { cell }.into(), ",")),
        (
            "exponents",
            cells(&|cell| cell.parse::<f64>().map_or(cell.into(), |number| format!("{number:e}")), ","),
        ),
        (
            "long decimals",
            cells(&|cell| cell.parse::<f64>().map_or(cell.into(), |number| format!("{number:.17}")), ","),
        ),
        ("target in capitals", clean.replacen("returned", "Returned", 1).into()),
    ];
    for (name, bytes) in variants {
        scratch.write("variant.csv", bytes);
        assert_eq!(scratch.json("eval variant.csv --target returned"), expected, "{name}");
    }
}

#[test]
fn any_split_into_files_gives_the_same_model_and_scores() {
    let scratch = Scratch::default();
    let table = scratch.simulate("demand", 15_000);
    let expected = scratch.json("eval demand.csv --target units --lag 3");
    for (first, last) in [(1, 40), (41, 41), (42, 9999), (10_000, 15_000)] {
        scratch.write(&format!("{first}.csv"), table.text_where(|event, _| (first..=last).contains(&event)));
        scratch.ok(&format!("learn m {first}.csv --target units --lag 3 --guard off"));
    }
    let found = scratch.json("status m");
    assert_eq!((&found["fingerprint"], &found["metrics"]), (&expected["fingerprint"], &expected["metrics"]));
}

#[test]
fn a_column_that_appears_late_is_typed_by_its_first_value_on_any_thread() {
    let scratch = Scratch::default();
    let late = |row: usize| match row {
        ..20_000 => "",
        20_000 => "first",
        _ => ["1", "2"][row % 2],
    };
    scratch.write(
        "late.csv",
        "x,late,y\n".to_owned()
            + &(0..40_000).map(|row| format!("{},{},{}\n", row % 7, late(row), row % 2)).collect::<String>(),
    );
    let expected = scratch.json("eval late.csv --target y --categorical late --threads 1");
    for threads in [1, 2, 5] {
        assert_eq!(scratch.json(&format!("eval late.csv --target y --threads {threads}")), expected);
    }
}

#[test]
fn vw_text_and_libsvm_mean_what_they_say() {
    let scratch = Scratch::default();
    let file = |name: &str, line: &dyn Fn(i32, i32, i32) -> String| {
        scratch.write(
            name,
            (0..500).map(|row| line(row % 2 * 2 - 1, row % 7, row % 5) + "\n").collect::<String>(),
        );
        let report = scratch.json(&format!("eval {name}"));
        assert_eq!(report["learned"], 500);
        report["fingerprint"].clone()
    };
    let plain = file("a.vw", &|y, a, b| format!("{y} |n a:{} b:{b} w{a} k={b}", 2 * a));
    assert_eq!(
        file("b.vw", &|y, a, b| format!("{y:+} 1 0 'tag|n  k:{b}x:0 w{a}\tb:{b} a:{a} a:{a} ")
            .replace(&format!("k:{b}x:0"), &format!("k={b}"))),
        plain
    );
    assert_eq!(
        file("c.vw", &|y, a, b| format!("{y}.0 tag|n:2 a:{a} |n w{a} k={b} b:{b}").replace(" b:0", "")),
        plain
    );
    let indexed = file("d.vw", &|y, a, b| format!("{y} | 0:{a} 1:{b}"));
    assert_eq!(file("e.vw", &|y, a, b| format!("{y} | :{a} :{b}")), indexed);
    assert_eq!(file("f.txt", &|y, a, b| format!("{y} qid:3 0:{a} 1:{b} # why")), indexed);
}
