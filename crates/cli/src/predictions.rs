//! Predictions as CSV or JSON Lines, one row for each event, rejected ones too.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use eddy_core::Task;
use eddy_formats::write::{inert, io_error};
use eddy_stream::Served;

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
    detail: Detail,
    /// The label last seen in each slot, and that label as a CSV cell.
    labels: Vec<(String, String)>,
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
        task: Task,
        detail: Detail,
        classes: &[String],
    ) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 16, Box::new(out) as Box<dyn Write + Send>);
        let more = match (detail, task) {
            (Detail::Outcome, Task::Classify) => ",probability,target".into(),
            (Detail::Outcome, Task::Regress) => ",target".into(),
            (Detail::Outcome, Task::Decide) => ",probability,action,reward".into(),
            (_, Task::Decide) => ",probability".into(),
            _ => classes
                .iter()
                .map(|class| Ok(format!(",{}", cell(&format!("p_{class}"))?)))
                .collect::<io::Result<String>>()?,
        };
        if detail != Detail::Json {
            writeln!(out, "event,prediction{more}")?;
        }
        Ok(Self { out, task, detail, labels: Vec::new() })
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    pub fn write(&mut self, served: &Served) -> io::Result<()> {
        if self.detail == Detail::Json {
            let object = self.json(served);
            serde_json::to_writer(&mut self.out, &object)?;
            return self.out.write_all(b"\n");
        }
        self.out.write_all(itoa::Buffer::new().format(served.event).as_bytes())?;
        let (prediction, target) = (served.prediction, served.block.target(served.row));
        if self.task == Task::Decide {
            return self.decision(served);
        } else if self.task == Task::Regress {
            self.number(prediction.map(|prediction| prediction.value))?;
            if self.detail == Detail::Outcome {
                self.number(target)?;
            }
            return self.out.write_all(b"\n");
        }

        let class = prediction.and_then(|prediction| prediction.class());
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
        self.out.write_all(b"\n")
    }

    /// The action that the policy was likeliest to choose, and then what the log says.
    fn decision(&mut self, served: &Served) -> io::Result<()> {
        let Served { block, row, prediction, .. } = served;
        let likeliest =
            prediction.and_then(|prediction| prediction.class().map(|at| (at, prediction.probabilities[at])));
        let word = |out: &mut BufWriter<_>, text: Option<Cow<str>>| {
            write!(out, ",{}", text.map_or(Ok(String::new()), |text| cell(&text))?)
        };
        word(&mut self.out, likeliest.map(|(place, _)| served.action(place)))?;
        self.number(likeliest.map(|(_, chance)| chance as f32))?;
        if self.detail == Detail::Outcome {
            word(&mut self.out, block.action(*row).map(String::from_utf8_lossy))?;
            self.number(block.target(*row))?;
        }
        self.out.write_all(b"\n")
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
            (Some(prediction), Task::Regress) => object["prediction"] = prediction.value.into(),
            (Some(prediction), Task::Decide) => {
                object["prediction"] = prediction.class().map(|place| served.action(place)).into();
                object["probabilities"] = (0..)
                    .zip(&prediction.probabilities)
                    .map(|(at, &chance)| (served.action(at), chance))
                    .collect();
            }
            (Some(prediction), Task::Classify) => {
                object["prediction"] = prediction.class().map(|class| served.classes[class].clone()).into();
                object["probabilities"] =
                    served.classes.iter().zip(prediction.probabilities.iter().copied()).collect();
            }
        }
        object
    }
}
