//! `eddy explore` finds what was planted in a stream, and says so when nothing was.

use eddy_core::random::Random;
use eddy_tests::{Scratch, Value, json};

const REPORT: &str = "eddy-explore.html";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

/// Writes `a.csv`.
fn with_rows(header: &str, rows: usize, mut row: impl FnMut(usize, &mut Random) -> String) -> Scratch {
    let (scratch, mut random) = (Scratch::default(), Random::new(3));
    let lines: String = (0..rows).map(|index| row(index, &mut random) + "\n").collect();
    scratch.write("a.csv", format!("{header}\n{lines}"));
    scratch
}

/// Three kinds of parcel that differ in size, with a price that is large and means nothing.
fn parcels(rows: usize) -> Scratch {
    with_rows("id,length,width,depth,price,kind", rows, |index, random| {
        let (kind, size) = random.pick(&[
            (3.0, ("box", [30.0, 30.0, 30.0])),
            (2.0, ("tube", [90.0, 10.0, 10.0])),
            (1.0, ("flat", [60.0, 60.0, 5.0])),
        ]);
        let [length, width, depth] = size.map(|side| side + random.normal());
        format!(
            "{},{length:.1},{width:.1},{depth:.1},{:.0},{kind}",
            index + 1,
            5000.0 + 900.0 * random.normal()
        )
    })
}

#[test]
fn planted_clusters_are_found_described_and_mapped() {
    let scratch = parcels(300);
    let found = scratch.json("explore a.csv --target kind");
    for method in ["kmeans", "hierarchical", "dbscan"] {
        assert_eq!(found["clusterings"][method]["clusters"], 3, "{method}");
        let ari = number(&found["clusterings"][method]["ari"]);
        // DBSCAN calls the cheapest and the dearest noise.
        assert!(ari > if method == "dbscan" { 0.85 } else { 0.99 }, "{method}: {ari}");
    }
    let kmeans = &found["clusterings"]["kmeans"];
    assert_eq!((&kmeans["elbow"], &kmeans["better_than_chance"]), (&json!(3), &json!(true)));
    let tubes = &kmeans["segments"][1];
    assert_eq!(tubes["target"], "tube (100%)");
    assert!((number(&tubes["means"]["length"]) - 90.0).abs() < 0.5);
    assert!(tubes["traits"][0].as_str().unwrap().starts_with("length 90 against "), "{tubes}");
    assert!(["tsne", "umap"].iter().all(|map| number(&found["maps"][map]["trustworthiness"]) > 0.95));
    assert_eq!(found["features"], json!(["length", "width", "depth", "price"]));
    assert_eq!((&found["sampled"], &found["left_out"][0]["column"]), (&json!(false), &json!("id")));
    // Three maps twice, the elbow, the silhouettes and the dendrogram.
    assert_eq!(scratch.read(REPORT).matches("role=\"img\"").count(), 9);

    let unscaled = scratch.json("explore a.csv --target kind --clusters 3 --no-scale");
    assert!(number(&unscaled["clusterings"]["kmeans"]["ari"]) < 0.05);
    assert!(number(&unscaled["maps"]["pca"]["explained_variance"][0]) > 0.99);
}

#[test]
fn dbscan_follows_rings_that_k_means_cuts_across() {
    let scratch = with_rows("x,y,ring", 500, |index, random| {
        let (angle, radius) =
            (std::f64::consts::TAU * index as f64 / 500.0, [1.0, 3.0][index % 2] + 0.05 * random.normal());
        format!("{},{},{}", radius * angle.cos(), radius * angle.sin(), index % 2)
    });
    let found = &scratch.json("explore a.csv --target ring --clusters 2")["clusterings"];
    assert!(
        number(&found["dbscan"]["ari"]) > 0.9 && number(&found["kmeans"]["ari"]) < 0.2,
        "{}",
        found["dbscan"]
    );
}

