//! A tree that splits a leaf once Hoeffding's bound shows that its best test is better than none.
//!
//! It is Domingos and Hulten's (2000), with the test against not splitting of Manapragada, Webb and
//! Salehi (2018). Nothing here recurses, and growth stops at a depth, a count of leaves and a size.

use serde::{Deserialize, Serialize};

use super::leaf::{Leaf, Tally};
use super::survey::{Kept, Split, Survey, Test};
use super::{Lesson, Question};
use crate::features::{Features, Input, Inputs};
use crate::findings::{Finding, Glossary};
use crate::learner::Prediction;
use crate::random::Random;
use crate::settings::Settings;
use crate::spec::{SpecError, Task};

/// Marks a reference to a tip, and not to a fork.
const TIP: u32 = 1 << 31;
/// A survey that finds nothing gives way to one with other edges, which lasts twice as long.
const PATIENCE: std::ops::RangeInclusive<u32> = 256..=16_384;
/// While a tree has fewer leaves than this, each keeps its first rows, up to these many bytes, and hands them on
/// when it splits. A young tree then grows several times as fast.
const YOUNG: (usize, usize) = (64, 32_768);
/// Once the bound is this small, it has nothing more to say.
const TIE: f32 = 0.05;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Growth {
    grace: u32,
    /// Half the logarithm of `1 / delta`.
    caution: f32,
    depth: u32,
    leaves: usize,
    bytes: usize,
    /// In a forest: the least share of the columns that a leaf surveys, and how often each row counts.
    pub bagging: Option<(f64, f32)>,
}

impl Growth {
    pub fn new(settings: &Settings) -> Result<Self, SpecError> {
        let delta: f64 =
            settings.checked("delta", "above 0 and below 1", |&delta| delta > 0.0 && delta < 1.0)?;
        Ok(Self {
            grace: settings.within("grace", 1..=1_000_000)?,
            caution: (-libm::log(delta) / 2.0) as f32,
            depth: settings.within("depth", 1..=1000)?,
            leaves: settings.within("leaves", 2..=1_000_000)?,
            bytes: settings.within("megabytes", 1..=4000usize)? * 1_000_000,
            bagging: None,
        })
    }

