//! The learners that have a batch fit, and the settings of each.

use serde::{Deserialize, Serialize};

use super::cart::Limits;
use super::{MOST_ROWS, machine};
use crate::learners::{self, Part};
use crate::settings::{SettingInfo, Settings, TOKENS, listed, setting};
use crate::spec::{SpecError, Task};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Method {
    Linear {
        penalty: f64,
    },
    /// `columns` is a share of the inputs, or none for their square root.
    Trees {
        trees: usize,
        limits: Limits,
        columns: Option<f64>,
    },
    Neighbours {
        k: usize,
    },
    Machine {
        cost: f64,
        gamma: f64,
    },
    Centres {
        k: usize,
        starts: usize,
    },
    Directions {
        components: usize,
    },
    /// With no number of passes, it stops when rows that it holds back get worse.
    Passes {
        learner: Part,
        passes: Option<usize>,
        shuffles: bool,
    },
}

pub struct FitEntry {
    pub learner: &'static str,
    pub summary: &'static str,
    own_settings: &'static [SettingInfo],
    /// It is the online learner, with that one's settings too.
    is_passes: bool,
    pub most_rows: usize,
    pub(super) method: fn(&Settings) -> Result<Method, SpecError>,
}

pub(super) const WINDOW: SettingInfo = setting("window", "4N", "how many of the latest rows a refit sees");
pub(super) const SCALE: SettingInfo = setting("scale", "true", "standardise numeric columns");
const DEPTH: SettingInfo = setting("depth", "1000", "the most tests on the way to a leaf");
const LEAF: SettingInfo = setting("leaf", "1", "the fewest rows in a leaf");
const PASSES: SettingInfo =
    setting("passes", "auto", "how often it goes over the rows; auto stops when it overfits");

const fn fit(
    learner: &'static str,
    summary: &'static str,
    own_settings: &'static [SettingInfo],
    method: fn(&Settings) -> Result<Method, SpecError>,
) -> FitEntry {
    FitEntry { learner, summary, own_settings, is_passes: false, most_rows: MOST_ROWS, method }
}

const fn passes(
    learner: &'static str,
    summary: &'static str,
    own_settings: &'static [SettingInfo],
) -> FitEntry {
    FitEntry { is_passes: true, ..fit(learner, summary, own_settings, passes_of) }
}

fn passes_of(settings: &Settings) -> Result<Method, SpecError> {
    let (name, mut online) = (settings.spec.learner.as_str(), settings.spec.clone());
    online.settings.remove(WINDOW.key);
    let passes = if settings.has(PASSES.key) { settings.or_auto(PASSES.key, 1..=10_000)? } else { Some(1) };
    Ok(Method::Passes { learner: Part::new(name, &online)?, passes, shuffles: name == "mlp" })
}

fn trees(settings: &Settings, trees: usize, columns: Option<f64>) -> Result<Method, SpecError> {
    let (depth, leaf) = (settings.within(DEPTH.key, 1..=1000)?, settings.within(LEAF.key, 1..=MOST_ROWS)?);
    Ok(Method::Trees { trees, limits: Limits { depth, leaf, inputs: 0 }, columns })
}

pub const FITS: &[FitEntry] = &[
    fit(
        "linear",
        "Least squares, or logistic regression, to convergence",
        &[
            setting("penalty", "1", "on squared weights; least squares has none on numeric columns"),
            SettingInfo { default: "16384", ..TOKENS },
        ],
        |settings| Ok(Method::Linear { penalty: settings.within("penalty", 0.0..=1e9)? }),
    ),
    passes("sgd", "Gradient steps over the rows, in their order", &[PASSES]),
    fit("tree", "CART", &[DEPTH, LEAF, TOKENS], |settings| trees(settings, 1, Some(1.0))),
    fit(
        "forest",
        "A random forest",
        &[
            setting("trees", "100", "how many trees vote"),
            setting(
                "columns",
                "auto",
                "the share of inputs that a split tries; auto is their root, or for values 0.6",
            ),
            DEPTH,
            LEAF,
            TOKENS,
        ],
        |settings| {
            let usual = (settings.spec.task == Task::Regress).then_some(0.6);
            trees(
                settings,
                settings.within("trees", 1..=1000)?,
                settings.or_auto("columns", 0.0..=1.0)?.or(usual),
            )
        },
    ),
    fit(
        "knn",
        "The nearest of all the rows",
        &[setting("k", "5", "how many neighbours vote"), SCALE, TOKENS],
        |settings| Ok(Method::Neighbours { k: settings.within("k", 1..=MOST_ROWS)? }),
    ),
    passes("bayes", "The same counts, of the rows of the fit", &[]),
    FitEntry {
        most_rows: machine::MOST_ROWS,
        ..fit(
            "svm",
            "A support vector machine with an exact Gaussian kernel",
            &[
                setting("cost", "1", "of a row on the wrong side of the margin"),
                setting("gamma", "1", "the kernel is exp(-gamma * squared distance / total variance)"),
                TOKENS,
            ],
            |settings| {
                let (cost, gamma) =
                    (settings.within("cost", 1e-6..=1e6)?, settings.within("gamma", 1e-6..=1e6)?);
                Ok(Method::Machine { cost, gamma })
            },
        )
    },
    passes("mlp", "The network, over several shuffled epochs", &[PASSES]),
    fit("rule", "The best single split", &[TOKENS], |_| {
        Ok(Method::Trees { trees: 1, limits: Limits { depth: 1, leaf: 1, inputs: 0 }, columns: Some(1.0) })
    }),
    passes("auto", "One pass of the online learner", &[]),
    fit(
        "kmeans",
        "Lloyd's k-means, from several starts",
        &[
            setting("k", "3", "how many clusters"),
            setting("starts", "10", "the tightest of so many is kept"),
            SCALE,
            TOKENS,
        ],
        |settings| {
            Ok(Method::Centres {
                k: settings.within("k", 1..=256)?,
                starts: settings.within("starts", 1..=1000)?,
            })
        },
    ),
    fit(
        "pca",
        "Exact principal components",
        &[setting("components", "2", "how many directions"), SCALE, TOKENS],
        |settings| Ok(Method::Directions { components: settings.within("components", 1..=256)? }),
    ),
];

impl FitEntry {
    pub fn settings(&self) -> Vec<SettingInfo> {
        let online = learners::find(self.learner).ok().filter(|_| self.is_passes);
        [self.own_settings, online.map_or(&[], |entry| entry.settings), &[WINDOW]].concat()
    }

    /// Whether its rows are read through the tokens that a fit has numbered.
    pub(super) fn numbers_tokens(&self) -> bool {
        !self.is_passes
    }
}

pub fn find(learner: &str) -> Result<&'static FitEntry, SpecError> {
    FITS.iter().find(|entry| entry.learner == learner).ok_or_else(|| SpecError::NoBatchFit {
        learner: learner.into(),
        able: listed(FITS.iter().map(|entry| entry.learner)),
    })
}
