//! Times and ages as people type them.

pub use eddy_core::spec::Age;
use jiff::{Span, Timestamp, ZonedDateTime, civil, tz::TimeZone};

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

/// In days, if it is a whole number of them.
pub fn length(duration: jiff::SignedDuration) -> String {
    match duration.as_secs() {
        seconds if seconds > 0 && seconds % 86_400 == 0 => format!("{}d", seconds / 86_400),
        _ => format!("{duration:#}"),
    }
}
