//! An exploration in words, for the terminal and the report.

use eddy_formats::listed;
use eddy_formats::write::printable;
use eddy_stream::text::{count, counted, table};

use super::clusters::MOST_TRIED;
use super::columns::Columns;
use super::rules::Rule;
use super::segments::{share, short};
use super::space::Points;
use super::{Centres, Clustering, Clusterings, Exploration, Sample, chance, maps};
use crate::report::Tone;

const SEGMENTS_SHOWN: usize = 10;
const TRAITS_SHOWN: usize = 2;
const RULES_SHOWN: usize = 15;
/// Below this silhouette, Kaufman and Rousseeuw call a structure weak.
const DISTINCT: f64 = 0.5;

pub fn score(value: Option<f64>) -> String {
    // Adding zero takes the sign off a negative one.
    value.map_or("-".into(), |value| format!("{:.3}", (value * 1e3).round() / 1e3 + 0.0))
}

fn left_out(columns: &Columns) -> Option<String> {
    let mut reasons: Vec<_> = columns.left_out.iter().map(|left| left.reason).collect();
    reasons.sort_unstable();
    reasons.dedup();
    let with = |reason: &str| {
        let names =
            columns.left_out.iter().filter(|left| left.reason == reason).map(|left| left.column.as_str());
        format!("{} ({reason})", listed(names))
    };
    (!reasons.is_empty()).then(|| reasons.into_iter().map(with).collect::<Vec<_>>().join("; "))
}

pub fn nothing_to_explore(columns: &Columns) -> String {
    let target = columns.target.as_ref().map(|target| format!("{} (the target)", short(&target.name)));
    match left_out(columns).into_iter().chain(target).collect::<Vec<_>>().join("; ") {
        none if none.is_empty() => "no column tells its rows apart".into(),
        some => format!("no column tells its rows apart; left out: {}", printable(&some)),
    }
}

pub fn verdict(kmeans: &Clustering<Centres>) -> (Tone, String) {
    let (clusters, silhouette) = (kmeans.clusters, kmeans.silhouette.unwrap_or(0.0));
    let Some(chance) = kmeans.method.chance else {
        let fewest = chance::FEWEST_ROWS;
        return (
            Tone::Neutral,
            format!("There are too few rows to tell clusters from chance, which takes {fewest}."),
        );
    };
    let figures = format!(
        "silhouette is {silhouette:.2}, against {:.2} for similar data with no clusters",
        chance.chance_silhouette
    );
    match chance.better_than_chance {
        true if silhouette >= DISTINCT => {
            (Tone::Good, format!("The rows fall into {clusters} distinct clusters: their {figures}."))
        }
        true => (
            Tone::Good,
            format!(
                "The rows fall into {clusters} clusters, which are loose but beat chance: their {figures}."
            ),
        ),
        false => {
            let advice = "Read the segments as slices, and not as natural groups.";
            (
                Tone::Neutral,
                format!("The {clusters} clusters are no better than chance: their {figures}. {advice}"),
            )
        }
    }
}

/// What was done to the rows that the reader should know of. `added` quarantined rows were not drawn evenly.
pub fn notes(found: &Exploration, sample: &Sample, points: &Points, added: usize) -> Vec<String> {
    let (mut notes, all, rule_rows) = (Vec::new(), count(found.rows), found.rules.rule_rows as u64);
    if found.sampled {
        let drawn = count((found.sample_rows - added) as u64);
        let added =
            if added > 0 { format!(", with {added} more that are quarantined") } else { String::new() };
        notes.push(format!("Clusters and maps are of a random sample of {drawn} of the {all} rows{added}."));
    }
    if (1..found.rows).contains(&rule_rows) {
        notes.push(format!("Rules are from a random sample of {} of the {all} rows.", count(rule_rows)));
    }
    if found.quarantined > 0 {
        let (all, shown) =
            (counted(found.quarantined, "quarantined event"), count(found.quarantined_events.len() as u64));
        notes.push(format!("It has {all}, of which the maps mark {shown}."));
    }
    if let Some(reason) = &sample.first_reason {
        notes
            .push(format!("It has {}, the first because {reason}.", counted(found.rejected, "rejected row")));
    }
    notes.extend(left_out(&found.columns).map(|columns| format!("Left out: {columns}.")));
    if let Some(width) = points.reduced_from {
        notes.push(format!(
            "Its {} dimensions were reduced to the leading {}.",
            count(width as u64),
            points.width
        ));
    }
    if let Some(asked) = found.settings.clusters.filter(|&asked| asked > found.clusterings.kmeans.clusters) {
        notes.push(format!("Too few of the rows differ to make {asked} clusters."));
    }
    if found.settings.clusters.is_none() && found.clusterings.kmeans.clusters == MOST_TRIED {
        notes.push(format!("No more than {MOST_TRIED} clusters were tried; --clusters asks for more."));
    }
    if let Some(target) = found.columns.target.as_ref().filter(|_| found.columns.classes().is_none()) {
        notes.push(format!(
            "`{}` is a quantity, so each segment has its mean and there is no ARI.",
            short(&target.name)
        ));
    }
    if let Some(target) = found.settings.target.as_ref().filter(|_| found.columns.target.is_none()) {
        notes.push(format!("`{}` has no value in these rows, so there is no ARI.", short(target)));
    }
    if found.maps.tsne.is_none() {
        notes.push(format!("t-SNE and UMAP need {} rows.", maps::FEWEST_ROWS));
    }
    if let more @ 1.. = found.rules.items_left_out {
        notes.push(format!("Rules leave out the rarest {}.", counted(more as u64, "item")));
    }
    if let Some(name) = found.columns.likely_baskets.as_deref().map(short) {
        notes.push(format!("If `{name}` lists items, --baskets {name} finds those that go together."));
    }
    notes
}

