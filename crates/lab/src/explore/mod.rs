//! What is in a stream: its clusters, a map of it, and the things that go together.
//!
//! The same rows, settings and seed give the same result. Work that grows with the square of the rows
//! is done on a sample. See `tests/tests/explore.rs`.
//!
//! | Module | Job |
//! | --- | --- |
//! | `sample` | Draws rows from a file or a journal |
//! | `columns`, `terms` | Turns them into columns of numbers, categories, words and items |
//! | `space`, `distances` | Makes points of those, and measures between them |
//! | `clusters`, `chance`, `look_alikes`, `segments` | Groups the points, doubts the groups, and describes them |
//! | `maps`, `tsne`, `umap` | Lays the points flat |
//! | `rules` | Association rules |
//! | `wording`, `page` | The summary and the report |

mod chance;
mod clusters;
mod columns;
mod distances;
mod look_alikes;
mod maps;
mod page;
mod rules;
mod sample;
mod segments;
mod space;
mod terms;
mod tsne;
mod umap;
mod wording;

use eddy_core::Kind;
use eddy_stream::text::counted;
use serde::Serialize;

pub use self::sample::Sample;

use self::chance::Chance;
use self::clusters::{Density, KMeans, Labels, Tree, Trial};
use self::columns::{Columns, LeftOut, Roles};
use self::distances::Distances;
use self::maps::Maps;
use self::rules::Rules;
use self::sample::Heading;
use self::segments::Segment;
use self::space::Points;
use crate::Error;
use crate::random::Random;

pub const FEWEST_ROWS: usize = 3;
/// The most that may be clustered, for which the distances take 200 MB.
pub const MOST_ROWS: usize = 5000;
pub const MOST_CLUSTERS: usize = 50;

#[derive(Debug, Clone)]
pub struct Settings {
    /// Without it, a stored model's own target is scored against.
    pub target: Option<String>,
    pub baskets: Option<String>,
    pub ignore: Vec<String>,
    /// Columns to use even if they look like ids.
    pub numeric: Vec<String>,
    pub clusters: Option<usize>,
    pub scale: bool,
    /// How many rows are clustered and mapped.
    pub sample: usize,
    pub min_support: f64,
    pub min_confidence: f64,
    pub seed: u64,
}

#[derive(Debug, Serialize)]
struct Clustering<Method> {
    clusters: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    ari: Option<f64>,
    silhouette: Option<f64>,
    #[serde(flatten)]
    method: Method,
    /// The largest, if there are very many.
    segments: Vec<Segment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    noise: Option<Segment>,
    labels: Labels,
}

#[derive(Debug, Serialize)]
struct Centres {
    inertia: f64,
    elbow: usize,
    trials: Vec<Trial>,
    #[serde(flatten)]
    chance: Option<Chance>,
}

#[derive(Debug, Serialize)]
struct Hierarchy {
    #[serde(skip)]
    tree: Tree,
}

#[derive(Debug, Serialize)]
struct Clusterings {
    kmeans: Clustering<Centres>,
    hierarchical: Clustering<Hierarchy>,
    dbscan: Clustering<Density>,
}

/// It serialises as the JSON of `eddy explore`.
#[derive(Debug, Serialize)]
pub struct Exploration {
    rows: u64,
    rejected: u64,
    quarantined: u64,
    sampled: bool,
    sample_rows: usize,
    features: Vec<String>,
    left_out: Vec<LeftOut>,
    verdict: String,
    notes: Vec<String>,
    clusterings: Clusterings,
    maps: Maps,
    #[serde(flatten)]
    rules: Rules,
    /// The rows that were clustered and mapped, and those of them that are quarantined.
    events: Vec<u64>,
    quarantined_events: Vec<u64>,
    #[serde(skip)]
    columns: Columns,
    #[serde(skip)]
    settings: Settings,
}

/// The rows that are clustered, in each of their forms.
struct Study<'a> {
    columns: &'a Columns,
    quarantined: &'a [bool],
    points: &'a Points,
    distances: &'a Distances,
    neighbours: &'a [Vec<(usize, f32)>],
}

