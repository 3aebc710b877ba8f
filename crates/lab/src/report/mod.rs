//! Reports: one page of HTML that loads nothing, and reads in light and dark.
//!
//! Every string given to this module is shown as text, whatever it holds. In markup of your own, put
//! what came from a user through [`text`].
//!
//! | Module | Job |
//! | --- | --- |
//! | `page` | The page, its sections and its remarks |
//! | `table` | Tables |
//! | `axis` | Ranges and round ticks |
//! | `figure` | What charts share: colours, the frame and the legend |
//! | `lines`, `scatter`, `dendrogram` | The charts. Lines are drawn by `chart.js` on uPlot, as the console's are; the others are SVG |
//!
//! ```
//! use eddy_lab::report::{self, Axis, Ink, LineChart, Tone};
//!
//! let chart = LineChart::new(Axis::new("event"), Axis::new("Error rate").including(0.0))
//!     .line("online", Ink::BLUE, [(100.0, 0.3), (200.0, 0.1)]);
//! let page = report::page("<Clicks>", maud::html! {
//!     (report::verdict(Tone::Good, "Online is better."))
//!     (report::section("Over time", &chart))
//! });
//! assert!(page.contains("&lt;Clicks&gt;"));
//! ```

mod axis;
mod dendrogram;
mod figure;
mod lines;
mod page;
mod scatter;
mod table;

pub use dendrogram::{Dendrogram, Join, Leaf};
pub use figure::Ink;
pub use lines::{Axis, LineChart};
pub use page::{CHART_FILES, Tone, badge, beside, facts, note, page, section, text, verdict};
pub use scatter::Scatter;
pub use table::{Cell, figures, table};
