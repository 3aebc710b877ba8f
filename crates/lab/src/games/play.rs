//! One player through one game, and what it earned.

use std::collections::VecDeque;
use std::io::{BufWriter, Write};
use std::str::FromStr;

use eddy_bandit::{Ask, Decision, InMemory, Next, Preference, Reward};
use eddy_core::bandit::Explorer;
use eddy_core::spec::Options;
use eddy_formats::write::json_line;
use eddy_stream::EventSet;
use serde::Serialize;

use super::Game;
use crate::Error;
use crate::random::{Random, logistic};
use crate::source::Source;

/// The log odds with which a judge prefers an action, for each unit that it is worth more.
const DISCERNMENT: f64 = 5.0;

eddy_core::named_enum! {
    pub enum Feedback {
        Rewards = "rewards",
        /// Two actions are shown, and a noisy judge says which was better.
        Preferences = "preferences",
    }
}

/// An explorer with its settings, written as `epsilon,epsilon=0.2`.
#[derive(Debug, Clone)]
pub struct Contender {
    pub name: String,
    pub options: Options,
}

impl FromStr for Contender {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.split(',');
        let mut options =
            Options { explorer: parts.next().map(Explorer::from_str).transpose()?, ..Options::default() };
        for part in parts {
            let (key, value) = part.split_once('=').ok_or(format!("expected KEY=VALUE, not `{part}`"))?;
            let Ok(value) = value.parse();
            options.set.insert(key.into(), value);
        }
        Ok(Self { name: text.into(), options })
    }
}

impl Contender {
    pub fn uniform() -> Self {
        "epsilon,epsilon=1".parse().expect("it is well formed")
    }
}

pub trait Player {
    /// The ids of the actions to show.
    fn decide(&mut self, ask: &Ask) -> Result<Vec<String>, Error>;
    /// Ends the last decision, with a reward unless the feed is dead or preferences take its place.
    fn reward(&mut self, reward: Option<Reward>) -> Result<(), Error>;
    fn prefer(&mut self, preference: &Preference) -> Result<(), Error>;
    fn roll_out(&mut self, share: f64) -> Result<(), Error>;
}

struct Local<'a> {
    bandit: InMemory,
    /// With each one's reward, until `delay` more have been made.
    waiting: VecDeque<(Decision, Option<Reward>)>,
    delay: usize,
    log: Option<&'a mut dyn Write>,
}

impl Local<'_> {
    fn close_all_but(&mut self, open: usize) -> Result<(), Error> {
        for (decision, reward) in self.waiting.drain(..self.waiting.len().saturating_sub(open)) {
            let block = self.bandit.close(&decision, reward.as_slice())?;
            self.log
                .iter_mut()
                .try_for_each(|log| (0..block.rows()).try_for_each(|row| json_line(log, block, row, &[])))?;
        }
        Ok(())
    }
}

impl Player for Local<'_> {
    fn decide(&mut self, ask: &Ask) -> Result<Vec<String>, Error> {
        let decision = self.bandit.decide(ask)?;
        let shown = decision.ranking().map(|(id, _)| id.into()).collect();
        self.waiting.push_back((decision, None));
        Ok(shown)
    }

    fn reward(&mut self, reward: Option<Reward>) -> Result<(), Error> {
        self.waiting.back_mut().into_iter().for_each(|last| last.1.clone_from(&reward));
        self.close_all_but(self.delay)
    }

    fn prefer(&mut self, preference: &Preference) -> Result<(), Error> {
        let block = self.bandit.prefer(preference)?;
        Ok(self.log.iter_mut().try_for_each(|log| json_line(log, block, 0, &[]))?)
    }

    fn roll_out(&mut self, share: f64) -> Result<(), Error> {
        self.bandit.rollout = share;
        self.bandit.tally.scorer.trial_mut().into_iter().for_each(|trial| trial.overrule());
        Ok(())
    }
}

/// Rewards are after costs. Regret is what the best actions would have been worth, less those that were shown.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Score {
    pub reward: f64,
    pub regret: f64,
    /// The mean reward in the first and in the last tenth of the rounds.
    pub first_tenth: f64,
    pub last_tenth: f64,
    /// The share of the last tenth in which a best action was shown.
    pub best_action: f64,
    /// The commonest length of the episodes that ended in the last tenth.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Standing {
    pub name: String,
    #[serde(flatten)]
    pub score: Score,
}

pub struct Match<'a> {
    pub game: &'a Game,
    pub rounds: u64,
    pub feedback: Feedback,
    /// The policy's share beside the rule, in stages of equal length. With none, the rule is not named.
    pub rollout: &'a [f64],
    /// In process, how many decisions are made before a reward is learned.
    pub delay: usize,
    /// The rounds whose rewards are never sent.
    pub dead: EventSet,
}

impl<'a> Match<'a> {
    pub fn new(game: &'a Game, rounds: u64) -> Self {
        Self { game, rounds, feedback: Feedback::Rewards, rollout: &[], delay: 0, dead: EventSet::default() }
    }