impl Study<'_> {
    fn describe<Method>(&self, labels: Labels, method: Method) -> Clustering<Method> {
        let segment = |rows: &Vec<usize>| Segment::of(self.columns, rows, self.quarantined);
        let members = clusters::members(&labels);
        let noise: Vec<_> = (0..labels.len()).filter(|&row| labels[row].is_none()).collect();
        Clustering {
            clusters: members.len(),
            ari: self.columns.classes().map(|classes| clusters::adjusted_rand(&labels, &classes.rows)),
            silhouette: self.distances.silhouette(&labels),
            method,
            segments: members.iter().take(MOST_CLUSTERS).map(segment).collect(),
            noise: (!noise.is_empty()).then(|| segment(&noise)),
            labels,
        }
    }

    fn cluster(&self, settings: &Settings, random: &mut Random) -> Clusterings {
        let &Self { points, distances, neighbours, .. } = self;
        let KMeans { trials, elbow, chosen } = clusters::kmeans(points, distances, settings.clusters, random);
        let chance = chance::judge(&self.columns.features, points, &chosen, settings.scale, random);
        let (by_tree, tree) = clusters::ward(distances, points.unit, chosen.clusters);
        let (by_density, density) = clusters::dbscan(points, distances, neighbours);
        Clusterings {
            kmeans: self.describe(chosen.labels, Centres { inertia: chosen.inertia, elbow, trials, chance }),
            hierarchical: self.describe(by_tree, Hierarchy { tree }),
            dbscan: self.describe(by_density, density),
        }
    }
}

fn check_enough(rows: usize, settings: &Settings) -> Result<(), Error> {
    let (needed, purpose) = match settings.clusters {
        Some(clusters) if clusters >= FEWEST_ROWS => (clusters + 1, format!("{clusters} clusters")),
        _ => (FEWEST_ROWS, "clusters".into()),
    };
    let found = match rows {
        _ if rows >= needed => return Ok(()),
        _ if rows == settings.sample => format!("the sample has {rows}"),
        _ => format!("it has {}", counted(rows as u64, "usable row")),
    };
    Err(Error::Unusable(format!("{purpose} need {needed} rows, and {found}")))
}

pub fn explore(sample: &Sample, settings: &Settings) -> Result<Exploration, Error> {
    let mut rows = sample.evenly(settings.sample.min(MOST_ROWS));
    check_enough(rows.len(), settings)?;
    let added = sample.quarantined_besides(&rows);
    rows.extend(&added);
    rows.sort_by_key(|row| row.event);
    let roles = Roles::find(&sample.headings, settings)?;
    let columns = Columns::of(&sample.headings, &rows, &roles, settings, |_| true);
    let mut random = Random::new(settings.seed.wrapping_add(1));
    let points = Points::of(&columns.features, rows.len(), settings.scale, &mut random);
    if points.width == 0 || points.values.chunks_exact(points.width).all(|row| row == points.row(0)) {
        return Err(Error::Unusable(wording::nothing_to_explore(&columns)));
    }
    let (distances, quarantined) =
        (Distances::of(&points), Vec::from_iter(rows.iter().map(|row| row.is_quarantined)));
    let neighbours = distances.neighbours(tsne::NEIGHBOURS);
    let study = Study {
        columns: &columns,
        quarantined: &quarantined,
        points: &points,
        distances: &distances,
        neighbours: &neighbours,
    };
    let (clusterings, maps) = std::thread::scope(|scope| {
        let mut own = Random::new(settings.seed.wrapping_add(2));
        let maps = scope.spawn(move || Maps::of(study.points, study.distances, study.neighbours, &mut own));
        (
            study.cluster(settings, &mut random),
            maps.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    });
    let may_hold_items = |heading: &Heading| settings.baskets.is_none() && heading.kind != Some(Kind::Text);
    let for_rules =
        Columns::of(&sample.headings, &sample.evenly(usize::MAX), &roles, settings, may_hold_items);
    let mut found = Exploration {
        rows: sample.rows,
        rejected: sample.rejected,
        quarantined: sample.quarantined,
        sampled: (rows.len() as u64) < sample.rows,
        sample_rows: rows.len(),
        features: columns.features.iter().map(|column| column.name.clone()).collect(),
        left_out: columns.left_out.clone(),
        verdict: wording::verdict(&clusterings.kmeans).1,
        notes: Vec::new(),
        clusterings,
        maps,
        rules: rules::rules(&for_rules, settings),
        events: rows.iter().map(|row| row.event).collect(),
        quarantined_events: rows.iter().filter(|row| row.is_quarantined).map(|row| row.event).collect(),
        columns,
        settings: settings.clone(),
    };
    found.notes = wording::notes(&found, sample, &points, added.len());
    Ok(found)
}
