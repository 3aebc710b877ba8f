//! Makes a decision, and turns one whose window has closed into events.
//!
//! Both go through a line of JSON, so a request is read just as a log's row is.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use eddy_core::bandit::Terms;
use eddy_core::offers::MAX_SLOTS;
use eddy_core::{Batch, Model, Spec, Task};
use eddy_formats::decisions::LOOSE;
use eddy_formats::write::shortened;
use eddy_formats::{Chunk, MAX_ROW_BYTES, Parser};
use jiff::Timestamp;
use serde::ser::{SerializeMap, Serializer};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::windows::Feedback;
use crate::{Ask, Error, Next, Preference, unusable};

const MAX_ID_BYTES: usize = 1024;

/// An [`Ask`] whose JSON is text on one line.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    context: String,
    actions: Vec<String>,
    /// Its features are to be read as Personalizer's.
    pub is_loose: bool,
    /// It is learned only if it is activated.
    pub is_deferred: bool,
    /// The ids of actions that were named, and may not be shown.
    pub excluded: Vec<String>,
}

/// One place in a ranked list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Slot {
    action: usize,
    chances: Vec<f64>,
    baseline: Option<usize>,
}

/// It serialises as all that is kept of it; [`answer`](Self::answer) is what an application is told.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub id: String,
    pub question: Question,
    ids: Vec<String>,
    slots: Vec<Slot>,
    is_ranked: bool,
    rollout: Option<f64>,
    pub time: Timestamp,
    pub version: u64,
}

/// A model as it answers, and the means of reading a request for it.
pub struct Server<'a> {
    pub model: &'a Model,
    pub version: u64,
    /// The policy's share now, beside a rule.
    pub rollout: f64,
    pub parser: &'a mut Parser,
    pub batch: &'a mut Batch,
}

fn one_line(value: &impl Serialize) -> Result<String, Error> {
    let text = serde_json::to_string(value).or_else(|error| unusable(error.to_string()))?;
    // In valid JSON a raw line end is only ever space.
    Ok(if text.bytes().fold(false, |any, byte| any | (byte < b' ')) {
        text.replace(['\n', '\r'], " ")
    } else {
        text
    })
}

fn push_all<const N: usize>(line: &mut Vec<u8>, parts: [&str; N]) {
    parts.into_iter().for_each(|part| line.extend_from_slice(part.as_bytes()));
}

fn push_member(line: &mut Vec<u8>, key: &str, value: &impl Serialize) {
    push_all(line, [",\"", key, "\":"]);
    serde_json::to_writer(line, value).expect("numbers and strings are written to memory");
}

/// Unique without a system call for each.
fn fresh_id() -> String {
    static START: LazyLock<[u64; 2]> = LazyLock::new(|| {
        [(); 2].map(|()| getrandom::u64().unwrap_or_else(|_| Timestamp::now().as_nanosecond() as u64))
    });
    static MADE: AtomicU64 = AtomicU64::new(0);
    // Anyone who can reward may also decide, so an id need not be hard to guess.
    format!("{:016x}{:016x}", START[0], START[1].wrapping_add(MADE.fetch_add(1, Ordering::Relaxed)))
}

pub(crate) fn checked_id(id: &str) -> Result<&str, Error> {
    match id.len() {
        1..=MAX_ID_BYTES => Ok(id),
        _ => unusable(format!("an `id` must have from 1 to {MAX_ID_BYTES} bytes")),
    }
}

pub(crate) fn terms_of(spec: &Spec) -> Result<Terms, Error> {
    spec.bandit
        .map_or_else(|| unusable(format!("the model's task is `{}`, not `{}`", spec.task, Task::Decide)), Ok)
}

impl Question {
    pub fn of(context: Option<&impl Serialize>, actions: &[impl Serialize]) -> Result<Self, Error> {
        let actions = actions.iter().map(one_line).collect::<Result<_, _>>()?;
        Ok(Self { context: one_line(&context)?, actions, ..Self::default() })
    }