#[test]
fn it_says_when_clusters_are_no_better_than_chance() {
    let scratch = with_rows("spend,visits,channel,note", 300, |_, random| {
        let shared = random.normal();
        let [spend, visits] = [(); 2].map(|()| (shared + 0.4 * random.normal()).exp());
        let note: Vec<_> = (0..8).map(|_| format!("word{}", random.below(60))).collect();
        format!(
            "{spend},{visits},{},{}",
            random.pick(&[(1.0, "web"), (1.0, "app"), (1.0, "shop")]),
            note.join(" ")
        )
    });
    for ignored in ["channel,note", "note", "spend,visits,channel"] {
        let summary = scratch.ok(&format!("explore a.csv --ignore {ignored}")).stdout;
        assert!(summary.contains("no better than chance"), "{summary}");
        assert!(scratch.read(REPORT).contains("no better than chance"));
    }
}

#[test]
fn text_is_described_by_its_leading_words() {
    let topics = ["parcel late courier van depot tracking", "refund card charged invoice bank twice"];
    let scratch = with_rows("message,topic", 200, |index, random| {
        let words: Vec<_> = topics[index % 2].split(' ').collect();
        let said: Vec<_> =
            (0..4).map(|_| format!("the {} x{}", words[random.below(6)], random.below(80))).collect();
        format!("{},{}", said.join(" "), index % 2)
    });
    let kmeans = &scratch.json("explore a.csv --target topic --clusters 2")["clusterings"]["kmeans"];
    assert!(number(&kmeans["ari"]) > 0.95 && kmeans["better_than_chance"] == true);
    for segment in list(&kmeans["segments"]) {
        let words = list(&segment["words"]["message"]);
        assert!(
            words.len() == 6
                && topics.iter().any(|topic| words.iter().all(|word| topic.contains(word.as_str().unwrap())))
        );
    }
}

#[test]
fn a_rule_has_the_figures_worked_by_hand_however_baskets_are_written() {
    let kinds: [(usize, &[&str]); 5] = [
        (15, &["tea", "lemon", "honey"]),
        (5, &["lemon", "tea", "tea"]),
        (20, &["tea", "oat milk"]),
        (20, &["lemon"]),
        (40, &["oat milk"]),
    ];
    let baskets: Vec<_> = kinds.iter().flat_map(|&(count, items)| vec![items; count]).collect();
    let scratch = Scratch::default();
    let mut files =
        vec![("a.jsonl", baskets.iter().map(|items| format!("{}\n", json!({ "items": items }))).collect())];
    for (name, separator) in [("bar.csv", "|"), ("semicolon.csv", "; "), ("comma.csv", ",")] {
        let rows =
            (1..).zip(&baskets).map(|(basket, items)| format!("{basket},\"{}\"\n", items.join(separator)));
        files.push((name, format!("basket,items\n{}", rows.collect::<String>())));
    }
    for (name, text) in files {
        scratch.write(name, text);
        let found = scratch.json(&format!("explore {name} --baskets items"));
        let expected = json!({
            "antecedent": ["lemon", "tea"], "consequent": ["honey"],
            "support": 0.15, "confidence": 0.75, "lift": 5.0, "rows": 15, "better_than_chance": true,
        });
        assert_eq!(found["rules"][0], expected, "{name}");
        // Honey alone already gives tea every time.
        assert!(list(&found["rules"]).iter().all(|rule| rule["antecedent"] != json!(["honey", "lemon"])));
    }
    assert_eq!(scratch.json("explore bar.csv --baskets items --min-support 0.21")["rules"], json!([]));
}

#[test]
fn among_categories_only_a_planted_rule_is_better_than_chance() {
    let scratch = with_rows("town,day,plan,gift", 600, |_, random| {
        let [town, day, plan] = [8, 7, 2].map(|values| random.below(values));
        format!("t{town},d{day},p{plan},{}", u8::from(random.chance(if town == 3 { 0.95 } else { 0.1 })))
    });
    let found = scratch.json("explore a.csv --sample 100");
    let (sure, doubtful): (Vec<_>, Vec<_>) =
        list(&found["rules"]).iter().partition(|rule| rule["better_than_chance"] == true);
    let is_planted = |rule: &&Value| ["town=t3", "gift=1"].iter().all(|item| rule.to_string().contains(item));
    assert!(!sure.is_empty() && sure.iter().all(is_planted) && doubtful.len() > 10, "{sure:?}");
    assert_eq!(found["rule_rows"], 600);
}

