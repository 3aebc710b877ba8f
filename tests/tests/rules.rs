//! Rules per column: what breaks one is a rejected row, and teaches nothing.

use eddy_tests::Scratch;

const GOOD: &str = "amount,source,y\n0,web,1\n100,app,0\n7,,1\n8,web,0\n9,app,1\n";
const BAD: &str = "100.5,web,1\n,app,0\n3,fax,1\n";
const RULES: &str = "--rule amount=0..100 --rule amount=required --rule source=web|app";

#[test]
fn a_row_that_breaks_a_rule_is_rejected_with_the_reason() {
    let scratch = Scratch::default();
    scratch.write("good.csv", GOOD);
    scratch.write("all.csv", format!("{GOOD}{BAD}"));
    let told = scratch.ok(&format!("learn m all.csv --target y {RULES}")).stderr;
    for reason in ["line 7: `amount` is `100.5`", "line 8: `amount` is missing", "must be one of web, app"] {
        assert!(told.contains(reason), "{told}");
    }
    assert_eq!(scratch.fingerprint("status m"), scratch.fingerprint("eval good.csv --target y"));

    scratch.write("all.jsonl", "{\"amount\":-1,\"y\":1}\n{\"amount\":1,\"y\":1}\n{\"amount\":2,\"y\":0}\n");
    assert_eq!(scratch.json("learn m all.jsonl")["rejected"], 4);
}

#[test]
fn a_later_rule_replaces_that_columns_alone() {
    let scratch = Scratch::default();
    scratch.write("all.csv", format!("{GOOD}{BAD}"));
    scratch.ok(&format!("learn m all.csv --target y {RULES}"));
    assert_eq!(scratch.json("learn m all.csv --again --rule amount=")["rejected"], 3 + 1);
    assert_eq!(scratch.json("learn m all.csv --again")["rejected"], 3 + 1 + 1);
}

#[test]
fn a_rule_that_cannot_hold_is_refused() {
    let scratch = Scratch::default();
    scratch.write("a.csv", GOOD);
    for (rule, words) in [
        ("amount=9..1", "no number lies"),
        ("source=0..1", "not numeric"),
        ("amount=a|b", "allows words"),
        ("amonut=required", "did you mean `amount`"),
        ("amount=big", "expected a range"),
    ] {
        scratch.fails(&format!("eval a.csv --target y --rule {rule}"), 2, words);
    }
}
