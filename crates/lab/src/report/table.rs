//! Tables.

use maud::{Markup, html};

use super::text;

/// Made from a string, from markup, or by [`Cell::number`].
pub struct Cell {
    content: Markup,
    is_number: bool,
}

impl Cell {
    /// A figure, which is set flush right and never broken.
    pub fn number(figure: impl ToString) -> Self {
        Self { content: text(&figure.to_string()), is_number: true }
    }
}

impl From<Markup> for Cell {
    fn from(content: Markup) -> Self {
        Self { content, is_number: false }
    }
}

impl From<&str> for Cell {
    fn from(words: &str) -> Self {
        text(words).into()
    }
}

impl From<String> for Cell {
    fn from(words: String) -> Self {
        text(&words).into()
    }
}

/// A table whose first row is its headings, and whose cells are figures but for the first of each row.
pub fn figures(rows: &[Vec<String>]) -> Markup {
    let cell = |(column, cell): (usize, &String)| {
        if column == 0 { cell.as_str().into() } else { Cell::number(cell) }
    };
    let blank = String::new();
    let headings: Vec<_> = rows[0].iter().map(String::as_str).collect();
    table(
        &headings,
        rows[1..].iter().map(|row| {
            row.iter().chain(std::iter::repeat(&blank)).take(headings.len()).enumerate().map(cell)
        }),
    )
}

/// `headings` may be empty. A table too wide for the screen scrolls by itself.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = impl IntoIterator<Item = Cell>>) -> Markup {
    let rows: Vec<Vec<Cell>> = rows.into_iter().map(Vec::from_iter).collect();
    let has_numbers =
        |column| rows.iter().any(|row| row.get(column).is_some_and(|cell: &Cell| cell.is_number));
    html! {
        .scrolls { table {
            @if !headings.is_empty() {
                tr { @for (column, heading) in headings.iter().enumerate() { th.number[has_numbers(column)] { (text(heading)) } } }
            }
            @for row in &rows { tr { @for cell in row { td.number[cell.is_number] { (cell.content) } } } }
        } }
    }
}
