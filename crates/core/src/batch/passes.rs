//! An online learner as a fit: it starts afresh, and goes over the same rows several times.

use super::design::{Design, Frame};
use crate::features::{Features, GROUP, Token};
use crate::learner::Prediction;
use crate::learners::Part;
use crate::random::Random;
use crate::spec::Task;

/// Lays a row's numbers out as a model would, but on the fit's scales and with only its columns.
fn lay_out(frame: &Frame, numbers: &[f64], entries: &[Token], (raw, scaled): (&mut Vec<f64>, &mut Vec<f32>)) {
    let columns = frame.columns.len();
    raw.clear();
    raw.extend(numbers.iter().take(columns));
    raw.resize(columns.next_multiple_of(GROUP), f64::NAN);
    scaled.clear();
    scaled.extend(entries[..columns].iter().map(|entry| entry.value.clamp(-100.0, 100.0)));
    scaled.resize(raw.len(), 0.0);
}

/// With `shuffler`, every pass but the first has an order of its own. The first has to number the classes.
pub fn fit(design: &Design, mut learner: Part, task: Task, passes: usize, mut shuffler: Option<Random>) -> Part {
    let (mut raw, mut scaled, mut served) = (Vec::new(), Vec::new(), Prediction::default());
    let mut order = Vec::from_iter(0..design.rows());
    for _ in 0..passes {
        for &row in &order {
            let source = design.source[row];
            lay_out(&design.frame, source.raw, design.row(row), (&mut raw, &mut scaled));
            let features = Features { raw: &raw, scaled: &scaled, tokens: source.tokens };
            learner.learn(&features, design.target(row, task), design.weights[row], &mut served);
        }
        shuffler.iter_mut().for_each(|random| random.shuffle(&mut order));
    }
    learner
}

/// The row's entries are in the working space of `prediction`.
pub fn predict(learner: &Part, frame: &Frame, features: &Features, prediction: &mut Prediction) {
    prediction.with_stage(|prediction, answer| {
        let work = &mut prediction.work;
        lay_out(frame, features.raw, &work.entries, (&mut work.raw, &mut work.scaled));
        learner.predict(&Features { raw: &work.raw, scaled: &work.scaled, ..*features }, answer);
        prediction.value = answer.value;
        prediction.steady.clone_from(&answer.probabilities);
    });
}
