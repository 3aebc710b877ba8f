//! `tickets`: messages to the shop's support desk, of which somebody has sorted one in fifty.

use super::Scenario;
use crate::random::Random;
use crate::table::{Row, word};

pub const SCENARIO: Scenario = Scenario {
    name: "tickets",
    question: "Which team should get this ticket?",
    columns: &["channel", "message", "team"],
    row,
    options: Default::default,
};

const LABELLED: f64 = 0.02;
/// The chances that a word is about the ticket's own subject, and about any.
const ON_TOPIC: f64 = 0.3;
const OFF_TOPIC: f64 = 0.1;

const TEAMS: [(f64, (&str, &str)); 4] = [
    (
        3.0,
        (
            "delivery",
            "parcel late courier tracking address arrived missing shipping driver doorstep depot delayed \
        dispatch van neighbour signature postcode collection locker estimate customs transit overnight redelivery \
        mailbox porch express warehouse route stuck misdelivered slot gate label carrier pickup freight lobby pallet scan",
        ),
    ),
    (
        3.0,
        (
            "billing",
            "charged invoice card payment twice receipt bank price fee statement tax subscription debit \
        voucher balance overcharged declined instalment currency total coupon renewal transfer credit amount \
        chargeback pending discount wallet expiry surcharge owed billed cheque interest quote ledger deposit arrears rebate",
        ),
    ),
    (
        2.0,
        (
            "returns",
            "return broken size exchange damaged wrong faulty replacement scratched fit colour warranty \
        cracked torn small defective swap leaking dented large stained repair unwanted packaging loose flimsy \
        shrunk seam zip chipped smell bent worn faded rattles peeling snapped tight mouldy incomplete",
        ),
    ),
    (
        2.0,
        (
            "account",
            "password login email locked reset username code profile verify hacked settings signin \
        phone delete privacy newsletter unsubscribe authentication expired link register duplicate rename blocked \
        session captcha notifications security logout merge avatar consent device browser cookie suspended pin inbox alias token",
        ),
    ),
];
const FILLER: &str = "the my i to a and is it please you order have for not this was with help can on hello thanks \
    still again today yesterday week need why when would could just been but very any about soon someone already";

/// One of `words`, the earlier ones more often, as in real text.
fn draw(random: &mut Random, words: &'static str) -> &'static str {
    let count = words.split_whitespace().count() as f64;
    let rank = (count + 4.0) * libm::pow(4.0 / (count + 4.0), random.uniform()) - 4.0;
    words.split_whitespace().nth(rank.min(count - 1.0) as usize).unwrap_or_default()
}

fn row(random: &mut Random, _: u64) -> Row {
    let (team, subject) = random.pick(&TEAMS);
    let length = 6 + random.poisson(6.0) as usize;
    let words = (0..length).map(|_| {
        let stray = random.pick(&TEAMS).1;
        let words =
            random.pick(&[(ON_TOPIC, subject), (OFF_TOPIC, stray), (1.0 - ON_TOPIC - OFF_TOPIC, FILLER)]);
        draw(random, words)
    });
    let message = words.collect::<Vec<_>>().join(" ");
    let channel = random.pick(&[(5.0, "email"), (3.0, "chat"), (2.0, "form")]);
    vec![word(channel), word(message), word(team).filter(|_| random.chance(LABELLED))]
}
