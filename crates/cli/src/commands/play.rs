//! `simulate`, for a bandit's scenario.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use eddy_bandit::{Ask, Preference, Reward};
use eddy_core::Task;
use eddy_core::bandit::Explorer;
use eddy_core::spec::Options;
use eddy_formats::ReadOptions;
use eddy_lab::faults::Kind;
use eddy_lab::games::{Contender, Feedback, Game, Match, Player, Quiz, Standing};
use eddy_lab::source::Source;
use eddy_server::client::{self, JSON};
use eddy_stream::text::{counted, figure, percent, table};
use jiff::SignedDuration;
use serde::Serialize;
use serde_json::{Value, json};

use super::Context;
use super::lab::{feed_to, name_of, write_stream};
use super::remote::{Feed, for_lab};
use crate::args::Simulate;
use crate::failure::Refusal;

/// For a model that is made here. One round follows another at once, so a longer window would only delay learning.
const WINDOW: SignedDuration = SignedDuration::from_millis(200);

/// The game that `args` name, if they do.
pub fn game(args: &Simulate) -> Result<Option<Game>> {
    if let Some(game) = Game::named(&args.stream) {
        return Ok(Some(game));
    } else if args.task != Some(Task::Decide) || args.target.is_none() {
        return Ok(None);
    }
    let options = Options { target: args.target.clone(), task: Some(Task::Classify), ..Options::default() };
    let read = || {
        let mut source = Source::file(args.stream.as_ref(), ReadOptions::default(), &options)?;
        source.limit = args.events.unwrap_or(u64::MAX);
        Quiz::game(&name_of(args.stream.as_ref()), &source)
    };
    read().map(Some).with_context(|| format!("cannot use {}", args.stream))
}

/// A bandit on a server.
pub struct Remote {
    pub feed: Feed,
    /// Before each id, so that a second run's decisions are not taken for retries.
    pub run: String,
}

impl Remote {
    fn post(&self, route: &str, body: &impl Serialize) -> Result<Value, client::Error> {
        let body = serde_json::to_vec(body).unwrap_or_default();
        self.feed.server.json("POST", &format!("{}/{route}", self.feed.route), (JSON, &body))
    }
}

impl Player for Remote {
    fn decide(&mut self, ask: &Ask) -> Result<Vec<String>, eddy_lab::Error> {
        self.feed.pace(1);
        let ask = Ask { id: ask.id.as_ref().map(|id| format!("{}{}", self.run, id.0).into()), ..ask.clone() };
        let answer = self.post("decide", &ask).map_err(for_lab)?;
        let ranked = answer["ranking"].as_array().map_or(std::slice::from_ref(&answer), Vec::as_slice);
        Ok(ranked.iter().filter_map(|slot| slot["action"].as_str().map(String::from)).collect())
    }

    fn reward(&mut self, reward: Option<Reward>) -> Result<(), eddy_lab::Error> {
        let reward =
            reward.map(|reward| Reward { id: format!("{}{}", self.run, reward.id.0).into(), ..reward });
        match reward.map(|reward| self.post("reward", &reward)) {
            // The server counts a late one, as it would an application's.
            None | Some(Ok(_) | Err(client::Error::Refused { status: 410, .. })) => Ok(()),
            Some(Err(error)) => Err(for_lab(error)),
        }
    }

    fn prefer(&mut self, preference: &Preference) -> Result<(), eddy_lab::Error> {
        self.post("prefer", preference).map(drop).map_err(for_lab)
    }

    fn roll_out(&mut self, share: f64) -> Result<(), eddy_lab::Error> {
        self.post("rollout", &json!({ "share": share, "by": "simulate" })).map(drop).map_err(for_lab)
    }
}

