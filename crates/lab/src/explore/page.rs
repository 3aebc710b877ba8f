//! An exploration as a report.

use eddy_stream::text::{count, counted};
use maud::{Markup, html};

use super::clusters::Trial;
use super::columns::{are_flags, moments, present};
use super::maps::Map;
use super::segments::{Segment, amount, share, short};
use super::wording::{score, verdict};
use super::{Clustering, Exploration};
use crate::report::{
    self, Axis, Cell, Dendrogram, Ink, Leaf, LineChart, Scatter, Tone, badge, beside, note, section, table,
    text,
};

const RULES_SHOWN: usize = 40;
const MEANS_SHOWN: usize = 30;
const DENSE_SEGMENTS_SHOWN: usize = 10;

/// Named groups of rows, each in its colour.
type Groups = Vec<(String, Ink, Vec<usize>)>;

fn segment_name(index: usize) -> Markup {
    html! { span.together { (Ink::nth(index)) (index + 1) } }
}

impl Exploration {
    pub fn page(&self, name: &str) -> String {
        let (tone, words) = verdict(&self.clusterings.kmeans);
        let body = html! {
            (note(&format!("{} {}", self.extent(), self.notes.join(" "))))
            (report::verdict(tone, &words))
            (section("Segments by k-means", self.kmeans()))
            (section("Maps", self.maps()))
            (section("How many clusters", self.trials()))
            (section("Other ways to cluster", self.other_methods()))
            (section("Association rules", self.rule_table()))
        };
        report::page(&format!("Exploring {name}"), body)
    }

    fn segments<Method>(&self, clustering: &Clustering<Method>, limit: usize) -> Markup {
        let target = self.columns.target.as_ref().map(|target| short(&target.name));
        let has_quarantined = self.quarantined > 0;
        let mut headings = vec!["", "Rows", "Share", "What sets it apart, against all rows"];
        headings.extend(target.as_deref().into_iter().chain(has_quarantined.then_some("Quarantined")));
        let row = |name: Markup, segment: &Segment| {
            let traits = html! {
                @for words in &segment.traits { .item { (text(words)) } }
                @if segment.traits.is_empty() { (segment.description(0)) }
            };
            let mut cells = vec![
                name.into(),
                Cell::number(count(segment.rows as u64)),
                Cell::number(share(segment.share)),
                traits.into(),
            ];
            cells.extend(target.as_ref().map(|_| Cell::number(segment.target.as_deref().unwrap_or("-"))));
            cells.extend(
                has_quarantined
                    .then(|| Cell::number(share(segment.quarantined as f64 / segment.rows as f64))),
            );
            cells
        };
        let shown = clustering.segments.iter().take(limit).enumerate();
        let noise =
            clustering.noise.iter().map(|noise| row(html! { span.together { (Ink::GREY) "noise" } }, noise));
        html! {
            (table(&headings, shown.map(|(index, segment)| row(segment_name(index), segment)).chain(noise)))
            @if let more @ 1.. = clustering.clusters.saturating_sub(limit) { (note(&format!("and {more} smaller"))) }
        }
    }

    fn kmeans(&self) -> Markup {
        let kmeans = &self.clusterings.kmeans;
        let numeric: Vec<_> = self
            .columns
            .features
            .iter()
            .filter_map(|column| Some((&column.name, column.numbers()?)))
            .collect();
        let means = numeric.iter().take(MEANS_SHOWN).map(|&(name, numbers)| {
            let ((usual, spread), is_flag) = (moments(present(numbers)), are_flags(numbers));
            let own = kmeans.segments.iter().map(|segment| segment.means[name].as_f64().unwrap_or(f64::NAN));
            let shown =
                |mean: f64| if is_flag && !mean.is_nan() { share(mean) } else { amount(mean, spread) };
            [short(name).into()]
                .into_iter()
                .chain(own.chain([usual]).map(shown).map(Cell::number))
                .collect::<Vec<_>>()
        });
        let numbers: Vec<_> = (1..=kmeans.segments.len()).map(|number| number.to_string()).collect();
        let headings: Vec<_> =
            ["Segment"].into_iter().chain(numbers.iter().map(String::as_str)).chain(["All"]).collect();
        html! {
            (self.segments(kmeans, usize::MAX))
            @if !numeric.is_empty() {
                details {
                    summary { "The mean of " @if numeric.len() > MEANS_SHOWN { "the first " (MEANS_SHOWN) " numeric columns" } @else { "each numeric column" } }
                    (table(&headings, means))
                }
            }
        }
    }

    fn scatter(&self, name: &str, map: &Map, groups: &Groups) -> Scatter {
        let title = map
            .trustworthiness
            .map_or(name.into(), |trust| format!("{name}, trustworthiness {}", score(Some(trust))));
        let place = |&row: &usize| map.points[row].into();
        let dots = |chart: Scatter, (name, ink, rows): &(String, Ink, Vec<usize>)| {
            chart.dots(name, *ink, rows.iter().map(place))
        };
        let quarantined =
            self.quarantined_events.iter().filter_map(|event| self.events.binary_search(event).ok());
        groups
            .iter()
            .fold(Scatter::new(title), dots)
            .squares("quarantined", quarantined.map(|row| place(&row)))
    }

    fn row_of_maps(&self, groups: &Groups) -> Markup {
        let charts: Vec<_> = self.maps.named().map(|(name, map)| self.scatter(name, map, groups)).collect();
        html! { (beside(charts.iter().map(Scatter::without_legend))) (charts[0].legend()) }
    }

