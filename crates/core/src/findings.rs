//! What a learner has learned, as tables in the user's own names.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::features::Input;

/// The names behind a model's slots and hashes.
#[derive(Debug, Clone, Default)]
pub struct Glossary {
    /// By slot.
    pub columns: Vec<Scale>,
    /// The classes, or the labels of a model that has many.
    pub classes: Vec<String>,
    /// A model keeps only hashes, so these come from events.
    pub tokens: BTreeMap<u32, String>,
}

#[derive(Debug, Clone)]
pub struct Scale {
    pub name: String,
    pub mean: f64,
    pub deviation: f64,
}

impl Glossary {
    pub fn name(&self, input: Input) -> String {
        match input {
            Input::Number(slot) => self.columns[slot].name.clone(),
            Input::Token(hash) => {
                self.tokens.get(&hash).cloned().unwrap_or_else(|| format!("token {hash:08x}"))
            }
        }
    }

    /// A scaled value in its column's own units.
    pub fn unscaled(&self, input: Input, value: f32) -> f64 {
        match input {
            Input::Number(slot) => self.columns[slot].mean + self.columns[slot].deviation * f64::from(value),
            Input::Token(_) => value.into(),
        }
    }

    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        (0..self.columns.len()).map(Input::Number).chain(self.tokens.keys().map(|&hash| Input::Token(hash)))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Fact {
    Text(String),
    Count(u64),
    Number(f64),
}

impl From<String> for Fact {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Fact {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<usize> for Fact {
    fn from(count: usize) -> Self {
        Self::Count(count as u64)
    }
}

impl From<f64> for Fact {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<f32> for Fact {
    fn from(number: f32) -> Self {
        Self::Number(number.into())
    }
}

/// One table, whose rows come in the order of their importance.
#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub name: String,
    pub about: String,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Fact>>,
}

impl Finding {
    pub fn new<const N: usize>(
        name: &str,
        about: &str,
        columns: [&str; N],
        rows: impl IntoIterator<Item = [Fact; N]>,
    ) -> Self {
        let (columns, rows) = (columns.map(String::from).into(), rows.into_iter().map(Vec::from).collect());
        Self { name: name.into(), about: about.into(), columns, rows }
    }

    /// A row for each input, with a figure under each of `titles`. `figures` also says how much it matters.
    pub fn by_input(
        (name, about): (&str, &str),
        titles: impl IntoIterator<Item = String>,
        glossary: &Glossary,
        figures: impl IntoIterator<Item = (Input, f64, Vec<f64>)>,
    ) -> Self {
        let mut figures: Vec<_> = figures.into_iter().collect();
        figures.sort_by(|left, right| right.1.total_cmp(&left.1));
        let mut finding =
            Self::new(name, about, ["input"], figures.iter().map(|row| [glossary.name(row.0).into()]));
        finding.columns.extend(titles);
        finding
            .rows
            .iter_mut()
            .zip(figures)
            .for_each(|(row, figures)| row.extend(figures.2.into_iter().map(Fact::from)));
        finding
    }

    /// The same, as the finding of a part of a learner.
    pub fn of_part(self, part: &str) -> Self {
        Self { name: format!("{part}: {}", self.name), ..self }
    }
}

/// How far apart the highest and the lowest are.
pub fn range(figures: &[f64]) -> f64 {
    figures.iter().fold(f64::MIN, |most, &it| most.max(it))
        - figures.iter().fold(f64::MAX, |least, &it| least.min(it))
}

/// The weights of a linear model, from those of each class, or with no class those of a regressor.
pub fn weights(glossary: &Glossary, weight: impl Fn(Option<usize>, Input) -> f64) -> Vec<Finding> {
    let classes = &glossary.classes;
    // Of two classes, the later by name is usually the positive one.
    let positive = usize::from(classes.len() == 2 && classes[1] > classes[0]);
    let (titles, what) = match classes.len() {
        0 => (vec!["weight".into()], "the prediction".into()),
        1 => return Vec::new(),
        2 => (vec!["weight".into()], format!("the score of {}", classes[positive])),
        _ => (classes.clone(), "each class's score".to_owned()),
    };
    let figures = glossary.inputs().map(|input| {
        let row: Vec<f64> = match classes.len() {
            0 => vec![weight(None, input)],
            2 => vec![weight(Some(positive), input) - weight(Some(1 - positive), input)],
            count => (0..count).map(|class| weight(Some(class), input)).collect(),
        };
        (input, if let [only] = row[..] { only.abs() } else { range(&row) }, row)
    });
    let about = format!("What a category, a word or one deviation of a number adds to {what}");
    vec![Finding::by_input(("weights", &about), titles, glossary, figures.filter(|row| row.1 > 0.0))]
}

/// Each principal component's share of the variance, and each input's part in each.
pub fn components(
    glossary: &Glossary,
    shares: impl ExactSizeIterator<Item = f64>,
    loadings: impl Iterator<Item = (Input, Vec<f64>)>,
) -> Vec<Finding> {
    let titles = (1..=shares.len()).map(|number| number.to_string());
    let shares = (1usize..).zip(shares).map(|(number, share)| [number.into(), share.into()]);
    let loadings = loadings.map(|(input, parts)| (input, parts.iter().map(|it| it * it).sum(), parts));
    vec![
        Finding::new("components", "Their shares of the variance", ["component", "share"], shares),
        Finding::by_input(("loadings", "Each input's part in each component"), titles, glossary, loadings),
    ]
}

/// A number with four significant digits, or all of its whole part.
pub fn rounded(number: f64) -> String {
    match number.abs() {
        0.0 => "0".into(),
        size if !(1e-4..1e15).contains(&size) => format!("{number:.3e}"),
        size => {
            let text = format!("{number:.*}", (3.0 - libm::log10(size).floor()).max(0.0) as usize);
            if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
        }
    }
}
