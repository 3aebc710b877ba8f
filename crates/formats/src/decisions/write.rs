//! Decisions as lines of JSON: Eddy's own, which read back the same, and DSJSON.

use std::io::{self, Write};

use eddy_core::offers::Action;
use eddy_core::{Block, Kind};
use serde_json::{Map, Value as Json, json};

use super::parts::EXTRAS;
use super::{ACTION, ID, PROBABILITY, REWARD};
use crate::vw::WEIGHT;
use crate::write::{SPARSE, Value, sparse_features, value};

type Object = Map<String, Json>;

fn number(number: f64) -> Json {
    json!(Value::Number(number))
}

/// An object of the members that are not null.
fn object<const N: usize>(members: [(&str, Json); N]) -> Object {
    members
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key.into(), value))
        .collect()
}

fn cells(block: &Block, row: usize, wanted: impl Fn(&str, Kind) -> bool) -> Object {
    let columns = block.layout.columns().filter(|(column, _)| wanted(&column.name, column.kind));
    columns
        .filter_map(|(column, place)| Some((column.name.clone(), json!(value(block, row, place)?))))
        .collect()
}

fn columns_of_context(block: &Block, row: usize) -> Object {
    let is_role = |kind| {
        matches!(kind, Kind::Target | Kind::Action | Kind::Probability | Kind::Weight | Kind::Baseline)
    };
    cells(block, row, |name, kind| !is_role(kind) && name != ID)
}

/// A row's features, as a request would give them.
pub fn context(block: &Block, row: usize) -> Json {
    let (mut context, sparse) = (columns_of_context(block, row), sparse_features(block, row));
    context.extend((!sparse.is_empty()).then(|| (SPARSE.into(), json!(sparse))));
    context.into()
}

/// The categories under one name make a list if `lists` allows. VW reads none of strings.
fn features(block: &Block, action: &Action, lists: bool) -> Object {
    let mut features = Object::new();
    for (name, size) in block.offers.features_of(action) {
        let name = block.offers.name(name);
        let is_plain = |text: &str| !text.is_empty() && text.trim() == text;
        let pair =
            name.split_once('=').filter(|(key, word)| size.is_nan() && is_plain(key) && is_plain(word));
        match (pair, pair.and_then(|(key, _)| features.get_mut(key))) {
            (Some((key, word)), None) => drop(features.insert(key.into(), word.into())),
            (Some((_, word)), Some(Json::Array(words))) => words.push(word.into()),
            (Some((_, word)), Some(first @ Json::String(_))) if lists => *first = json!([first, word]),
            _ => {
                // A name that is taken gets a space after it, which reading trims.
                let mut key = name.to_string();
                while features.contains_key(&key) {
                    key.push(' ');
                }
                features.insert(key, if size.is_nan() { true.into() } else { number(size) });
            }
        }
    }
    features
}

fn actions(block: &Block, row: usize) -> Json {
    let action = |action: &Action| {
        let (id, features) =
            (action.id.map(|id| block.offers.name(id as usize)), features(block, action, true));
        let features = Some(features).filter(|features| !features.is_empty());
        object([("id", json!(id)), ("features", json!(features)), ("cost", json!(action.cost.map(number)))])
    };
    let actions: Vec<_> = block.offers.actions_of(row).iter().map(action).collect();
    json!(Some(actions).filter(|actions| !actions.is_empty()))
}

fn id(block: &Block, row: usize) -> Json {
    json!(block.layout.place(ID).and_then(|place| value(block, row, place)))
}

/// The keys that DSJSON has no counterpart of.
fn extras(block: &Block, row: usize) -> Object {
    let decision = block.offers.decision(row);
    let named = |place: Option<u32>| json!(place.map(|place| block.offers.id(row, place as usize)));
    let next = decision.next.zip(block.next.as_deref()).map(|(row, next)| {
        object([
            ("context", context(&next.block, row as usize)),
            ("actions", actions(&next.block, row as usize)),
        ])
    });
    object([
        ("worse", named(decision.worse)),
        ("baseline_action", named(decision.baseline)),
        ("rollout", json!(decision.rollout.map(number))),
        ("slot", json!(Some(decision.slot).filter(|&slot| slot > 0))),
        ("next", json!(next)),
        (WEIGHT, json!(Some(block.weight(row)).filter(|&weight| weight != 1.0))),
        ("decided", json!(decision.decided)),
    ])
}

