//! `demo --serve`: a server with a store that is thrown away, and a shop's traffic sent to it over HTTP.

use std::io::BufWriter;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use eddy_bandit::{Ask, Preference, Reward};
use eddy_core::spec::Options;
use eddy_formats::Format;
use eddy_lab::faults::{Fault, Injector};
use eddy_lab::games::{Game, Match, Player};
use eddy_lab::scenarios::Scenario;
use eddy_lab::source::Source;
use eddy_lab::table;
use eddy_server::client::Client;
use eddy_server::{DemoFault, Server};
use eddy_store::Store;
use jiff::SignedDuration;

use crate::args::{Demo, Serve};
use crate::commands::play::Remote;
use crate::commands::remote::{Feed, for_lab};
use crate::commands::{Context, serve};
use crate::config::Config;
use crate::console::tell;

const CLASSIFIER: &str = "returns";
const BANDIT: &str = "coupons";
/// Each with its name, what it is, and its kind and keys as `--fault` takes them.
const ORDER_FAULTS: [(&str, &str, &str); 3] = [
    ("flipped", "A broken feed flips the labels", "flipped:1-"),
    ("unit", "One partner sends amounts in cents", "unit:1-,column=amount,factor=100,where=source=partner-7"),
    ("missing", "A renamed field goes missing", "missing:1-,column=past_returns"),
];
const BAD_ORDERS: u64 = 2000;
const UNHEARD_REWARDS: u64 = 1500;
/// So many come at once, so that there is a model to look at. The rest come at these rates, a second.
const FIRST_ORDERS: usize = 12_000;
const FIRST_DECISIONS: u64 = 4000;
const ORDER_RATE: f64 = 200.0;
const DECISION_RATE: f64 = 100.0;
const ORDERS_AT_ONCE: usize = 100;
const REWARD_WINDOW: SignedDuration = SignedDuration::from_secs(1);
/// The policy's share beside the shop's own rule.
const ROLLOUT: f64 = 0.8;
/// Halfway through, what the customers like changes.
const DECISIONS_OF_A_YEAR: u64 = 200_000;

fn feed(server: &Client, name: &str) -> Feed {
    Feed { server: server.clone(), route: format!("/{name}"), rate: None, due: Instant::now() }
}

fn send_orders(mut feed: Feed, faults: &[(Arc<DemoFault>, Fault)]) -> Result<()> {
    let scenario = Scenario::named("orders").map_err(anyhow::Error::msg)?;
    let spec = Source::scenario(scenario, 1, 1000, &Options::default())?.spec;
    feed.create_unless_there(&spec)?;
    let (mut rows, mut count) = (scenario.rows(1), FIRST_ORDERS);
    loop {
        let file = tempfile::Builder::new().suffix(".csv").tempfile()?;
        table::write(BufWriter::new(&file), Format::Csv, scenario.columns, rows.by_ref().take(count))?;
        let asked = faults.iter().filter(|(offered, _)| feed.rate.is_some() && offered.spoils(count as u64));
        let (asked, source): (Vec<_>, _) =
            (asked.map(|(_, fault)| fault.clone()).collect(), Source::written(file, spec.clone()));
        Injector::new(&source, &asked, 1)?
            .run(&[], |piece| feed.post(&piece.faulty.block, true).map_err(for_lab))?;
        (feed.rate, count) = (Some(ORDER_RATE), ORDERS_AT_ONCE);
    }
}

/// Plays on the server, and loses the rewards while the fault lasts.
struct Shop {
    remote: Remote,
    dead_feed: Arc<DemoFault>,
    decisions: u64,
}

impl Player for Shop {
    fn decide(&mut self, ask: &Ask) -> Result<Vec<String>, eddy_lab::Error> {
        self.decisions += 1;
        if self.decisions <= FIRST_DECISIONS {
            // A policy that has learned nothing yet would lose its trial against the rule.
            return self.remote.decide(&Ask { baseline_action: None, ..ask.clone() });
        }
        self.remote.feed.rate = Some(DECISION_RATE);
        self.remote.decide(ask)
    }

    fn reward(&mut self, reward: Option<Reward>) -> Result<(), eddy_lab::Error> {
        self.remote.reward(reward.filter(|_| !self.dead_feed.spoils(1)))
    }

    fn prefer(&mut self, preference: &Preference) -> Result<(), eddy_lab::Error> {
        self.remote.prefer(preference)
    }

    fn roll_out(&mut self, share: f64) -> Result<(), eddy_lab::Error> {
        self.remote.roll_out(share)
    }
}

fn offer_coupons(feed: Feed, dead_feed: Arc<DemoFault>) -> Result<()> {
    let game = Game::named(BANDIT).expect("it is one of the games");
    let mut spec = game.spec(&Options::default())?;
    spec.bandit.iter_mut().for_each(|terms| (terms.reward_window, terms.rollout) = (REWARD_WINDOW, ROLLOUT));
    feed.create_unless_there(&spec)?;
    let mut shop = Shop { remote: Remote { feed, run: String::new() }, dead_feed, decisions: 0 };
    let year = Match { rollout: &[ROLLOUT], ..Match::new(&game, DECISIONS_OF_A_YEAR) };
    (1..).try_for_each(|seed| Ok(year.play(seed, Some(&mut shop)).map(drop)?))
}

pub fn serve(context: &Context, args: &Demo) -> Result<()> {
    let asked = Serve { listen: args.listen, ..Serve::default() };
    let mut settings = serve::settings(&Config::default(), &asked, context.threads)?;
    // Nobody on call should hear of a demo's incidents.
    settings.webhook = None;
    let (folder, runtime) =
        (tempfile::Builder::new().prefix("eddy-demo-").tempdir()?, tokio::runtime::Runtime::new()?);
    let store = Store::new(folder.path());
    let order_faults = ORDER_FAULTS.map(|(name, about, fault)| {
        (
            Arc::new(DemoFault::new(CLASSIFIER, name, about, BAD_ORDERS)),
            fault.parse().expect("it is well formed"),
        )
    });
    let dead_feed =
        Arc::new(DemoFault::new(BANDIT, "dead-feed", "The reward feed goes dead", UNHEARD_REWARDS));
    runtime.block_on(async {
        let (stop, server) = (eddy_server::stop_signal()?, Server::bind(store.clone(), settings).await?);
        server.offer(order_faults.iter().map(|(offered, _)| offered).chain([&dead_feed]).cloned().collect());
        let client = Client::of_store(&store)?.expect("the server holds the store");
        let (orders, coupons) = (feed(&client, CLASSIFIER), feed(&client, BANDIT));
        let (failed, mut failures) = tokio::sync::mpsc::unbounded_channel();
        let also_failed = failed.clone();
        std::thread::spawn(move || failed.send(send_orders(orders, &order_faults)));
        std::thread::spawn(move || also_failed.send(offer_coupons(coupons, dead_feed)));
        tell(format_args!(
            "The console is ready at http://{}\nInject a fault there, and watch the guard. Ctrl-C ends the demo, which keeps nothing.",
            server.address()?
        ));
        let mut traffic = Ok(());
        let stop = async {
            tokio::select! { () = stop => {}, Some(ended) = failures.recv() => traffic = ended }
        };
        server.run(stop).await?;
        traffic
    })
}