    /// The start of a line, with the actions at the places that are `offered`.
    fn open_line(&self, line: &mut Vec<u8>, offered: impl Fn(usize) -> bool) {
        push_all(line, ["{\"context\":", &self.context, ",\"actions\":["]);
        for (_, action) in self.actions.iter().enumerate().filter(|(place, _)| offered(*place)) {
            push_all(line, [action, ","]);
        }
        line.pop_if(|last| *last == b',');
        line.push(b']');
        self.is_loose.then(|| push_member(line, LOOSE, &true));
    }
}

impl Server<'_> {
    pub fn terms(&self) -> Result<Terms, Error> {
        terms_of(self.parser.spec())
    }

    fn read(&mut self, what: &str, question: &Question) -> Result<Vec<String>, Error> {
        self.terms()?;
        let mut line = Vec::with_capacity(1024);
        question.open_line(&mut line, |_| true);
        line.extend(b"}\n");
        self.parser.parse(&Chunk::of(&line, 1), &mut self.batch.block);
        let (block, offers) = (&self.batch.block, &self.batch.block.offers);
        match block.rejections.first() {
            Some(rejection) => unusable(format!("{what} cannot be used: {}", rejection.reason)),
            None if offers.actions_of(0).iter().any(|action| action.id.is_none()) => {
                unusable("each action needs an `id`")
            }
            None => Ok((0..question.actions.len()).map(|place| offers.id(0, place).into()).collect()),
        }
    }

    pub fn decide<J: Serialize>(&mut self, ask: &Ask<J>, time: Timestamp) -> Result<Decision, Error> {
        self.answer(Question::of(ask.context.as_ref(), &ask.actions)?, ask, time)
    }

    /// `ask` gives all but the context and the actions.
    pub fn answer<J>(
        &mut self,
        question: Question,
        ask: &Ask<J>,
        time: Timestamp,
    ) -> Result<Decision, Error> {
        let id = ask.id.as_ref().map_or_else(|| Ok(fresh_id()), |id| checked_id(&id.0).map(String::from))?;
        let Some(top) = Some(ask.top.unwrap_or(1)).filter(|top| (1..=MAX_SLOTS).contains(top)) else {
            return unusable(format!("`top` must be from 1 to {MAX_SLOTS}"));
        };
        let ids = self.read("the request", &question)?;
        let place_of = |name: &crate::Name| match ids.iter().position(|id| *id == name.0) {
            Some(place) => Ok((place, self.rollout)),
            None => unusable(format!(
                "`baseline_action` is `{}`, which is not one of the actions",
                shortened(&name.0, 60)
            )),
        };
        let baseline = ask.baseline_action.as_ref().map(place_of).transpose()?;
        self.batch.tokenise();
        let mut cursor = self.model.cursor(self.batch);
        self.model.predict(&mut cursor, 0);
        let drawn = self.model.draw(&cursor, (self.parser.spec().seed, &id), top, baseline).into_iter();
        let slots = drawn
            .map(|one| Slot { action: one.action, chances: one.chances, baseline: one.baseline })
            .collect();
        let (is_ranked, rollout) = (ask.top.is_some(), baseline.map(|(_, share)| share));
        let decision = Decision { id, question, ids, slots, is_ranked, rollout, time, version: self.version };
        match decision.size() > MAX_ROW_BYTES {
            true => unusable(format!(
                "the request's size times `top` is past the limit of {} MiB",
                MAX_ROW_BYTES >> 20
            )),
            false => Ok(decision),
        }
    }

    /// Checks what an action led to now, since nobody is there to tell when its window closes.
    pub(crate) fn check_next<J: Serialize>(&mut self, next: &Next<J>) -> Result<String, Error> {
        let mut question = Question::of(Some(&next.context), next.actions.as_deref().unwrap_or_default())?;
        question.actions.extend(next.actions.is_none().then(|| "0".into()));
        self.read("`next`", &question).and_then(|_| one_line(next))
    }

    /// A preference as an event.
    pub fn line_of<J: Serialize>(&mut self, preference: &Preference<J>) -> Result<Vec<u8>, Error> {
        let Preference { context, better, worse, id } = preference;
        let (question, mut line) = (Question::of(context.as_ref(), &[better, worse])?, Vec::new());
        let ids = self.read("the preference", &question)?;
        question.open_line(&mut line, |_| true);
        push_member(&mut line, "action", &ids[0]);
        push_member(&mut line, "worse", &ids[1]);
        push_member(&mut line, "id", id);
        line.extend(b"}\n");
        Ok(line)
    }
}

