//! Two replicas of one journal, each with a consumer.

use eddy_tests::{Nats, Scratch};

use crate::broker::Broker;
use crate::{TABLE, assert_learned_once, configure, events, lag, wait_for_events, wait_for_metric};

#[test]
#[ignore = "needs nats-server"]
fn replicas_learn_each_record_once_whether_they_share_the_partitions_or_both_read_all() {
    for shared in [false, true] {
        let (nats, broker, scratches) = (Nats::start(1), Broker::new(), [(); 2].map(|()| Scratch::default()));
        let client = "[kafka.client]\n'heartbeat.interval.ms' = 100\n'session.timeout.ms' = 3000";
        let [first, second] = scratches.each_ref().map(|scratch| {
            let model = format!("{TABLE}\ncategorical = ['n']");
            configure(scratch, &broker, &model, &format!("events = 'events'\nshared = {shared}\n{client}"));
            scratch.serve(&format!("--config c.toml --journal {}", nats.urls()))
        });
        broker.send("events", events(0..3000));
        wait_for_events(&second, 3000);
        broker.send("events", events(3000..6000));
        drop(first);
        broker.send("events", events(6000..9000));
        wait_for_events(&second, 9000);
        wait_for_metric(&second, &lag("events"), 0);
        assert_learned_once(&scratches[1], 9000);
        assert!(second.terminate().success());
    }
}
