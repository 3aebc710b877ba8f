//! `forest`: the adaptive random forest of Gomes and others (2017).

use serde::{Deserialize, Serialize};

use super::hoeffding::{Growth, Hoeffding};
use super::{Lesson, Teacher};
use crate::detectors::{Adwin, Shift};
use crate::features::{Features, Input};
use crate::findings::{Finding, Glossary};
use crate::learner::{Crew, Example, Job, Learner, Prediction, Target};
use crate::random::Random;
use crate::settings::Settings;
use crate::spec::{SpecError, Task};

/// The mean of the Poisson number of times that a tree counts a row.
const REPEATS: f64 = 6.0;
/// The chances of a false alarm that starts a tree's successor, and of one that puts it in its place.
const WARNING: f64 = 0.01;
const DRIFT: f64 = 0.001;
/// The detectors take this many errors at a time.
const ERRORS_AT_ONCE: usize = 32;
/// How much of its error a tree's vote remembers at each row.
const FADE: f32 = 0.99;

/// Trees that each see the rows in other proportions and choose among other columns. One whose error
/// rises grows a successor, which replaces it if the rise is confirmed. They vote by their recent error.
///
/// An event costs as much as for each tree, and the trees share nothing, so they can learn at the same
/// time. Choose it for accuracy on a table that drifts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Forest {
    teacher: Teacher,
    growth: Growth,
    members: Vec<Member>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Member {
    tree: Hoeffding,
    successor: Option<Hoeffding>,
    record: Record,
}

/// All of a member but its trees.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Record {
    random: Random,
    error: f32,
    /// The mean error over longer, and the errors that the detectors have yet to take.
    usual: f32,
    errors: Vec<f32>,
    warning: Adwin,
    drift: Adwin,
    /// How many successors it has started, and how many trees it has replaced.
    started: usize,
    replaced: usize,
}

fn detector(delta: f64) -> Adwin {
    Adwin::new(delta).expect("a chance")
}

/// A Poisson count against its mean, found with no branch.
#[inline]
fn repeats(random: &mut Random) -> f32 {
    const AT_MOST: [f32; 24] = {
        // The chance of 0 is e^-6.
        let (mut chances, mut chance, mut total, mut count) = ([0.0; 24], 0.002_478_752_176_666_358, 0.0, 0);
        while count < chances.len() {
            total += chance;
            chances[count] = total as f32;
            count += 1;
            chance *= REPEATS / count as f64;
        }
        chances
    };
    let draw = random.uniform() as f32;
    AT_MOST.iter().map(|&chance| u32::from(chance < draw)).sum::<u32>() as f32 / REPEATS as f32
}

impl Member {
    #[inline]
    fn vote(&self) -> f64 {
        let error = f64::from(self.record.error) + 1e-3;
        1.0 / (error * error)
    }

    /// Leaves its answer in `served`, and returns the vote that goes with it.
    #[inline]
    fn learn(&mut self, growth: &Growth, lesson: &Lesson, served: &mut Prediction) -> f64 {
        let (vote, Lesson { question, key }) = (self.vote(), lesson);
        let record = &mut self.record;
        match key.weight * repeats(&mut record.random) {
            0.0 => self.tree.predict(question, served),
            weight => {
                if let Some(successor) = &mut self.successor {
                    successor.learn(growth, lesson, weight, &mut record.random, served);
                }
                self.tree.learn(growth, lesson, weight, &mut record.random, served);
            }
        }
        let error = match question.task {
            Task::Classify => f32::from(u8::from(served.class() != Some(key.label as usize))),
            _ => ((served.value - key.label).abs() / (2.0 * key.deviation + 1e-300)).min(1.0) as f32,
        };
        record.error = record.error * FADE + (1.0 - FADE) * error + 1e-9;
        record.errors.push(error);
        if record.errors.len() == ERRORS_AT_ONCE {
            self.review(question.task);
        }
        vote
    }

    #[inline(never)]
    fn review(&mut self, task: Task) {
        let record = &mut self.record;
        let mean = record.errors.iter().sum::<f32>() / ERRORS_AT_ONCE as f32;
        let suspects = mean > record.usual + 2.0 * (record.usual / ERRORS_AT_ONCE as f32).sqrt();
        record.usual += 0.05 * (mean + 1e-9 - record.usual);
        if record.warning.update_all(&record.errors, suspects) == Some(Shift::Up) {
            (self.successor, record.warning) = (Some(Hoeffding::new(task)), detector(WARNING));
            record.started += 1;
        }
        if record.drift.update_all(&record.errors, suspects) == Some(Shift::Up) {
            self.tree = self.successor.take().unwrap_or_else(|| Hoeffding::new(task));
            (record.warning, record.drift) = (detector(WARNING), detector(DRIFT));
            record.replaced += 1;
        }
        record.errors.clear();
    }

    fn catch_up(&mut self, live: &Self) {
        if self.record.replaced != live.record.replaced {
            return self.clone_from(live);
        }
        self.tree.catch_up(&live.tree);
        match (&mut self.successor, &live.successor) {
            (Some(own), Some(other)) if self.record.started == live.record.started => own.catch_up(other),
            (own, other) => own.clone_from(other),
        }
        self.record.clone_from(&live.record);
    }
}

