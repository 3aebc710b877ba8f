//! A bandit that keeps nothing and has no guard, for simulations. It learns when it is told to.

use std::sync::Arc;

use eddy_core::{Batch, Block, Model, Spec};
use eddy_formats::{Chunk, Parser, Purpose};
use eddy_stream::Tally;
use jiff::Timestamp;
use serde::Serialize;

use crate::decision::terms_of;
use crate::windows::{Closing, Feedback};
use crate::{Ask, Decision, Error, Preference, Reward, Server};

pub struct InMemory {
    pub model: Model,
    pub tally: Tally,
    /// The policy's share, beside a rule.
    pub rollout: f64,
    asking: Parser,
    learning: Parser,
    batch: Batch,
}

impl InMemory {
    pub fn new(spec: &Spec) -> Result<Self, Error> {
        let (rollout, shared) = (terms_of(spec)?.rollout, Arc::new(spec.clone()));
        let [asking, learning] =
            [Purpose::Predict, Purpose::Learn].map(|to| Parser::of_json_lines(shared.clone(), to));
        let model = Model::new(spec).map_err(eddy_stream::Error::from)?;
        Ok(Self { model, tally: Tally::new(spec), rollout, asking, learning, batch: Batch::default() })
    }

    fn server(&mut self) -> Server<'_> {
        if !Arc::ptr_eq(self.asking.spec(), self.learning.spec()) {
            self.asking.adopt(self.learning.spec().clone());
        }
        let rollout = self.tally.share(self.rollout);
        Server { model: &self.model, version: 0, rollout, parser: &mut self.asking, batch: &mut self.batch }
    }

    pub fn decide<J: Serialize>(&mut self, ask: &Ask<J>) -> Result<Decision, Error> {
        self.server().decide(ask, Timestamp::UNIX_EPOCH)
    }

    /// Learns a decision as if its window had closed with these rewards, and gives its events.
    pub fn close<J: Serialize>(
        &mut self,
        decision: &Decision,
        rewards: &[Reward<J>],
    ) -> Result<&Block, Error> {
        let (terms, mut feedback) = (terms_of(self.learning.spec())?, Feedback::default());
        for reward in rewards {
            let credit = self.server().credit(reward)?;
            let slot = credit.slot(|| Ok(decision.clone()))?;
            feedback.add(credit, slot, terms.rewards)?;
        }
        let closing = Closing {
            decisions: vec![(decision.clone(), feedback)],
            default_reward: terms.default_reward,
            end: 0,
        };
        let (lines, joined) = closing.lines();
        self.learning.parse(&eddy_formats::Chunk::of(&lines, 1), &mut self.batch.block);
        self.batch.tokenise();
        self.tally.learn_joined(&mut self.model, &self.batch, &joined);
        Ok(&self.batch.block)
    }

    pub fn prefer<J: Serialize>(&mut self, preference: &Preference<J>) -> Result<&Block, Error> {
        let line = self.server().line_of(preference)?;
        self.learning.parse(&Chunk::of(&line, 1), &mut self.batch.block);
        self.batch.tokenise();
        self.tally.learn_joined(&mut self.model, &self.batch, &[]);
        Ok(&self.batch.block)
    }
}