    /// The commonest classes have colours, and the rest are grey.
    fn classes(&self) -> Option<Groups> {
        let classes = self.columns.classes()?;
        let named = classes.names.iter().take(Ink::COLOURS).enumerate();
        let mut groups: Groups =
            named.map(|(index, name)| (short(name), Ink::nth(index), Vec::new())).collect();
        groups.push(("other or none".into(), Ink::GREY, Vec::new()));
        let other = groups.len() - 1;
        for (row, class) in classes.rows.iter().enumerate() {
            groups[class.first().map_or(other, |&class| other.min(class as usize))].2.push(row);
        }
        Some(groups)
    }

    fn maps(&self) -> Markup {
        let members = super::clusters::members(&self.clusterings.kmeans.labels).into_iter().enumerate();
        let segments =
            members.map(|(index, rows)| (format!("segment {}", index + 1), Ink::nth(index), rows)).collect();
        let [across, up] =
            self.maps.pca.explained_variance.unwrap_or_default().map(|part| format!("{:.1}%", 100.0 * part));
        html! {
            (note(&format!("PCA's axes hold {across} and {up} of the variance. t-SNE and UMAP keep neighbours together, so their gaps and sizes mean little. Trustworthiness is 1 if each row's 5 nearest on the map are its nearest in the data, and about 0.5 by chance.")))
            (self.row_of_maps(&segments))
            @if let Some((classes, target)) = self.classes().zip(self.columns.target.as_ref()) {
                h3 { "Coloured by " (text(&short(&target.name))) ", which the maps did not see" }
                (self.row_of_maps(&classes))
            }
        }
    }

    fn trials(&self) -> Markup {
        let (kmeans, chosen) = (&self.clusterings.kmeans, self.clusterings.kmeans.clusters);
        let trials = &kmeans.method.trials;
        let place =
            |clusters: usize| trials.iter().position(|trial| trial.clusters == clusters).unwrap_or(0) as f64;
        let chart = |title: &str, value: &dyn Fn(&Trial) -> f64| {
            let clusters = Axis::labelled("clusters", trials.iter().map(|trial| trial.clusters));
            LineChart::new(clusters, Axis::new(title).including(0.0)).line(
                "",
                Ink::BLUE,
                trials.iter().map(|trial| (place(trial.clusters), value(trial))),
            )
        };
        let elbow =
            chart("Share of the variance left within clusters", &|trial| trial.inertia / trials[0].inertia)
                .mark(
                    "elbow",
                    Ink::PURPLE,
                    place(kmeans.method.elbow),
                    "where more clusters start to gain little",
                );
        let why = if self.settings.clusters.is_some() { "asked for" } else { "chosen" };
        let mut silhouettes = chart("Silhouette", &|trial| trial.silhouette.unwrap_or(f64::NAN)).mark(
            why,
            Ink::GREEN,
            place(chosen),
            &counted(chosen as u64, "cluster"),
        );
        if let Some(chance) = kmeans.method.chance {
            let level = [-0.4, 0.4].map(|side| (place(chosen) + side, chance.needed_silhouette));
            silhouettes = silhouettes.line("needed to beat chance", Ink::ORANGE, level);
        }
        html! {
            (note("A silhouette is near 1 if rows are far closer to their own cluster than to the next, and near 0 if they lie between the two."))
            (beside([elbow, silhouettes]))
        }
    }

    fn other_methods(&self) -> Markup {
        let (ward, dbscan) = (&self.clusterings.hierarchical, &self.clusterings.dbscan);
        let (headings, methods) = self.clusterings.compared();
        let cells = |row: Vec<String>| {
            (0..).zip(row).map(|(at, cell)| if at == 0 { cell.into() } else { Cell::number(cell) })
        };
        let leaf = |rows: &Vec<usize>| Leaf {
            detail: if let [row] = rows[..] {
                format!("row {}", self.events[row])
            } else {
                counted(rows.len() as u64, "row")
            },
            ink: ward.labels[rows[0]].map_or(Ink::GREY, Ink::nth),
        };
        let tree = &ward.method.tree;
        let dendrogram = Dendrogram {
            title: format!("The distance at which the last {} groups merge", tree.leaves.len()),
            leaves: tree.leaves.iter().map(leaf).collect(),
            joins: tree.joins.clone(),
            cut: tree.cut,
        };
        let (radius, needed) = (dbscan.method.radius, dbscan.method.min_points);
        let radius = if radius > 0.0 { amount(radius, radius / 10.0) } else { "0".into() };
        html! {
            (table(&headings, methods.map(cells)))
            @if let Some(target) = self.columns.target.as_ref().filter(|_| ward.ari.is_some()) {
                (note(&format!("ARI is 1 if the clusters are the classes of {}, and 0 by chance.", short(&target.name))))
            }
            h3 { "Ward" }
            (dendrogram)
            (self.segments(ward, usize::MAX))
            h3 { "DBSCAN" }
            (note(&format!("A cluster grows from rows that have {needed} rows within a distance of {radius}. Rows that none reaches are noise.")))
            (self.segments(dbscan, DENSE_SEGMENTS_SHOWN))
        }
    }

    fn rule_table(&self) -> Markup {
        let Some(found) = self.rules_found(RULES_SHOWN) else {
            return note(
                "Rules need two columns of categories, or one of baskets that is named with --baskets.",
            );
        };
        let rows = self.rules.rules.iter().take(RULES_SHOWN).map(|rule| {
            let then = html! { (text(&short(&rule.consequent[0]))) @if !rule.better_than_chance { " " (badge(Tone::Neutral, "may be chance")) } };
            [rule.given().into(), then.into()].into_iter().chain(rule.figures().map(Cell::number))
        });
        html! {
            p { (found) }
            @if !self.rules.rules.is_empty() {
                (table(&["Rows with", "Also have", "Support", "Confidence", "Lift"], rows))
                (note("Support is the share of rows that have it all. Confidence is how often the rule holds, and lift is how many times more often than usual that is."))
            }
        }
    }
}