/// Sums the members' answers, which `ask` gives in turn with their votes.
#[inline(always)]
fn poll(
    (task, classes, members): (Task, usize, usize),
    sum: &mut Prediction,
    answer: &mut Prediction,
    mut ask: impl FnMut(usize, &mut Prediction) -> f64,
) {
    sum.clear(task, classes);
    let mut total = 0.0;
    for member in 0..members {
        let vote = ask(member, answer);
        sum.add(task, vote, answer.answer(task), &answer.steady);
        total += vote;
    }
    sum.divide(total);
}

impl Forest {
    pub(crate) fn new(settings: &Settings) -> Result<Self, SpecError> {
        let (mut random, mut growth) = (Random::new(settings.spec.seed), Growth::new(settings)?);
        growth.bagging = Some((settings.within("columns", 0.0..=1.0)?, REPEATS as f32));
        let member = |_| {
            let (warning, drift, random) = (detector(WARNING), detector(DRIFT), random.fork());
            let record = Record {
                random,
                error: 0.5,
                usual: 0.0,
                errors: Vec::new(),
                warning,
                drift,
                started: 0,
                replaced: 0,
            };
            Member { tree: Hoeffding::new(settings.spec.task), successor: None, record }
        };
        let members = (0..settings.within("trees", 1..=1000)?).map(member).collect();
        Ok(Self { teacher: Teacher::new(settings)?, growth, members })
    }

    fn shape(&self) -> (Task, usize, usize) {
        (self.teacher.task, self.teacher.classes, self.members.len())
    }
}

impl Learner for Forest {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        prediction.with_parts(1, |sum, answers, tokens| {
            let question = self.teacher.question(features, tokens);
            poll(self.shape(), sum, &mut answers[0], |member, answer| {
                self.members[member].tree.predict(&question, answer);
                self.members[member].vote()
            });
        });
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        served.with_parts(1, |sum, answers, tokens| {
            let shape = self.shape();
            let lesson = self.teacher.lesson(features, target, weight, tokens);
            poll(shape, sum, &mut answers[0], |member, answer| {
                self.members[member].learn(&self.growth, &lesson, answer)
            });
        });
    }

    fn shares_work(&self) -> bool {
        true
    }

    fn learn_all(&mut self, examples: &[Example], crew: Crew, served: &mut [Prediction]) {
        let (task, growth) = (self.teacher.task, &self.growth);
        let lessons = examples.iter().zip(served.iter_mut()).map(|(example, served)| {
            self.teacher.lesson(&example.features, example.target, example.weight, &mut served.work.entries)
        });
        let lessons: &[Lesson] = &lessons.collect::<Vec<_>>();
        // Each member's vote, answer and steady answer, row after row.
        let mut ballots = vec![Vec::new(); self.members.len()];
        let jobs = self.members.iter_mut().zip(&mut ballots).map(|(member, ballots)| -> Job {
            Box::new(move || {
                let (mut answer, mut cast) = (Prediction::default(), Vec::with_capacity(5 * lessons.len()));
                for lesson in lessons {
                    cast.push(member.learn(growth, lesson, &mut answer));
                    cast.extend(answer.answer(task).iter().chain(&answer.steady));
                }
                *ballots = cast;
            })
        });
        crew(jobs.collect());
        let (classes, mut at) = (lessons.iter().map(|lesson| lesson.question.classes).collect::<Vec<_>>(), 0);
        for (served, classes) in served.iter_mut().zip(classes) {
            served.clear(task, classes);
            let (width, mut total) = (served.steady.len(), 0.0);
            for ballot in ballots.iter().map(|ballots| &ballots[at..][..1 + 2 * width]) {
                served.add(task, ballot[0], &ballot[1..][..width], &ballot[1 + width..]);
                total += ballot[0];
            }
            served.divide(total);
            at += 1 + 2 * width;
        }
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let Teacher { task, inputs, .. } = &self.teacher;
        let mut gains: Vec<(Input, f64)> = Vec::new();
        for (input, gain) in self.members.iter().flat_map(|member| member.tree.gains(inputs)) {
            match gains.iter_mut().find(|(known, _)| *known == input) {
                Some((_, sum)) => *sum += gain,
                None => gains.push((input, gain)),
            }
        }
        let total: f64 = gains.iter().map(|(_, gain)| gain).sum();
        let shares = gains.into_iter().map(|(input, gain)| (input, gain, vec![gain / total]));
        let votes: f64 = self.members.iter().map(Member::vote).sum();
        let trees = self.members.iter().enumerate().map(|(index, member)| {
            let Member { tree, record, .. } = member;
            [index.into(), tree.leaves().into(), record.replaced.into(), (member.vote() / votes).into()]
        });
        let best = self.members.iter().max_by(|left, right| left.vote().total_cmp(&right.vote()));
        let mut found = vec![
            Finding::by_input(
                ("splits", "Each input's share of what the splits gained"),
                ["share".into()],
                glossary,
                shares,
            ),
            Finding::new(
                "trees",
                "Each tree, and its share of the vote",
                ["tree", "leaves", "replaced", "vote"],
                trees,
            ),
        ];
        found.extend(best.map(|member| member.tree.rules(*task, inputs, glossary).of_part("best tree")));
        found
    }

    fn settle(&mut self) {
        self.members.iter_mut().for_each(|member| member.tree.settle());
    }

    fn catch_up(&mut self, live: &Self) {
        self.teacher.clone_from(&live.teacher);
        self.members.iter_mut().zip(&live.members).for_each(|(own, live)| own.catch_up(live));
    }
}
