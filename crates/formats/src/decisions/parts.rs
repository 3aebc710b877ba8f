//! Where a line of JSON keeps the parts of a decision, in Eddy's own words and in DSJSON's.

use eddy_core::offers::{Decision, Offers};

use super::features::{Dialect, flatten};
use super::offering::{Offering, Outcome, refuse, within_limit};
use super::tree::Json;
use super::{ACTION, ID, PROBABILITY, REWARD};
use crate::sink::Refusal;
use crate::vw::WEIGHT;
use crate::write::NOTES;

/// Marks one of Eddy's own lines whose features are to be read as DSJSON's are.
pub const LOOSE: &str = "_loose";
/// Holds what DSJSON has no key for.
pub const EXTRAS: &str = "_eddy";
const RESERVED: [&str; 5] = [ACTION, REWARD, PROBABILITY, ID, WEIGHT];

/// Where a line keeps its parts.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    pub line: Json<'a>,
    pub context: Option<Json<'a>>,
    pub actions: Option<Json<'a>>,
    /// The object with the keys of Eddy's own.
    pub own: Option<Json<'a>>,
    pub is_dsjson: bool,
    pub is_loose: bool,
    /// Eddy has answered it already, so it is too late to refuse a value for not fitting a column.
    pub is_answered: bool,
}

impl<'a> Parts<'a> {
    /// `None` for a table's row.
    pub fn of(line: Json<'a>) -> Option<Self> {
        if let Some((context, actions)) =
            line.get("c").and_then(|context| Some((context, context.get("_multi")?)))
        {
            let (context, actions, own) = (Some(context), Some(actions), line.get(EXTRAS));
            return Some(Self {
                line,
                context,
                actions,
                own,
                is_dsjson: true,
                is_loose: true,
                is_answered: false,
            });
        }
        let (actions, is_loose) = (Some(line.get("actions")?), line.get(LOOSE).is_some());
        Some(Self {
            line,
            context: line.get("context"),
            actions,
            own: Some(line),
            is_dsjson: false,
            is_loose,
            is_answered: line.get("decided").is_some(),
        })
    }

    #[inline(always)]
    pub fn own(&self, key: &str) -> Option<Json<'a>> {
        self.own?.get(key)
    }

    /// What the decision led to. It is always in Eddy's own words.
    pub fn next(&self) -> Option<Self> {
        let line = self.own("next")?;
        let (context, actions, is_loose) =
            (line.get("context"), line.get("actions"), self.is_loose && !self.is_dsjson);
        Some(Self { line, context, actions, own: None, is_dsjson: false, is_loose, ..*self })
    }

    /// Visits the context's values, each with its column's name and whether it is a tag.
    pub fn each_value(
        &self,
        mut visit: impl FnMut(&str, Json, bool) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let Some(context) = self.context else { return Ok(()) };
        if !(context.is_object() || self.is_loose && context.is_list()) {
            return refuse("its context is not an object");
        }
        let dialect = if self.is_loose { Dialect::Loose } else { Dialect::Tags };
        let is_reserved = |name: &str| {
            name.starts_with(['_', 'a', 'p', 'r']) && RESERVED.iter().chain(&NOTES).any(|one| *one == name)
        };
        flatten(
            context,
            dialect,
            (&mut String::new(), &mut Default::default()),
            &mut |name, value, is_tag| match is_reserved(name) {
                true => visit(&format!("context.{name}"), value, is_tag),
                false => visit(name, value, is_tag),
            },
        )
    }

    pub fn id(&self) -> Option<Json<'a>> {
        self.line.get(if self.is_dsjson { "EventId" } else { "id" })
    }

    pub fn weight(&self) -> Result<Option<f64>, Refusal> {
        match (number(self.line, "pdrop")?.filter(|&dropped| dropped != 0.0), self.own) {
            (Some(dropped @ 0.0..1.0), _) => Ok(Some(1.0 / (1.0 - dropped))),
            (Some(_), _) => refuse("`pdrop` must be at least 0, and below 1"),
            (None, own) => own.map_or(Ok(None), |own| number(own, WEIGHT)),
        }
    }
}

#[inline(always)]
pub fn number(object: Json, key: &str) -> Result<Option<f64>, Refusal> {
    let read = |value: Json| match value.number() {
        Some(number) => within_limit(key, number),
        None => refuse(format!("`{key}` is not a number")),
    };
    object.get(key).map(read).transpose()
}

pub fn label_of_dsjson(
    line: Json,
    offering: &Offering,
    offers: &mut Offers,
    decision: &mut Decision,
    outcome: &mut Outcome,
) -> Result<(), Refusal> {
    let actions = offering.actions(offers);
    let count = actions.len() as f64;
    let place =
        |place: f64| Some(place as u32).filter(|_| (0.0..count).contains(&place) && place.fract() == 0.0);
    // `a` counts from 1 and has the shown action first, and `p` follows it.
    let ranked =
        || line.get("a").into_iter().flat_map(Json::items).map(|action| action.number().map(|a| a - 1.0));
    for (action, chance) in ranked().zip(line.get("p").into_iter().flat_map(Json::items)) {
        action.and_then(place).inspect(|&place| actions[place as usize].chance = chance.number());
    }
    let from_one = number(line, "_label_Action")?.map(|action| action - 1.0);
    let Some(shown) = number(line, "_labelIndex")?.or(from_one).or(ranked().next().flatten()) else {
        outcome.reward = number(line, "_label_cost")?;
        return Ok(());
    };
    let Some(shown) = place(shown) else {
        return refuse("the action that it says was shown is not in `_multi`");
    };
    let action = &actions[shown as usize];
    let reward = number(line, "_label_cost")?.map(|cost| action.cost.unwrap_or(0.0) - cost);
    let is_skipped = line.get("_skipLearn").and_then(Json::flag) == Some(true);
    decision.shown = Some(shown);
    outcome.reward = outcome.reward.or(reward).filter(|_| !is_skipped);
    outcome.probability = number(line, "_label_probability")?.or(action.chance);
    Ok(())
}
