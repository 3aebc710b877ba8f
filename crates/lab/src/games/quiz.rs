//! A file of classes as a game: the action is a class, and the reward is being right. The rule always
//! answers with the commonest.

use std::collections::BTreeMap;
use std::rc::Rc;

use eddy_core::spec::{MAX_CLASSES, Options};
use eddy_core::{Kind, Task};
use eddy_formats::decisions::write::context;
use serde_json::{Value, json};

use super::{Game, Round, Step, World};
use crate::Error;
use crate::random::Random;
use crate::source::Source;

#[derive(Clone)]
pub struct Quiz {
    /// Each context as text, with its class.
    rows: Rc<Vec<(String, usize)>>,
    classes: usize,
    commonest: usize,
    asked: usize,
}

impl Quiz {
    /// The rows are held in memory, since each player goes through them.
    pub fn game(name: &str, source: &Source) -> Result<Game, Error> {
        let (mut rows, mut counts) = (Vec::new(), BTreeMap::<String, (usize, u64)>::new());
        source.each_row(|_, block, row| {
            if let Some(label) = block.target(row).filter(|_| source.spec.task == Task::Classify) {
                let fresh = (counts.len(), 0);
                let (class, count) = counts.entry(block.classes[label as usize].clone()).or_insert(fresh);
                *count += 1;
                rows.push((context(block, row).to_string(), *class));
            }
            Ok(())
        })?;
        if !(2..=MAX_CLASSES).contains(&counts.len()) {
            return Err(Error::Unusable(format!(
                "a game needs from 2 to {MAX_CLASSES} classes, and there are {}",
                counts.len()
            )));
        }
        let mut actions = vec![Value::Null; counts.len()];
        counts.iter().for_each(|(label, &(class, _))| actions[class] = json!({ "id": label }));
        let commonest = counts.values().max_by_key(|(_, count)| *count).map_or(0, |&(class, _)| class);
        let named = |kind| source.spec.columns_of(kind).map(String::from).collect();
        let (numeric, categorical, text) =
            (named(Kind::Numeric), named(Kind::Categorical), named(Kind::Text));
        let columns =
            Options { numeric, categorical, text, ignore: named(Kind::Ignored), ..Options::default() };
        let (most_rounds, quiz) =
            (Some(rows.len() as u64), Quiz { rows: rows.into(), classes: counts.len(), commonest, asked: 0 });
        let world = Box::new(move || Box::new(quiz.clone()) as Box<dyn World>);
        Ok(Game { name: name.into(), actions, columns, shortest: None, most_rounds, world })
    }
}

impl World for Quiz {
    fn round(&mut self, _: &mut Random, _: f64) -> Round {
        let (context, class) = &self.rows[self.asked % self.rows.len()];
        let worth = (0..self.classes).map(|action| f64::from(u8::from(action == *class))).collect();
        self.asked += 1;
        Round { context: serde_json::from_str(context).unwrap_or_default(), worth, rule: self.commonest }
    }

    fn step(&mut self, _: &mut Random, round: &Round, action: usize) -> Step {
        Step { reward: round.worth[action], next: None }
    }
}
