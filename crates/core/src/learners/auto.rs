//! `auto`: four learners side by side.

use fearless_simd::{dispatch, f32x4, prelude::*};
use serde::{Deserialize, Serialize};

use super::lanes::Blend;
use super::part::Part;
use super::weigher::Weigher;
use crate::features::{Features, Standard, Token};
use crate::findings::{Finding, Glossary};
use crate::learner::{Learner, Prediction, Target};
use crate::settings::Settings;
use crate::simd;
use crate::spec::{SpecError, Task};

/// In deviations of the target. A wild target counts against a learner no more than this.
const LARGEST_LOSS: f64 = 4.0;

/// Runs `linear`, `forest`, `knn`, and `bayes` or for a number `mlp`, and serves a blend that follows their
/// recent loss.
///
/// An event costs as much as for all four. Choose it when you do not know the stream and speed is no concern.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Auto {
    members: Vec<Part>,
    judge: Judge,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Judge {
    task: Task,
    blend: Blend,
    target: Standard,
    weigher: Weigher,
}

impl Judge {
    fn combine(&self, answers: [&Prediction; 4], sum: &mut Prediction) {
        sum.clear(self.task, answers[0].probabilities.len());
        let shares = self.blend.shares().map(f64::from);
        for (answer, share) in answers.into_iter().zip(shares) {
            sum.add(self.task, share, answer.answer(self.task), answer.steady_answer(self.task));
        }
        sum.divide(shares.iter().sum());
    }

    fn observe(&mut self, answers: [&Prediction; 4], target: Target, weight: f64, served: &mut Prediction) {
        self.combine(answers, served);
        let losses = match target {
            Target::Class(truth) => answers.map(|answer| {
                let errors = answer
                    .probabilities
                    .iter()
                    .enumerate()
                    .map(|(class, chance)| chance - f64::from(u8::from(class == truth)));
                errors.map(|error| error * error).sum()
            }),
            Target::Value(value) => {
                self.target.observe(value);
                let (_, deviation) = self.target.mean_and_deviation();
                answers.map(|answer| ((answer.value - value).abs() / (deviation + 1e-300)).min(LARGEST_LOSS))
            }
            _ => unreachable!("a model gives its learner targets of its own task"),
        };
        let (weight, losses) = (self.weigher.relative(weight), losses.map(|loss: f64| loss as f32));
        dispatch!(simd::level(), simd => self.blend.observe(f32x4::load_array(simd, losses) * weight, self.weigher.examples));
    }
}

impl Auto {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        let task = settings.spec.task;
        let names = ["linear", "forest", "knn", if task == Task::Classify { "bayes" } else { "mlp" }];
        let members = names.iter().map(|name| Part::new(name, settings.spec)).collect::<Result<_, _>>()?;
        let (blend, target, weigher) = Default::default();
        Ok(Self { members, judge: Judge { task, blend, target, weigher } })
    }
}

impl Learner for Auto {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        prediction.with_parts(4, |sum, answers, _| {
            self.members
                .iter()
                .zip(&mut *answers)
                .for_each(|(member, answer)| member.predict(features, answer));
            self.judge.combine(std::array::from_fn(|member| &answers[member]), sum);
        });
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        served.with_parts(4, |served, answers, _| {
            for (member, answer) in self.members.iter_mut().zip(&mut *answers) {
                member.learn(features, target, weight, answer);
            }
            self.judge.observe(std::array::from_fn(|member| &answers[member]), target, weight, served);
        });
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let mut ranked: Vec<_> = self.members.iter().zip(self.judge.blend.shares()).collect();
        ranked.sort_by(|left, right| right.1.total_cmp(&left.1));
        let shares = ranked.iter().map(|(member, share)| [member.name().into(), (*share).into()]);
        let shares = Finding::new("learners", "Their shares of the answer", ["learner", "share"], shares);
        [shares].into_iter().chain(ranked[0].0.findings(glossary)).collect()
    }

    fn settle(&mut self) {
        self.members.iter_mut().for_each(|member| member.settle());
    }

    fn prefetch(&self, tokens: &[Token]) {
        self.members.iter().for_each(|member| member.prefetch(tokens));
    }

    fn catch_up(&mut self, live: &Self) {
        self.judge.clone_from(&live.judge);
        self.members.iter_mut().zip(&live.members).for_each(|(own, live)| own.catch_up(live));
    }
}
