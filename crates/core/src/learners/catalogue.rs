//! Every learner, with its settings and its place on the three axes.

use super::{
    Basis, Entry, Supervision, auto, autoencoder, bayes, half_space, kmeans, knn, linear, mlp, pca, restore,
    self_training, sgd, svm, trees,
};
use crate::settings::{BITS, SettingInfo, TOKENS, setting};
use crate::spec::Task;

const SUPERVISED: &[Task] = &[Task::Classify, Task::Regress, Task::Multilabel];
const OF_CLASSES: &[Task] = &[Task::Classify, Task::Multilabel];

const GRACE: SettingInfo =
    setting("grace", "32", "the fewest rows that a leaf sees between tries at splitting");
const DELTA: SettingInfo = setting("delta", "0.005", "the chance of a worthless split; higher grows faster");
const DEPTH: SettingInfo = setting("depth", "24", "the most tests on the way to a leaf");
const LEAVES: SettingInfo = setting("leaves", "1024", "the most leaves in a tree");
const MEGABYTES: SettingInfo = setting("megabytes", "4", "a tree stops growing at about this size");

const KEEP: SettingInfo = setting("keep", "true", "as a first stage, hand on the numeric columns too");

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
            [setting("k", "5", "how many neighbours vote"), setting("window", "1000", "how many rows it keeps"),
    setting("weigh", "true", "inputs that say more about the target count for more in the distance"), TOKENS],
            basis: Basis::Instance
        ),
    entry!(
        "bayes",
        bayes::Bayes,
        "Naive Bayes, which needs few labels",
        [setting("smoothing", "1", "added to the count of each category and word"), BITS],
        tasks: OF_CLASSES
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
    entry!(
        "kmeans",
        kmeans::KMeans,
        "Clusters around centres that follow the stream",
        [setting("k", "3", "how many clusters"), setting("memory", "1000", "about how many rows a centre remembers"), TOKENS],
        tasks: &[Task::Cluster],
        supervision: Supervision::Unsupervised
    ),
    entry!(
        "pca",
        pca::Pca,
        "The directions in which rows vary most; also a first stage, as in pca+linear",
        [setting("components", "2", "how many directions"), setting("memory", "5000", "about how many rows it remembers"), KEEP, TOKENS],
        tasks: &[Task::Reduce, Task::Anomaly],
        supervision: Supervision::Unsupervised
    ),
    entry!(
        "half-space",
        half_space::HalfSpace,
        "Random trees that score a row by how few recent rows were near it",
        [
            setting("trees", "25", "how many trees"),
            setting("height", "8", "how many times each halves the space"),
            setting("window", "250", "how many rows say what is usual"),
            TOKENS,
        ],
        tasks: &[Task::Anomaly],
        supervision: Supervision::Unsupervised
    ),
    entry!(
        "autoencoder",
        autoencoder::Autoencoder,
        "Restores each column from the others, to score rows and fill gaps; also a first stage",
        [setting("units", "16", "the size of its hidden layer"), setting("pace", "0.1", "the size of its first steps"), KEEP, TOKENS],
        tasks: &[Task::Anomaly, Task::Reduce],
        supervision: Supervision::SelfSupervised
    ),
    entry!(
        "self-training",
        self_training::SelfTraining,
        "Takes a classifier's confident answers for labels: linear, or as in self-training+bayes",
        [
            setting("confidence", "0.8", "the least probability at which a guess is learned"),
            setting("trust", "0.25", "how much a guess counts beside a label"),
        ],
        tasks: OF_CLASSES,
        supervision: Supervision::SemiSupervised
    ),
];