    /// Without a player, the rule plays.
    pub fn play(&self, seed: u64, mut player: Option<&mut dyn Player>) -> Result<Score, Error> {
        let (game, mut world, mut random) = (self.game, (self.game.world)(), Random::new(seed));
        let (mut score, tenth, mut stage) = (Score::default(), self.rounds.div_ceil(10), None);
        let (mut episodes, mut steps, mut judge) = (Vec::new(), 0, Random::new(!seed));
        let top = (self.feedback == Feedback::Preferences).then_some(2);
        let mut ask = Ask { actions: game.actions.clone(), top, ..Ask::default() };
        for index in 0..self.rounds {
            let progress = index as f64 / self.rounds as f64;
            let round = world.round(&mut random, progress);
            let mut shown = vec![round.rule];
            if let Some(player) = &mut player {
                let share = self.rollout.get((progress * self.rollout.len() as f64) as usize).copied();
                if let Some(share) = share.filter(|_| std::mem::replace(&mut stage, share) != share) {
                    player.roll_out(share)?;
                }
                (ask.context, ask.id) =
                    (Some(round.context.clone()), Some(format!("{seed}-{}", index + 1).into()));
                ask.baseline_action = share.map(|_| game.id(round.rule).into());
                let place = |id: &String| (0..game.actions.len()).find(|&action| game.id(action) == id);
                let places = player.decide(&ask)?.iter().map(place).collect::<Option<Vec<_>>>();
                shown = places
                    .filter(|places| !places.is_empty())
                    .ok_or(Error::Unusable("an action was shown that is not the game's".into()))?;
            }
            let step = world.step(&mut random, &round, shown[0]);
            let regret = round.worth.iter().copied().fold(f64::MIN, f64::max) - round.worth[shown[0]];
            let (earned, is_last) = (step.reward - game.cost(shown[0]), index + tenth >= self.rounds);
            (score.reward, score.regret, steps) = (score.reward + earned, score.regret + regret, steps + 1);
            score.first_tenth += if index < tenth { earned / tenth as f64 } else { 0.0 };
            score.last_tenth += if is_last { earned / tenth as f64 } else { 0.0 };
            score.best_action += if is_last && regret == 0.0 { 1.0 / tenth as f64 } else { 0.0 };
            if step.next.is_none() {
                episodes.extend(Some(std::mem::take(&mut steps)).filter(|_| is_last));
            }
            let Some(player) = &mut player else { continue };
            let is_heard = !self.dead.contains(index + 1);
            if let (&[first, second], true) = (&shown[..], is_heard) {
                let is_first =
                    judge.chance(logistic(DISCERNMENT * (round.worth[first] - round.worth[second])));
                let [better, worse] = if is_first { [first, second] } else { [second, first] }
                    .map(|at| game.actions[at].clone());
                player.prefer(&Preference { context: ask.context.clone(), better, worse, id: None })?;
            }
            let next = step.next.map(|context| Next { context, actions: None });
            let reward = ask.id.as_ref().map(|id| Reward { next, ..Reward::new(&id.0, step.reward) });
            player.reward(reward.filter(|_| is_heard && top.is_none()))?;
        }
        episodes.sort_unstable();
        let commonest = episodes.chunk_by(|left, right| left == right).max_by_key(|equals| equals.len());
        score.steps = game.shortest.map(|_| commonest.map_or(steps, |equals| equals[0]) as f64);
        Ok(score)
    }

    fn in_process(
        &self,
        seed: u64,
        contender: &Contender,
        log: Option<&mut dyn Write>,
    ) -> Result<Score, Error> {
        let bandit = InMemory::new(&self.game.spec(&contender.options)?)?;
        let mut player =
            Local { bandit, waiting: VecDeque::new(), delay: self.delay, log: log.map(|log| log as _) };
        let score = self.play(seed, Some(&mut player))?;
        player.close_all_but(0).map(|()| score)
    }

    /// The mean over some seeds. Without a contender, the rule plays.
    pub fn standing(
        &self,
        seeds: std::ops::Range<u64>,
        contender: Option<&Contender>,
    ) -> Result<Standing, Error> {
        let (mut mean, runs) = (Score::default(), (seeds.end - seeds.start) as f64);
        for seed in seeds {
            let one = contender
                .map_or_else(|| self.play(seed, None), |contender| self.in_process(seed, contender, None))?;
            mean = Score {
                reward: mean.reward + one.reward / runs,
                regret: mean.regret + one.regret / runs,
                first_tenth: mean.first_tenth + one.first_tenth / runs,
                last_tenth: mean.last_tenth + one.last_tenth / runs,
                best_action: mean.best_action + one.best_action / runs,
                steps: one.steps.map(|steps| mean.steps.unwrap_or(0.0) + steps / runs),
            };
        }
        Ok(Standing { name: contender.map_or("rule", |contender| &contender.name).into(), score: mean })
    }

    /// The log that a contender leaves, to be learned under `options`.
    pub fn log(&self, seed: u64, contender: &Contender, options: &Options) -> Result<Source, Error> {
        let file = tempfile::Builder::new().suffix(".jsonl").tempfile()?;
        let mut out = BufWriter::new(&file);
        self.in_process(seed, contender, Some(&mut out))?;
        out.into_inner().map_err(|error| error.into_error())?;
        let own = Options { task: Some(eddy_core::Task::Decide), ..self.game.columns.clone() };
        let mut source = Source::temporary(file, &options.clone().or(own))?;
        let context = source.spec.features().map(String::from);
        source.header = Some(context.chain(["action", "probability", "reward"].map(String::from)).collect());
        Ok(source)
    }
}
