//! From a spec to its learner. A name is an entry's, or a chain such as `pca+self-training+tree`, in
//! which each link but the last puts unlabelled rows to use for what follows it.

use super::part::Part;
use super::per_label::PerLabel;
use super::self_training::{SelfTraining, USUAL_BASE};
use super::staged::Staged;
use super::{Built, Entry, REGISTRY, Supervision, find, restore};
use crate::batch::{self, Scheduled, Update};
use crate::codec::{self, CodecError};
use crate::settings::{SettingInfo, Settings, listed};
use crate::spec::{Kind, Spec, SpecError, Task};

const MOST_LINKS: usize = 4;

impl Entry {
    fn is_stage(&self) -> bool {
        self.tasks.contains(&Task::Reduce)
    }
}

fn links(name: &str) -> Result<Vec<&'static Entry>, SpecError> {
    let mut links = name.split('+').map(find).collect::<Result<Vec<_>, _>>()?;
    if links.last().is_some_and(|last| last.supervision == Supervision::SemiSupervised) {
        links.push(find(USUAL_BASE)?);
    }
    let leads = |link: &&Entry| link.is_stage() || link.supervision == Supervision::SemiSupervised;
    match &links[..] {
        [_] => Ok(links),
        [first @ .., last]
            if first.iter().all(leads)
                && last.supervision == Supervision::Supervised
                && first.len() < MOST_LINKS =>
        {
            Ok(links)
        }
        _ => {
            let leaders = listed(REGISTRY.iter().filter(leads).map(|entry| entry.name));
            let wanted =
                format!("one learner, or a supervised one after some of {leaders}, as in `pca+linear`");
            Err(SpecError::BadValue { key: "learner".into(), value: name.into(), wanted })
        }
    }
}

/// The first is the one that it has when none is named.
pub fn tasks_of(name: &str) -> Result<Vec<Task>, SpecError> {
    let links = links(name)?;
    let (first, last) = links.split_at(links.len() - 1);
    let is_open = |task: &Task| first.iter().all(|link| link.is_stage() || link.tasks.contains(task));
    Ok(last[0].tasks.iter().copied().filter(is_open).collect())
}

pub fn settings_of(name: &str) -> Result<Vec<SettingInfo>, SpecError> {
    let mut settings = Vec::<SettingInfo>::new();
    for setting in links(name)?.iter().flat_map(|link| link.settings) {
        if settings.iter().all(|known| known.key != setting.key) {
            settings.push(*setting);
        }
    }
    Ok(settings)
}

/// Those of the online learner, or of its batch fit.
pub fn settings_under(name: &str, update: Update) -> Result<Vec<SettingInfo>, SpecError> {
    let online = settings_of(name)?;
    let mut settings = if update == Update::Online { online } else { batch::find(name)?.settings() };
    settings.retain(|setting| setting.key != "window" || !matches!(update, Update::Frozen(_)));
    Ok(settings)
}

/// What a spec's learner is built and restored by.
pub fn stored_name(spec: &Spec) -> &str {
    if spec.update == Update::Online { &spec.learner } else { batch::STORED_NAME }
}

/// It rises whenever that of any link does.
pub fn revision(name: &str) -> Result<u32, SpecError> {
    Ok(links(name)?.iter().map(|link| link.revision).sum())
}

/// Whether its answers come with values for the missing numbers.
pub fn restores(name: &str) -> bool {
    find(name).is_ok_and(|entry| entry.supervision == Supervision::SelfSupervised)
}

/// Whether its rows need no target.
pub fn learns_unlabelled(spec: &Spec) -> bool {
    links(&spec.learner).is_ok_and(|links| links[0].supervision != Supervision::Supervised)
}

/// How many coordinates its answers have.
pub fn dimensions(spec: &Spec) -> usize {
    Some(spec)
        .filter(|spec| spec.task == Task::Reduce)
        .and_then(|spec| Part::new(stored_name(spec), spec).ok())
        .map_or(0, |stage| stage.dimensions())
}

pub fn default_for(task: Task) -> &'static str {
    REGISTRY.iter().find(|entry| entry.tasks[0] == task).unwrap_or(&REGISTRY[0]).name
}

pub fn build(spec: &Spec) -> Built<SpecError> {
    let (name, tasks) = (spec.learner.as_str(), tasks_of(&spec.learner)?);
    if !tasks.contains(&spec.task) {
        let able =
            listed(REGISTRY.iter().filter(|entry| entry.tasks.contains(&spec.task)).map(|entry| entry.name));
        let tasks = listed(tasks.iter().map(|task| task.name()));
        return Err(SpecError::WrongTask { learner: name.into(), tasks, task: spec.task, able });
    }
    let owner =
        if spec.update == Update::Online { name } else { &format!("{name} --update {}", spec.update) };
    Settings::of(owner, &settings_under(name, spec.update)?, spec)?;
    let name = stored_name(spec);
    if spec.task != Task::Multilabel {
        return assemble(name, spec);
    }
    let classifier = Part::new(name, &Spec { task: Task::Classify, ..spec.clone() })?;
    Ok(Box::new(PerLabel::new(classifier, spec.columns_of(Kind::Target).count())))
}

/// For a name and a spec that have been checked.
pub(super) fn assemble(name: &str, spec: &Spec) -> Built<SpecError> {
    if name == batch::STORED_NAME {
        return Ok(Box::new(Scheduled::new(spec)?));
    }
    let (first, rest) = name.split_once('+').unzip();
    let entry = find(first.unwrap_or(name))?;
    let settings = Settings::of_part(entry.settings, spec);
    match rest.map(|rest| Part::new(rest, spec)).transpose()? {
        None => (entry.build)(&settings),
        Some(rest) if entry.is_stage() => {
            Ok(Box::new(Staged::new(Part::new(entry.name, spec)?, settings.flag("keep")?, rest)))
        }
        Some(rest) => Ok(Box::new(SelfTraining::over(&settings, rest)?)),
    }
}

pub fn restore_whole(name: &str, task: Task, bytes: &[u8]) -> Built<CodecError> {
    if task == Task::Multilabel { restore::<PerLabel>(bytes) } else { restore_part(name, bytes) }
}

pub(super) fn restore_part(name: &str, bytes: &[u8]) -> Built<CodecError> {
    if name == batch::STORED_NAME {
        return restore::<Scheduled>(bytes);
    }
    let first = name.split_once('+').map(|(first, _)| first);
    match find(first.unwrap_or(name)).map_err(codec::malformed)? {
        entry if entry.is_stage() && first.is_some() => restore::<Staged>(bytes),
        entry => (entry.restore)(bytes),
    }
}
