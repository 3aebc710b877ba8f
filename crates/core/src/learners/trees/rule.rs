//! `rule`: the best single test.

use serde::{Deserialize, Serialize};

use super::leaf::Tally;
use super::survey::{Survey, Test};
use super::{Question, Teacher};
use crate::features::Features;
use crate::findings::{Finding, Glossary};
use crate::learner::{Learner, Prediction, Target};
use crate::settings::Settings;
use crate::spec::{SpecError, Task};

/// Each survey is half as long again as the one before, within these counts of rows.
const SURVEYS: std::ops::RangeInclusive<u32> = 16..=4096;

/// One threshold on one column, or one category or word, and what is usual on each side of it.
///
/// Each survey tries the rule so far against new thresholds, so it closes in on the best and follows
/// drift. An event costs time in proportion to its features. It is the obvious rule that a model should beat.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rule {
    teacher: Teacher,
    test: Option<Test>,
    /// Of the rows that fail the test, and of those that pass. With no test, all fail.
    sides: [Tally; 2],
    passing: f32,
    survey: Survey,
    length: u32,
}

impl Rule {
    pub(crate) fn new(settings: &Settings) -> Result<Self, SpecError> {
        let (teacher, (sides, survey)) = (Teacher::new(settings)?, Default::default());
        Ok(Self { teacher, test: None, sides, passing: 0.0, survey, length: *SURVEYS.start() })
    }

    /// Returns the row's side.
    #[inline]
    fn answer(&self, question: &Question, value: &mut f64, probabilities: &mut Vec<f64>) -> usize {
        let side = usize::from(self.test.is_some_and(|test| test.passes(&question.features)));
        probabilities.clear();
        match question.task {
            Task::Classify => probabilities.extend(self.sides[side].chances(question.classes).map(f64::from)),
            _ => *value = self.sides[side].mean,
        }
        side
    }

    fn start_survey(&mut self, columns: usize) {
        self.survey = Survey::of_all(columns);
        self.test.inspect(|&test| self.survey.include(test));
    }
}

impl Learner for Rule {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        let Prediction { value, probabilities, work, .. } = prediction;
        self.answer(&self.teacher.question(features, &mut work.entries), value, probabilities);
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        let lesson = self.teacher.lesson(features, target, weight, &mut served.work.entries);
        let (key, side) =
            (lesson.key, self.answer(&lesson.question, &mut served.value, &mut served.probabilities));
        if self.survey.known_columns != key.columns {
            self.start_survey(key.columns);
        }
        self.sides[side].observe(&lesson, key.weight);
        self.survey.observe(&lesson, key.weight, &self.sides[side], &[]);
        if self.survey.rows < self.length {
            return;
        }
        if let Some(split) = self.survey.best(self.teacher.task) {
            self.passing = split.sides[1].weight / (split.sides[0].weight + split.sides[1].weight);
            (self.test, self.sides) = (Some(split.test), split.sides);
        }
        self.length = (self.length + self.length / 2).min(*SURVEYS.end());
        self.start_survey(key.columns);
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let sides = [(true, self.passing), (false, 1.0 - self.passing)];
        let rows =
            sides.into_iter().filter(|&(passed, _)| !passed || self.test.is_some()).map(|(passed, share)| {
                let test = self
                    .test
                    .map_or("always".into(), |test| test.describe(passed, &self.teacher.inputs, glossary));
                let [answer, doubt] = self.sides[usize::from(passed)].verdict(glossary);
                [test.into(), answer, doubt, share.into()]
            });
        vec![Finding::new("rules", "The best single test", Tally::titles(self.teacher.task), rows)]
    }
}
