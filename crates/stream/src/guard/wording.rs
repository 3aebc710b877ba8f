//! An incident's sentence.

use eddy_core::Block;
use eddy_core::block::Place;
use eddy_formats::write::shortened;

use super::cohorts::Shortfall;
use super::columns::{GROSS, Oddity, Suspect};
use super::culprit::Culprit;
use super::inquiry::Inquiry;
use super::labels::LOSS;
use super::shape::Shape;

pub fn name(text: &str) -> String {
    shortened(text, 60)
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// To two digits, or to one or to a power of ten where that is near.
fn roughly(ratio: f64) -> String {
    let power = libm::exp10(libm::log10(ratio).floor());
    let steps = [(libm::exp10(libm::log10(ratio).round()), 0.15), ((ratio / power).round() * power, 0.05)];
    let near = steps.into_iter().find(|(step, within)| (ratio / step - 1.0).abs() < *within);
    match near.map_or((10.0 * ratio / power).round() * power / 10.0, |(step, _)| step) {
        rounded @ 1e9.. => format!("{rounded:.1e}"),
        rounded => format!("{}", (rounded * 10.0).round() / 10.0),
    }
}

/// The logarithms of some values' sizes.
#[derive(Debug, Clone, Copy, Default)]
struct Sizes {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Sizes {
    fn mean_and_deviation(&self) -> (f64, f64) {
        let mean = self.sum / self.count;
        (mean, (self.squares / self.count - mean * mean).max(0.0).sqrt())
    }
}

/// A suspect column's values before the trouble, and in its odd rows.
#[derive(Debug, Clone, Default)]
pub struct Sample {
    sizes: [Sizes; 2],
    odd_rows: f64,
    gross_rows: f64,
    /// The commonest odd value, if it is most of them, by Boyer and Moore's vote; and its lead.
    commonest: (f64, f64),
}

impl Sample {
    pub fn add(&mut self, suspect: &Suspect, block: &Block, row: usize, place: Option<Place>, is_odd: bool) {
        let Some(Place::Number(column)) = place else { return };
        let value = block.numbers_of(row)[column];
        if value.abs() > 0.0 {
            let (Sizes { count, sum, squares }, size) =
                (&mut self.sizes[usize::from(is_odd)], libm::log(value.abs()));
            (*count, *sum, *squares) = (*count + 1.0, *sum + size, *squares + size * size);
        }
        if is_odd {
            let (mean, deviation) = suspect.scale;
            self.odd_rows += 1.0;
            self.gross_rows += f64::from(u8::from(
                suspect.oddity == Oddity::Far && (value - mean).abs() > GROSS * deviation,
            ));
            self.commonest = match self.commonest {
                (leader, lead) if leader == value => (leader, lead + 1.0),
                (leader, lead @ 1.0..) => (leader, lead - 1.0),
                _ => (value, 1.0),
            };
        }
    }

    /// How many times larger the odd values are, and whether they are otherwise like the usual ones.
    fn ratio(&self) -> (f64, bool) {
        let [(usual, usual_spread), (odd, odd_spread)] = self.sizes.map(|sizes| sizes.mean_and_deviation());
        (libm::exp(odd - usual), odd_spread < 1.2 * usual_spread + 0.3)
    }

    pub fn is_gross(&self) -> bool {
        2.0 * self.gross_rows > self.odd_rows
    }

    /// What is wrong with the column, after its name.
    pub fn complaint(&self, suspect: &Suspect) -> String {
        let (value, lead) = self.commonest;
        match (suspect.oddity, self.ratio()) {
            (Oddity::Missing, _) => "is missing".into(),
            _ if lead > 0.8 * self.odd_rows && value == 0.0 => "is zero".into(),
            _ if lead > 0.8 * self.odd_rows => format!("is stuck at {}", value as f32),
            (Oddity::Stuck, _) => "repeats the value before it".into(),
            (_, (ratio @ 3.0.., true)) if ratio.is_finite() => {
                format!("is about {} times its usual size", roughly(ratio))
            }
            (_, (ratio @ 1e-300..0.33, true)) => {
                format!("is about 1/{} of its usual size", roughly(1.0 / ratio))
            }
            (Oddity::Tiny, _) => "is near zero".into(),
            _ => "has values far outside its usual range".into(),
        }
    }
}

/// Joins what is wrong with each column.
pub fn of_columns(suspects: &[Suspect], samples: &[Sample]) -> String {
    const SHOWN: usize = 3;
    let complaints = suspects.iter().zip(samples).take(SHOWN);
    let mut parts: Vec<_> = complaints
        .map(|(suspect, sample)| format!("{} {}", name(&suspect.column.name), sample.complaint(suspect)))
        .collect();
    match suspects.len().saturating_sub(SHOWN) {
        0 => {}
        1 => parts.push("one more column is odd".into()),
        more => parts.push(format!("{more} more columns are odd")),
    }
    let last = parts.pop().unwrap_or_default();
    if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) }
}

pub fn condition(culprit: &Culprit) -> String {
    format!("{}={}", culprit.column, culprit.value)
}

/// `classes` are the live model's.
pub fn sentence(inquiry: &Inquiry, target: &str, classes: &[String], (first, last): (u64, u64)) -> String {
    let (target, findings) = (name(target), &inquiry.findings);
    let (usual, found) = (inquiry.trail.usual.means[LOSS], inquiry.trail.found.mean(LOSS).unwrap_or(0.0));
    let what = match (inquiry.shape, inquiry.long_run()) {
        (Shape::OddCells, _) => findings.complaint.clone(),
        _ if let Some(Shortfall { found, usual, .. }) = inquiry.shortfall => {
            format!(
                "only {:.0} labels for {target} have come, against the usual {:.0} or more,",
                found.labels,
                usual * found.events
            )
        }
        (_, Some(run)) => {
            let label = classes.get(run.label as usize).cloned().unwrap_or_else(|| run.label.to_string());
            let is_real = inquiry.run_is_real();
            format!(
                "{target} {} {}",
                if is_real { "follows the inputs into a long run of" } else { "is stuck at" },
                name(&label)
            )
        }
        _ if findings.has_one_bad_producer() => format!("{target} does not fit the inputs"),
        (Shape::Inverted, _) if classes.len() > 2 => {
            format!("{target} is hardly ever what the model expects")
        }
        (Shape::Inverted, _) => format!("{target} is the opposite of what the model expects"),
        (Shape::Noise, _) => format!("{target} no longer follows the inputs"),
        _ => format!("the loss on {target} is {found:.2} against the usual {usual:.2}"),
    };
    format!("{what} in events {first}-{last}{}", whose(findings.culprit.as_ref()))
}

pub fn whose(culprit: Option<&Culprit>) -> String {
    culprit.map_or(String::new(), |culprit| {
        format!(", all with {}={}", name(&culprit.column), name(&culprit.value))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_ratio_is_rounded_to_what_a_unit_change_would_be() {
        let rounded = [931.0, 1090.0, 61.2, 3.62, 254.0, 2e12].map(super::roughly);
        assert_eq!(rounded, ["1000", "1000", "60", "3.6", "250", "2.0e12"]);
    }
}