#[test]
fn a_large_input_is_sampled_evenly_and_the_same_for_a_seed() {
    let scratch = parcels(60_000);
    let line = "explore a.csv --sample 100";
    let (found, page) = (scratch.json(line), scratch.read(REPORT));
    assert_eq!(
        (&found["rows"], &found["sampled"], &found["sample_rows"]),
        (&json!(60_000), &json!(true), &json!(100))
    );
    assert!(page.contains("a random sample of 100 of the 60,000 rows"));
    let late = list(&found["events"]).iter().filter(|event| number(event) > 30_000.0).count();
    assert!((35..=65).contains(&late), "{late}");
    assert!(scratch.json(&format!("{line} --simd scalar")) == found && scratch.read(REPORT) == page);
    assert_ne!(scratch.json(&format!("{line} --seed 1"))["events"], found["events"]);
}

#[test]
fn a_models_quarantined_events_are_marked_however_rare() {
    let scratch = parcels(3000);
    scratch.ok("learn parcels a.csv --target kind --ignore id --guard off");
    scratch.ok("quarantine parcels --events 101-103");
    let found = scratch.json("explore parcels --sample 100");
    assert_eq!((&found["quarantined"], &found["quarantined_events"]), (&json!(3), &json!([101, 102, 103])));
    assert!(number(&found["clusterings"]["kmeans"]["ari"]) > 0.95);
    let page = scratch.read(REPORT);
    let marks = page.split(r#"<path class="flag"#).nth(1).unwrap().split('>').next().unwrap();
    assert_eq!(marks.matches('M').count(), 3);
    scratch.fails("explore parcels --text kind", 2, "keep the types");

    let server = scratch.serve("");
    assert!(
        scratch.json(&format!("explore parcels --sample 100 --store elsewhere --server {}", server.url()))
            == found
    );
}

#[test]
fn users_text_stays_text() {
    let scratch = with_rows("<script>x,<img src=y>,<u>", 60, |index, random| {
        format!("{},<b>\u{1b}{},<s>{}", (index % 2 * 9) as f64 + random.normal(), index % 2, index % 2)
    });
    let summary = scratch.ok("explore a.csv --target <u> --report out/<em>.html").stdout;
    let page = scratch.read("out/<em>.html");
    let (page, _own_scripts) = page.rsplit_once("</main>").unwrap();
    assert!(page.contains("&lt;img src=y&gt;=&lt;b&gt;") && !summary.contains('\u{1b}'));
    assert!(
        !["<script", "<img", "<b>", "<u>", "<s>", "\u{1b}", "://"].iter().any(|markup| page.contains(markup))
    );
}

#[test]
fn small_and_odd_inputs_are_explored_as_far_as_they_go() {
    let scratch = Scratch::default();
    for (text, words) in [
        ("x,y\n1,2\n2,4\n9,1\n".into(), "too few rows"),
        ("x,y\n1e99,2\n-1e99,\n,1\n3,1e-99\noops,1,2\n".into(), "1 rejected row"),
        (format!("x\n{}", "1\n5\n".repeat(20)), "2 clusters"),
        (format!("x,y\n{}", "1,a\n5,b\n7,b\n".repeat(9)), "3 distinct clusters"),
        ("1 |a x y\n-1 |a y z:2\n1 |a x\n".repeat(9), "3 features"),
    ] {
        let outcome = scratch.run_with_input("explore -", &text);
        assert!(outcome.code == Some(0) && outcome.stdout.contains(words), "{text}\n{outcome:#?}");
        assert!(!scratch.read(REPORT).contains("NaN"), "{text}");
    }
}

#[test]
fn what_cannot_be_explored_is_refused_with_the_cause() {
    let scratch = parcels(5);
    scratch.write("two.csv", "x\n1\n5\n");
    scratch.write("flat.csv", "x,name\n1,ann\n1,bo\n1,cy\n");
    for (line, words) in [
        ("two.csv", "need 3 rows, and it has 2 usable rows"),
        ("a.csv --clusters 5", "5 clusters need 6 rows"),
        ("a.csv --clusters 1", "2..=50"),
        ("flat.csv", "x (constant); name (its values hardly repeat)"),
        ("a.csv --target kinds", "did you mean `kind`?"),
        ("a.csv --baskets items", "`items`"),
        ("a.csv --report a.csv", "would overwrite the input"),
        ("nothing", "nothing"),
    ] {
        scratch.fails(&format!("explore {line}"), 2, words);
    }
    assert!(!scratch.path(REPORT).exists());
}