fn against_server(
    context: &Context,
    args: &Simulate,
    url: &str,
    game: &Match,
    contenders: &[Contender],
) -> Result<Vec<Standing>> {
    let play = |(index, contender): (usize, &Contender)| {
        let mut feed = feed_to(context, args, url)?;
        if contenders.len() > 1 {
            feed.route += &format!("-{}", index + 1);
        }
        let mut spec = game.game.spec(&contender.options)?;
        spec.bandit.iter_mut().for_each(|terms| terms.reward_window = WINDOW);
        feed.create_unless_there(&spec)?;
        let name = format!(
            "{} ({})",
            &feed.route[1..],
            feed.server.get(&feed.route)?["spec"]["bandit"]["explorer"].as_str().unwrap_or("no bandit")
        );
        let mut player = Remote { feed, run: format!("{:x}-", jiff::Timestamp::now().as_microsecond()) };
        let score = game.play(args.seed, Some(&mut player))?;
        // So that what is looked at next has been learned, unless the model's window is a long one.
        let (start, Feed { server, route, .. }) = (Instant::now(), &player.feed);
        while server.get(route)?["decisions"]["open"] != 0 && start.elapsed() < 10 * WINDOW.unsigned_abs() {
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(Standing { name, score })
    };
    contenders.iter().enumerate().map(play).collect()
}

pub fn play(context: &Context, args: &Simulate, game: &Game) -> Result<()> {
    let (asked, rounds) = (&args.play, game.most_rounds.or(args.events).unwrap_or(10_000));
    let feedback = asked.feedback.unwrap_or(Feedback::Rewards);
    let mut game = Match {
        feedback,
        rollout: &asked.rollout,
        delay: asked.delay.unwrap_or(0),
        ..Match::new(game, rounds)
    };
    let is_table = args.format.is_none() && args.to.is_none();
    let usual = Explorer::ALL
        .iter()
        .take(if is_table { usize::MAX } else { 1 })
        .filter_map(|one| one.name().parse().ok());
    let contenders = match asked.explorers.is_empty() {
        true => usual.chain(is_table.then(Contender::uniform)).collect(),
        false => asked.explorers.clone(),
    };
    if rounds == 0 {
        return Err(Refusal::new("--events must be at least 1").into());
    } else if !is_table && asked.runs.is_some() || args.to.is_some() && asked.delay.is_some() {
        return Err(Refusal::new("--runs is only for the table, and --delay is not for a server").into());
    } else if args.format.is_some() {
        let [contender] = &contenders[..] else {
            return Err(Refusal::new("a log is of one --explorer").into());
        };
        return write_stream(args, args.format, &game.log(args.seed, contender, &Options::default())?);
    } else if args.faults.iter().any(|fault| fault.kind != Kind::Stuck || !fault.is_plain()) {
        let refusal =
            Refusal::new("in closed loop the only fault is stuck:EVENTS, a reward feed that is dead");
        return Err(refusal.hint("with --format, any fault can go into the log").into());
    }
    game.dead = args.faults.iter().flat_map(|fault| fault.events.ranges().to_vec()).collect();
    let runs = asked.runs.map_or(1, |runs| runs.get());
    let seeds =
        args.seed..args.seed.checked_add(runs).ok_or(Refusal::new("--seed is too large for so many runs"))?;
    let mut standings = match &args.to {
        Some(url) => against_server(context, args, url, &game, &contenders)?,
        None => {
            contenders.iter().map(|one| game.standing(seeds.clone(), Some(one))).collect::<Result<_, _>>()?
        }
    };
    standings.push(game.standing(seeds, None)?);
    let (name, shortest) = (&game.game.name, game.game.shortest);
    let result = json!({ "scenario": name, "events": rounds, "runs": runs, "shortest": shortest, "players": standings });
    context.show(&result, |_| {
        let titles = ["", "reward", "regret", "mean, first tenth", "last tenth", "best action"].into_iter();
        let head = titles.chain(shortest.map(|_| "steps")).map(String::from).collect();
        let rows = standings.iter().map(|Standing { name, score }| {
            let (totals, means) = ([score.reward, score.regret], [score.first_tenth, score.last_tenth]);
            let figures = totals.map(|total| format!("{total:.1}")).into_iter().chain(means.map(figure));
            let last = [percent((1e3 * score.best_action).round() / 1e3)]
                .into_iter()
                .chain(score.steps.map(|steps| format!("{steps:.1}")));
            [name.clone()].into_iter().chain(figures).chain(last).collect()
        });
        let over = if runs > 1 { format!(", the mean of {runs} seeds") } else { String::new() };
        let path = shortest.map_or(String::new(), |steps| format!("; the shortest way has {steps} steps"));
        let title = format!("{name}: {} on {feedback}{over}{path}", counted(rounds, "round"));
        [
            vec![title, String::new()],
            table(&[head].into_iter().chain(rows).collect::<Vec<_>>(), |column| column > 0),
        ]
        .concat()
    })
}
