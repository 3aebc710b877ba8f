//! Dates and times in cells, as microseconds since 1970. One with no zone is taken as UTC.

use eddy_core::spec::DateOrder;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

/// Reads a date, with or without a time. A number is not a date.
pub fn date(text: &str, order: Option<DateOrder>) -> Option<f64> {
    if !(6..48).contains(&text.len())
        || !text.contains(['-', '/', '.', ' '])
        || !text.contains(|c: char| c.is_ascii_digit())
    {
        return None;
    }
    // ISO 8601 would also read 20240102, which is as likely an id.
    let iso = text.as_bytes().get(4).filter(|&&byte| byte == b'-').and_then(|_| Pieces::parse(text).ok());
    let (civil, offset) = match iso {
        Some(iso) => (iso.date().to_datetime(iso.time().unwrap_or_default()), iso.to_numeric_offset()),
        None => (spelled_out(text.trim_end_matches(" UTC"), order)?, None),
    };
    Some(offset.unwrap_or(Offset::UTC).to_timestamp(civil).ok()?.as_microsecond() as f64)
}

/// Reads seconds since 1970, or smaller units where the number is too large to be seconds.
pub fn since_epoch(number: f64) -> Option<f64> {
    let in_each_unit = [number * 1e6, number * 1e3, number, number / 1e3];
    let microseconds = in_each_unit.into_iter().find(|microseconds| microseconds.abs() < 1e17)?;
    Some(microseconds.round() + 0.0)
}

pub fn timestamp(microseconds: f64) -> Option<Timestamp> {
    Timestamp::from_microsecond(microseconds as i64).ok().filter(|_| !microseconds.is_nan())
}

fn spelled_out(text: &str, order: Option<DateOrder>) -> Option<DateTime> {
    let Some(colon) = text.find(':') else { return Some(day(text, order)?.into()) };
    let (date, clock) = text.split_at(text[..colon].rfind([' ', 'T'])?);
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
    let time = formats.iter().find_map(|format| Time::strptime(format, &clock[1..]).ok())?;
    Some(day(date.trim_end_matches([',', ' ']), order)?.to_datetime(time))
}

fn day(text: &str, order: Option<DateOrder>) -> Option<Date> {
    if text.bytes().any(|byte| byte.is_ascii_alphabetic()) {
        let formats = ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%y", "%d-%b-%Y"];
        return formats.iter().find_map(|format| Date::strptime(format, text).ok());
    }
    let separator = text.chars().find(|c| ['-', '/', '.'].contains(c))?;
    let parts: Vec<&str> = text.splitn(4, separator).collect();
    let (year, month, day) = match (&parts[..], separator) {
        (&[year, month], '-') if (year.len(), month.len()) == (4, 2) => (year, month, "1"),
        (&[year, month, day], _) if year.len() == 4 => (year, month, day),
        (&[day, month, year], '.') if year.len() == 4 => (year, month, day),
        (&[first, second, year], '/' | '-') if matches!(year.len(), 2 | 4) => match order? {
            DateOrder::DayFirst => (year, second, first),
            DateOrder::MonthFirst => (year, first, second),
        },
        _ => return None,
    };
    let full_year = match year.parse().ok()? {
        short @ 0..69 if year.len() == 2 => 2000 + short,
        short if year.len() == 2 => 1900 + short,
        full => full,
    };
    Date::new(full_year, month.parse().ok()?, day.parse().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_instant_agree() {
        let spellings = [
            "2024-03-05T14:30:00Z",
            "2024-03-05 14:30",
            "2024-03-05T16:30:00.000+02:00",
            "2024-03-05 14:30:00 UTC",
            "2024/3/5 14:30",
            "05.03.2024 14:30:00",
            "3/5/24 2:30 PM",
            "5 Mar 2024 14:30",
            "March 5, 2024, 2:30:00 pm",
        ];
        for spelling in spellings {
            assert_eq!(date(spelling, Some(DateOrder::MonthFirst)), Some(1_709_649_000e6), "{spelling}");
        }
        assert_eq!(since_epoch(1_709_649_000.0), Some(1_709_649_000e6));
        assert_eq!(since_epoch(1_709_649_000_000.0), Some(1_709_649_000e6));
    }

    #[test]
    fn day_and_month_are_never_guessed() {
        assert_eq!(date("01/02/2024", None), None);
        assert_eq!(date("01/02/2024", Some(DateOrder::DayFirst)), date("2024-02-01", None));
        assert_eq!(date("1.2.10", Some(DateOrder::DayFirst)), None);
    }
}