fn chances(block: &Block, row: usize) -> Option<Vec<f64>> {
    block
        .offers
        .actions_of(row)
        .iter()
        .map(|action| action.chance)
        .collect::<Option<_>>()
        .filter(|all: &Vec<_>| !all.is_empty())
}

/// A row that lists its actions, as the members of one of Eddy's own lines.
pub(crate) fn members(block: &Block, row: usize) -> Object {
    let mut line = object([
        ("id", id(block, row)),
        ("context", context(block, row)),
        ("actions", actions(block, row)),
        (ACTION, json!(block.action(row).map(String::from_utf8_lossy))),
        (PROBABILITY, json!(block.probability(row))),
        (REWARD, json!(block.target(row).map(number))),
        ("probabilities", json!(chances(block, row))),
    ]);
    line.extend(extras(block, row));
    line
}

/// `known` are the actions of the rows that list none.
pub fn dsjson_line(out: &mut impl Write, block: &Block, row: usize, known: &[String]) -> io::Result<()> {
    let described = |id: Option<&str>, cost: Option<f64>, features: Object| {
        // To VW a tag is only a note, so the id is a feature too, as in Personalizer's logs.
        let identity = id.filter(|_| !features.contains_key("i")).map(|id| json!({ "id": id }));
        let mut action = object([("_tag", json!(id)), ("_cost", json!(cost)), ("i", json!(identity))]);
        action.extend(features);
        action
    };
    let (listed, mut shown) =
        (block.offers.actions_of(row), block.offers.decision(row).shown.map(|at| at as usize));
    let mut multi: Vec<_> = (listed.iter())
        .map(|one| {
            described(
                one.id.map(|id| block.offers.name(id as usize)).as_deref(),
                one.cost,
                features(block, one, false),
            )
        })
        .collect();
    let mut extras = extras(block, row);
    if listed.is_empty() {
        multi.extend(known.iter().map(|id| described(Some(id), None, Object::new())));
        let place_of = |action: Option<&[u8]>| known.iter().position(|id| Some(id.as_bytes()) == action);
        shown = place_of(block.action(row));
        extras.extend(
            place_of(block.baseline_action(row)).map(|rule| ("baseline_action".into(), json!(known[rule]))),
        );
    }
    // Adding a cost back to the label would not always give the same bits.
    extras.extend(
        block
            .target(row)
            .filter(|&gross| Some(gross) != block.net_reward(row))
            .map(|gross| (REWARD.into(), json!(gross))),
    );
    let ranked: Vec<_> =
        shown.into_iter().chain((0..multi.len()).filter(|&place| Some(place) != shown)).collect();
    let chances =
        chances(block, row).map(|chances| ranked.iter().map(|&place| chances[place]).collect::<Vec<_>>());
    let mut context = columns_of_context(block, row);
    context.extend(sparse_features(block, row).into_iter().map(|(name, size)| (name.into(), json!(size))));
    context.insert("_multi".into(), json!(multi));
    let line = object([
        ("_label_cost", json!(block.net_reward(row).map(|reward| 0.0 - reward))),
        ("_label_probability", json!(block.probability(row))),
        ("_label_Action", json!(shown.map(|place| place + 1))),
        ("_labelIndex", json!(shown)),
        ("_skipLearn", json!(block.target(row).is_none().then_some(true))),
        ("Timestamp", json!(block.offers.decision(row).decided)),
        ("Version", "1".into()),
        ("EventId", id(block, row)),
        ("a", json!(shown.map(|_| ranked.iter().map(|place| place + 1).collect::<Vec<_>>()))),
        ("c", context.into()),
        ("p", json!(chances.filter(|_| shown.is_some()))),
        (EXTRAS, json!(Some(extras).filter(|extras| !extras.is_empty()))),
    ]);
    serde_json::to_writer(&mut *out, &line)?;
    out.write_all(b"\n")
}