    /// The bound says little of a few rows that count many times, or past a tie. So the test must also beat
    /// the best that chance would give among all the tree's leaves.
    fn is_sure(&self, split: &Split, rows: u32, leaves: usize, leaf: &Leaf) -> bool {
        let (rows, repeats) = (rows as f32, self.bagging.map_or(leaf.restlessness(), |(_, repeats)| repeats));
        let bound = (self.caution / (rows * repeats)).sqrt();
        let luck = (3.0 + 1.5 * libm::logf(leaves as f32)) / split.freedom;
        (split.merit > bound || bound < TIE) && split.merit * rows > 1.0 + luck.sqrt() + luck
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Fork {
    test: Test,
    children: [u32; 2],
    /// The test's merit times the rows that it was found on, and the share of them that passed.
    gain: f32,
    passing: f32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Tip {
    leaf: Leaf,
    survey: Option<Survey>,
    kept: Vec<Kept>,
    patience: u32,
    next_try: u32,
    depth: u32,
    /// The tree's count of rows when this last changed.
    changed: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hoeffding {
    /// The first is the root.
    forks: Vec<Fork>,
    tips: Vec<Tip>,
    /// One more than the last input met as a token.
    tokens: usize,
    pub rows: u64,
}

impl Tip {
    fn new(leaf: Leaf, depth: u32, changed: u64) -> Self {
        Self {
            leaf,
            survey: None,
            kept: Vec::new(),
            patience: *PATIENCE.start(),
            next_try: 0,
            depth,
            changed,
        }
    }
}

impl Hoeffding {
    pub fn new(task: Task) -> Self {
        Self { forks: Vec::new(), tips: vec![Tip::new(Leaf::new(task), 0, 0)], tokens: 0, rows: 0 }
    }

    pub fn leaves(&self) -> usize {
        self.tips.len()
    }

    /// The row's tip, and the fork and side that lead to it.
    #[inline(always)]
    fn find(&self, features: &Features) -> (usize, (usize, usize)) {
        let (mut at, mut way) = (if self.forks.is_empty() { TIP } else { 0 }, (0, 0));
        while at < TIP {
            let fork = &self.forks[at as usize];
            way = (at as usize, usize::from(fork.test.passes(features)));
            at = fork.children[way.1];
        }
        ((at - TIP) as usize, way)
    }

    #[inline]
    pub fn predict(&self, question: &Question, prediction: &mut Prediction) {
        self.tips[self.find(&question.features).0].leaf.predict(question, prediction);
    }

    fn has_room(&self, growth: &Growth, lesson: &Lesson) -> bool {
        let (columns, classes) = (lesson.key.columns, lesson.question.classes);
        let each = Leaf::bytes(columns, self.tokens, classes) + Survey::bytes(columns, self.tokens, classes);
        // However wide the rows, there is room for a few leaves.
        self.tips.len() < growth.leaves.min((growth.bytes / each).max(8))
    }

    #[inline]
    pub fn learn(
        &mut self,
        growth: &Growth,
        lesson: &Lesson,
        weight: f32,
        random: &mut Random,
        served: &mut Prediction,
    ) {
        let Lesson { question, key } = lesson;
        let (index, way) = self.find(&question.features);
        self.rows += 1;
        self.tokens =
            question.features.tokens.iter().fold(self.tokens, |end, token| end.max(token.hash as usize + 1));
        if self.tips[index].survey.as_ref().is_none_or(|survey| survey.known_columns != key.columns) {
            let may_split = self.tips[index].depth < growth.depth && self.has_room(growth, lesson);
            self.tips[index].next_try = growth.grace;
            self.tips[index].survey = may_split.then(|| match growth.bagging {
                Some((share, _)) => Survey::of_some(key.columns, share, random),
                None => Survey::of_all(key.columns),
            });
        }
        let (is_young, tip) = (self.tips.len() < YOUNG.0, &mut self.tips[index]);
        tip.changed = self.rows;
        tip.leaf.learn(lesson, weight, served);
        let Some(survey) = &mut tip.survey else { return };
        let Features { raw, tokens, .. } = question.features;
        if tip.kept.first().is_some_and(|kept| !is_young || kept.width() != raw.len()) {
            tip.kept = Vec::new();
        }
        survey.observe(lesson, weight, &tip.leaf.tally, &tip.kept);
        if is_young && (tip.kept.len() + 1) * (64 + size_of_val(raw) + size_of_val(tokens)) < YOUNG.1 {
            tip.kept.push(Kept::of(lesson, weight));
        }
        if survey.rows >= tip.next_try {
            self.try_to_split(growth, lesson, index, way);
        }
    }

    #[inline(never)]
    fn try_to_split(
        &mut self,
        growth: &Growth,
        lesson: &Lesson,
        index: usize,
        (parent, side): (usize, usize),
    ) {
        let (has_room, sibling) = (self.has_room(growth, lesson), self.tips.len());
        let tip = &mut self.tips[index];
        let Some(survey) = tip.survey.take().filter(|_| has_room) else { return };
        let found = survey
            .best(lesson.question.task)
            .filter(|split| growth.is_sure(split, survey.rows, sibling, &tip.leaf));
        let Some(Split { test, merit, sides, .. }) = found else {
            if survey.rows < tip.patience {
                tip.next_try = survey.rows + growth.grace.max(survey.rows / 4);
                tip.survey = Some(survey);
            } else {
                (tip.patience, tip.kept) = ((2 * tip.patience).min(*PATIENCE.end()), Vec::new());
            }
            return;
        };
        let passing = sides[1].weight / (sides[0].weight + sides[1].weight);
        let [mut failed, mut passed] =
            sides.map(|tally| Tip::new(tip.leaf.child(tally), tip.depth + 1, self.rows));
        (passed.kept, failed.kept) = tip.kept.drain(..).partition(|kept| kept.passes(&test));
        *tip = failed;
        self.tips.push(passed);
        let fork = self.forks.len() as u32;
        if let Some(parent) = self.forks.get_mut(parent) {
            parent.children[side] = fork;
        }
        let children = [index, sibling].map(|tip| TIP + tip as u32);
        self.forks.push(Fork { test, children, gain: merit * survey.rows as f32, passing });
    }

    pub fn settle(&mut self) {
        self.tips.iter_mut().for_each(|tip| tip.leaf.settle());
    }

    /// Copies only the leaves that have changed. `live` has to be the same tree, later.
    pub fn catch_up(&mut self, live: &Self) {
        for (own, live) in self.tips.iter_mut().zip(&live.tips).filter(|(_, live)| live.changed > self.rows) {
            own.clone_from(live);
        }
        if self.tips.len() < live.tips.len() {
            self.tips.extend_from_slice(&live.tips[self.tips.len()..]);
            self.forks.clone_from(&live.forks);
        }
        (self.tokens, self.rows) = (live.tokens, live.rows);
    }

    /// The input that each split tests, and how much it gained.
    pub fn gains(&self, inputs: &Inputs) -> impl Iterator<Item = (Input, f64)> {
        self.forks.iter().map(|fork| (fork.test.input(inputs), fork.gain.into()))
    }

    /// A rule for each leaf, the busiest first.
    pub fn rules(&self, task: Task, inputs: &Inputs, glossary: &Glossary) -> Finding {
        let mut open = vec![(if self.forks.is_empty() { TIP } else { 0 }, 1.0, Vec::<(Test, bool)>::new())];
        let mut rules = Vec::new();
        while let Some((at, share, path)) = open.pop() {
            let Some(fork) = self.forks.get(at as usize) else {
                rules.push((share, path, &self.tips[(at - TIP) as usize].leaf.tally));
                continue;
            };
            for (passed, part) in [(false, 1.0 - fork.passing), (true, fork.passing)] {
                // A later bound on a column is the tighter.
                let is_implied = |&(test, way): &(Test, bool)| {
                    way == passed && test.input(inputs) == fork.test.input(inputs)
                };
                let path = path.iter().copied().filter(|step| !is_implied(step)).chain([(fork.test, passed)]);
                open.push((fork.children[usize::from(passed)], share * part, path.collect()));
            }
        }
        rules.sort_by(|left, right| f32::total_cmp(&right.0, &left.0));
        let rows = rules.into_iter().map(|(share, path, tally)| {
            let mut tests: Vec<_> =
                path.iter().map(|(test, passed)| test.describe(*passed, inputs, glossary)).collect();
            // One category of a column rules out the others.
            let column_of =
                |test: &String| Some(test.split_once('=')?.0.to_owned()).filter(|name| !name.ends_with('<'));
            let settled: Vec<_> =
                tests.iter().filter_map(column_of).map(|column| format!("not {column}=")).collect();
            tests.retain(|test| !settled.iter().any(|start| test.starts_with(start)));
            let [answer, doubt] = tally.verdict(glossary);
            [
                if tests.is_empty() { "always".into() } else { tests.join(" and ").into() },
                answer,
                doubt,
                share.into(),
            ]
        });
        Finding::new(
            "rules",
            "What is usual in each leaf, which its linear model then refines",
            Tally::titles(task),
            rows,
        )
    }
}
