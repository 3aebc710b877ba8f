//! Every learner, with its settings and its place on the three axes.

use super::{Basis, Entry, Schedule, Supervision, auto, bayes, knn, linear, mlp, restore, sgd, svm, trees};
use crate::settings::{BITS, SettingInfo, TOKENS};
use crate::spec::Task;

const fn setting(key: &'static str, default: &'static str, help: &'static str) -> SettingInfo {
    SettingInfo { key, default, help }
}

const SUPERVISED: &[Task] = &[Task::Classify, Task::Regress];

const GRACE: SettingInfo =
    setting("grace", "32", "the fewest rows that a leaf sees between tries at splitting");
const DELTA: SettingInfo = setting("delta", "0.005", "the chance of a worthless split; higher grows faster");
const DEPTH: SettingInfo = setting("depth", "24", "the most tests on the way to a leaf");
const LEAVES: SettingInfo = setting("leaves", "1024", "the most leaves in a tree");
const MEGABYTES: SettingInfo = setting("megabytes", "4", "a tree stops growing at about this size");

/// An entry for a supervised, online, model-based learner at its first revision, but for the fields given.
macro_rules! entry {
    ($name:literal, $learner:ty, $summary:literal, $settings:expr $(, $field:ident: $value:expr)*) => {
        Entry {
            $($field: $value,)*
            ..Entry {
                name: $name,
                revision: 1,
                summary: $summary,
                tasks: SUPERVISED,
                supervision: Supervision::Supervised,
                schedule: Schedule::Online,
                basis: Basis::Model,
                settings: &$settings,
                build: |settings| Ok(Box::new(<$learner>::new(settings)?)),
                restore: restore::<$learner>,
            }
        }
    };
}

pub const REGISTRY: &[Entry] = &[
    entry!(
        "linear",
        linear::Linear,
        "Logistic, softmax or linear regression that chooses its own step size",
        [BITS]
    ),
    entry!(
        "sgd",
        sgd::Sgd,
        "The textbook gradient step of constant size",
        [
            setting("rate", "0.01", "higher adapts faster, and is easier to corrupt"),
            setting("scale", "true", "standardise numeric columns"),
            BITS,
        ]
    ),
    entry!(
        "tree",
        trees::Tree,
        "A Hoeffding tree with a linear model in each leaf",
        [GRACE, DELTA, DEPTH, LEAVES, SettingInfo { default: "16", ..MEGABYTES }, TOKENS]
    ),
    entry!(
        "forest",
        trees::Forest,
        "An adaptive random forest, which replaces the trees that drift leaves behind",
        [
            setting("trees", "10", "how many trees vote"),
            setting("columns", "0.6", "the least share of the numeric columns that a leaf may split on"),
            GRACE,
            DELTA,
            DEPTH,
            LEAVES,
            MEGABYTES,
            TOKENS,
        ]
    ),
    entry!(
        "knn",
        knn::Knn,
        "The nearest neighbours among the latest rows",
        [setting("k", "5", "how many neighbours vote"), setting("window", "1000", "how many rows it keeps"), TOKENS],
        basis: Basis::Instance
    ),
    entry!(
        "bayes",
        bayes::Bayes,
        "Naive Bayes, which needs few labels",
        [setting("smoothing", "1", "added to the count of each category and word"), BITS],
        tasks: &[Task::Classify]
    ),
    entry!(
        "svm",
        svm::Svm,
        "A support vector machine, with random features for a kernel",
        [
            setting("kernel", "rbf", "rbf, or linear for none"),
            setting("features", "256", "how many random features stand for the kernel"),
            setting("gamma", "2", "the kernel is exp(-gamma * the mean squared distance of the columns)"),
            setting("rate", "0.1", "the size of the first steps"),
            BITS,
            TOKENS,
        ]
    ),
    entry!(
        "mlp",
        mlp::Mlp,
        "A neural network that learns by backpropagation",
        [
            setting("hidden", "64,32", "the size of each hidden layer"),
            setting("rate", "0.05", "the size of the first steps"),
            TOKENS,
        ]
    ),
    entry!("rule", trees::Rule, "The best single threshold or category: the obvious rule to beat", [TOKENS]),
    entry!(
        "auto",
        auto::Auto,
        "Four learners side by side, served by their recent loss",
        [LEAVES, BITS, TOKENS]
    ),
];