impl Decision {
    /// The id of the action to show, or of the first.
    pub fn action(&self) -> &str {
        &self.ids[self.slots[0].action]
    }

    pub fn probability(&self) -> f64 {
        self.slots[0].chances[self.slots[0].action]
    }

    /// Each action's id, with its chance of being shown first.
    pub fn probabilities(&self) -> impl Iterator<Item = (&str, f64)> {
        self.ids.iter().map(String::as_str).zip(self.slots[0].chances.iter().copied())
    }

    /// The actions to show, each with its probability given those above it.
    pub fn ranking(&self) -> impl Iterator<Item = (&str, f64)> {
        self.slots.iter().map(|slot| (&*self.ids[slot.action], slot.chances[slot.action]))
    }

    /// What an application is told, as JSON.
    pub fn answer(&self) -> impl Serialize {
        Answer(self)
    }

    /// About how many bytes its events take.
    pub(crate) fn size(&self) -> usize {
        let actions: usize = self.question.actions.iter().map(|action| action.len() + 20).sum();
        self.slots.len() * (150 + self.question.context.len() + actions)
    }

    /// Appends a line for each slot, and returns how many.
    pub(crate) fn write_events(
        &self,
        feedback: &Feedback,
        default: Option<f64>,
        lines: &mut Vec<u8>,
    ) -> usize {
        for (index, slot) in self.slots.iter().enumerate() {
            let is_offered = |place: usize| self.slots[..index].iter().all(|above| above.action != place);
            let chances: Vec<_> =
                (0..self.ids.len()).filter(|&at| is_offered(at)).map(|at| slot.chances[at]).collect();
            let is_learned = !self.question.is_deferred || feedback.is_activated;
            let reward = feedback.rewards.get(index).copied().flatten().or(default).filter(|_| is_learned);
            self.question.open_line(lines, is_offered);
            push_member(lines, "id", &self.id);
            push_member(lines, "action", &self.ids[slot.action]);
            push_member(lines, "probability", &slot.chances[slot.action]);
            push_member(lines, "probabilities", &chances);
            push_member(lines, "decided", &self.time);
            reward.inspect(|reward| push_member(lines, "reward", reward));
            slot.baseline.inspect(|&rule| push_member(lines, "baseline_action", &self.ids[rule]));
            self.rollout.inspect(|share| push_member(lines, "rollout", share));
            (index > 0).then(|| push_member(lines, "slot", &index));
            let next = feedback.next.iter().filter(|(slot, _)| *slot == index);
            next.filter_map(|(_, text)| serde_json::from_str::<&RawValue>(text).ok())
                .for_each(|next| push_member(lines, "next", &next));
            lines.extend(b"}\n");
        }
        self.slots.len()
    }
}

struct Answer<'a>(&'a Decision);

#[derive(Serialize)]
struct Ranked<'a> {
    action: &'a str,
    probability: f64,
}

impl Serialize for Answer<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (decision, mut object) = (self.0, serializer.serialize_map(None)?);
        object.serialize_entry("id", &decision.id)?;
        object.serialize_entry("action", decision.action())?;
        object.serialize_entry("probability", &decision.probability())?;
        object.serialize_entry("probabilities", &decision.probabilities().collect::<BTreeMap<_, _>>())?;
        if decision.is_ranked {
            let ranking = decision.ranking().map(|(action, probability)| Ranked { action, probability });
            object.serialize_entry("ranking", &ranking.collect::<Vec<_>>())?;
        }
        object.serialize_entry("version", &decision.version)?;
        object.end()
    }
}
