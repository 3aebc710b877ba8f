//! Predictions as CSV or JSON Lines, one row for each event, rejected ones too.

use std::io::{self, BufWriter, Write};

use eddy_core::block::Place;
use eddy_core::cutoff::Cutoff;
use eddy_core::{Kind, Spec, Task, learners};
use eddy_formats::write::{inert, io_error, value};
use eddy_stream::Served;
use eddy_stream::delivery::Answer;

use crate::notes::Notes;

/// What follows `event,prediction` in each row.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// A probability for each class, which suits a model that is not learning new ones.
    EachClass,
    /// The probability of the predicted class, and the target.
    Outcome,
    /// JSON Lines in place of CSV.
    Json,
}

pub struct Predictions {
    out: BufWriter<Box<dyn Write + Send>>,
    task: Task,
    pub cutoff: Cutoff,
    detail: Detail,
    /// The label last seen in each slot, and that label as a CSV cell.
    labels: Vec<(String, String)>,
    /// How many coordinates a row has.
    dimensions: usize,
    pub notes: Option<Notes>,
}

fn cell(text: &str) -> io::Result<String> {
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Ok(text.into());
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record([&*inert(text)]).map_err(io_error)?;
    writer.flush()?;
    Ok(String::from_utf8_lossy(writer.get_ref().trim_ascii_end()).into())
}