impl Rule {
    pub fn given(&self) -> String {
        self.antecedent.iter().map(|item| short(item)).collect::<Vec<_>>().join(", ")
    }

    pub fn figures(&self) -> [String; 3] {
        [format!("{:.5}", self.support), format!("{:.3}", self.confidence), format!("{:.3}", self.lift)]
    }
}

impl<Method> Clustering<Method> {
    fn figures(&self, name: &str) -> Vec<String> {
        let noise = self.noise.as_ref().map_or("-".into(), |noise| share(noise.share));
        let figures = [name.into(), self.clusters.to_string(), noise, score(self.silhouette)];
        figures.into_iter().chain(self.ari.map(|ari| score(Some(ari)))).collect()
    }
}

impl Clusterings {
    /// Headings, and a row for each method.
    pub fn compared(&self) -> (Vec<&'static str>, [Vec<String>; 3]) {
        let headings =
            ["Method", "Clusters", "Noise", "Silhouette"].into_iter().chain(self.kmeans.ari.map(|_| "ARI"));
        (
            headings.collect(),
            [
                self.kmeans.figures("k-means"),
                self.hierarchical.figures("Ward"),
                self.dbscan.figures("DBSCAN"),
            ],
        )
    }
}

impl Exploration {
    pub(super) fn extent(&self) -> String {
        let scaling = if self.settings.scale { "" } else { ", not scaled" };
        format!(
            "{} and {}{scaling}.",
            counted(self.rows, "row"),
            counted(self.features.len() as u64, "feature")
        )
    }

    /// What was found among the rules, if there was anything to look in.
    pub(super) fn rules_found(&self, shown: usize) -> Option<String> {
        let (found, settings) = (self.rules.rules_found, &self.settings);
        let limits =
            format!("a support of {} and a confidence of {}", settings.min_support, settings.min_confidence);
        (self.rules.rule_rows > 0).then(|| match found {
            0 => format!("No rule reaches {limits}; --min-support and --min-confidence lower them."),
            1 => format!("1 rule reaches {limits}."),
            _ if found > shown => {
                format!("{} rules reach {limits}. These are the strongest.", count(found as u64))
            }
            _ => format!("{found} rules reach {limits}."),
        })
    }

    /// For a terminal.
    pub fn summary(&self) -> Vec<String> {
        let (headings, methods) = self.clusterings.compared();
        let headings = headings.into_iter().map(String::from).collect();
        let segments =
            (1..).zip(&self.clusterings.kmeans.segments).take(SEGMENTS_SHOWN).map(|(number, segment)| {
                vec![format!("Segment {number}"), share(segment.share), segment.description(TRAITS_SHOWN)]
            });
        let maps = self.maps.named().map(|(name, map)| {
            let explained =
                |[first, second]: [f64; 2]| format!(", explained variance {first:.3} and {second:.3}");
            let explained = map.explained_variance.map_or(String::new(), explained);
            vec![name.into(), format!("trustworthiness {}{explained}", score(map.trustworthiness))]
        });
        let mut paragraphs = vec![
            [self.extent()].into_iter().chain(self.notes.clone()).collect(),
            vec![self.verdict.clone()],
            table(&[&[headings][..], &methods].concat(), |column| column > 0),
            table(&segments.collect::<Vec<_>>(), |column| column == 1),
            table(&maps.collect::<Vec<_>>(), |_| false),
        ];
        paragraphs.extend(self.rules_found(RULES_SHOWN).map(|found| vec![found]));
        if !self.rules.rules.is_empty() {
            let row = |rule: &Rule| {
                let doubt = if rule.better_than_chance { "" } else { "may be chance" };
                let words = format!("{{{}}} -> {}", rule.given(), short(&rule.consequent[0]));
                [words].into_iter().chain(rule.figures()).chain([doubt.into()]).collect()
            };
            let headings = ["Rule", "Support", "Confidence", "Lift"].map(String::from).into();
            let rows: Vec<_> =
                [headings].into_iter().chain(self.rules.rules.iter().take(RULES_SHOWN).map(row)).collect();
            paragraphs.push(table(&rows, |column| (1..4).contains(&column)));
        }
        paragraphs.join(&String::new()).iter().map(|line| printable(line.trim_end()).into()).collect()
    }
}
