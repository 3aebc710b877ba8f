//! Times and ages as people type them.

use std::str::FromStr;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, ZonedDateTime, civil, tz::TimeZone};

/// RFC 3339, a local date and time, `now`, or such as `2h ago`.
pub fn instant(text: &str) -> Result<Timestamp, String> {
    let ago = || {
        ZonedDateTime::now().checked_add(text.parse::<Span>().ok().filter(|span| span.is_negative())?).ok()
    };
    let local = || text.parse::<civil::DateTime>().ok()?.to_zoned_datetime(TimeZone::system()).ok();
    let now = (text == "now").then(Timestamp::now);
    let found = now.or_else(|| text.parse().ok()).or_else(|| Some(ago().or_else(local)?.timestamp()));
    found.ok_or_else(|| format!("`{text}` is not a time such as 2027-01-02T15:04:00Z or \"2h ago\""))
}

/// To the second, in the local zone, with its offset.
pub fn local(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S %:z").to_string()
}

/// A length of time, such as `30d` or `12h`.
#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Age(pub SignedDuration);

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration =
            text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let age = duration.ok().filter(SignedDuration::is_positive).map(Age);
        age.ok_or_else(|| format!("`{text}` is not a length of time such as 30d or 12h"))
    }
}

impl TryFrom<String> for Age {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