impl Predictions {
    pub fn new(
        out: impl Write + Send + 'static,
        spec: &Spec,
        detail: Detail,
        classes: &[String],
        notes: Option<Notes>,
    ) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 16, Box::new(out) as Box<dyn Write + Send>);
        let (task, dimensions) = (spec.task, learners::dimensions(spec));
        let titles = |titles: &[&str]| titles.iter().map(|title| title.to_string()).collect();
        let more: Vec<String> = match (detail, task) {
            (Detail::Outcome, Task::Classify) => titles(&["probability", "target"]),
            (Detail::Outcome, Task::Regress | Task::Cluster | Task::Anomaly) => titles(&["target"]),
            (Detail::Outcome, Task::Decide) => titles(&["probability", "action", "reward"]),
            (_, Task::Decide) => titles(&["probability"]),
            (_, Task::Multilabel) => {
                spec.columns_of(Kind::Target).map(|label| format!("p_{label}")).collect()
            }
            (_, Task::Reduce) => (1..=dimensions).map(|number| format!("c{number}")).collect(),
            _ => classes.iter().map(|class| format!("p_{class}")).collect(),
        };
        if detail != Detail::Json {
            let more = more.iter().map(String::as_str).chain(notes.iter().flat_map(Notes::titles));
            let more = more.map(|title| Ok(format!(",{}", cell(title)?))).collect::<io::Result<String>>()?;
            writeln!(out, "event,prediction{more}")?;
        }
        Ok(Self { out, task, cutoff: Cutoff::of(spec), detail, labels: Vec::new(), dimensions, notes })
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    pub fn write(&mut self, served: &Served) -> io::Result<()> {
        if self.detail == Detail::Json {
            let mut object = self.json(served);
            self.notes
                .iter()
                .filter(|_| served.prediction.is_some())
                .for_each(|notes| notes.add_to(&mut object));
            serde_json::to_writer(&mut self.out, &object)?;
            return self.out.write_all(b"\n");
        }
        self.out.write_all(itoa::Buffer::new().format(served.event).as_bytes())?;
        match self.task {
            Task::Classify => self.class(served)?,
            Task::Regress | Task::Cluster | Task::Anomaly => self.value(served)?,
            Task::Multilabel => self.many_labels(served)?,
            Task::Reduce => self.coordinates(served)?,
            Task::Decide => self.decision(served)?,
        }
        let notes = self.notes.as_ref().map(|notes| notes.cells(served));
        notes.into_iter().flatten().try_for_each(|note| self.word(Some(note)))?;
        self.out.write_all(b"\n")
    }

    fn value(&mut self, &Served { block, row, prediction, .. }: &Served) -> io::Result<()> {
        match prediction.map(|prediction| prediction.value) {
            Some(cluster) if self.task == Task::Cluster => write!(self.out, ",{}", cluster as u64)?,
            value => self.number(value)?,
        }
        match (self.detail, self.task) {
            (Detail::Outcome, Task::Regress) => self.number(block.target(row)),
            (Detail::Outcome, _) => self
                .word(value(block, row, Place::Number(block.layout.target())).map(|label| label.to_string())),
            _ => Ok(()),
        }
    }

    /// The labels that are likelier than not, with bars between, and then the chance of each.
    fn many_labels(&mut self, &Served { prediction, classes, .. }: &Served) -> io::Result<()> {
        let chance = |label: usize| prediction?.probabilities.get(label).map(|&chance| chance as f32);
        let is_likely =
            |&label: &usize| prediction.is_some_and(|it| it.probabilities.get(label) > Some(&0.5));
        let likely: Vec<_> =
            (0..classes.len()).filter(is_likely).map(|label| classes[label].as_str()).collect();
        self.word(Some(likely.join("|")))?;
        (0..classes.len()).try_for_each(|label| self.number(chance(label)))
    }

    /// The row's squared distance from its reconstruction, and then its coordinates.
    fn coordinates(&mut self, &Served { prediction, .. }: &Served) -> io::Result<()> {
        self.number(prediction.map(|prediction| prediction.distances[0] as f32))?;
        (0..self.dimensions)
            .try_for_each(|at| self.number(prediction.map(|prediction| prediction.coordinates[at] as f32)))
    }

    fn class(&mut self, served: &Served) -> io::Result<()> {
        let (prediction, target) = (served.prediction, served.block.target(served.row));
        let class = prediction.and_then(|prediction| self.cutoff.class(prediction, served.classes));
        self.label(class, served.classes)?;
        let probability = |class: usize| prediction.map(|prediction| prediction.probabilities[class] as f32);
        if self.detail == Detail::EachClass {
            (0..served.classes.len()).try_for_each(|class| self.number(probability(class)))?;
        } else {
            self.number(class.and_then(probability))?;
            let label = target.map(|label| &served.block.classes[label as usize]);
            self.label(
                label.and_then(|label| served.classes.iter().position(|class| class == label)),
                served.classes,
            )?;
        }
        Ok(())
    }

    /// The action that the policy was likeliest to choose, and then what the log says.
    fn decision(&mut self, served: &Served) -> io::Result<()> {
        let Served { block, row, prediction, .. } = served;
        let likeliest =
            prediction.and_then(|prediction| prediction.class().map(|at| (at, prediction.probabilities[at])));
        self.word(likeliest.map(|(place, _)| served.action(place)))?;
        self.number(likeliest.map(|(_, chance)| chance as f32))?;
        if self.detail == Detail::Outcome {
            self.word(block.action(*row).map(String::from_utf8_lossy))?;
            self.number(block.target(*row))?;
        }
        Ok(())
    }

    fn word(&mut self, text: Option<impl AsRef<str>>) -> io::Result<()> {
        write!(self.out, ",{}", text.map_or(Ok(String::new()), |text| cell(text.as_ref()))?)
    }

    fn number(&mut self, number: Option<impl zmij::Float>) -> io::Result<()> {
        self.out.write_all(b",")?;
        number.map_or(Ok(()), |number| self.out.write_all(zmij::Buffer::new().format(number).as_bytes()))
    }

    fn label(&mut self, class: Option<usize>, classes: &[String]) -> io::Result<()> {
        self.out.write_all(b",")?;
        let Some(class) = class else { return Ok(()) };
        // A repair may give the classes other slots.
        if self.labels.get(class).is_none_or(|(label, _)| *label != classes[class]) {
            self.labels.resize(self.labels.len().max(class + 1), Default::default());
            self.labels[class] = (classes[class].clone(), cell(&classes[class])?);
        }
        self.out.write_all(self.labels[class].1.as_bytes())
    }

    fn json(&self, served: &Served) -> serde_json::Value {
        let mut object = serde_json::json!({ "event": served.event, "prediction": null });
        match (served.prediction, self.task) {
            (None, _) => {
                object["rejected"] =
                    served.block.rejection(served.row).map(|rejection| rejection.reason.clone()).into()
            }
            (Some(prediction), Task::Decide) => {
                object["prediction"] = prediction.class().map(|place| served.action(place)).into();
                object["probabilities"] = (0..)
                    .zip(&prediction.probabilities)
                    .map(|(at, &chance)| (served.action(at), chance))
                    .collect();
            }
            (Some(prediction), task) => {
                object["prediction"] = Answer::of(prediction, served.classes, &self.cutoff).prediction(task);
                if matches!(task, Task::Classify | Task::Multilabel) {
                    object["probabilities"] =
                        served.classes.iter().zip(prediction.probabilities.iter().copied()).collect();
                }
            }
        }
        object
    }
}
