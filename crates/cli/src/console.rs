//! Results go to standard output and messages to standard error. Neither can drive the terminal.

use std::fmt::Display;
use std::io::{self, Write};

use eddy_formats::write::printable;
use serde::Serialize;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, format};
use tracing_subscriber::registry::LookupSpan;

/// Writes one line of a message. Having nowhere to write it is no reason to fail.
pub fn tell(message: impl Display) {
    let _ = io::stderr().write_all(format!("{}\n", printable(&message.to_string())).as_bytes());
}

pub fn print_lines(lines: &[String]) -> io::Result<()> {
    let text: String = lines.iter().map(|line| format!("{}\n", printable(line.trim_end()))).collect();
    io::stdout().write_all(text.as_bytes())
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut json = serde_json::to_vec(value)?;
    json.push(b'\n');
    io::stdout().write_all(&json)
}

/// Shows the libraries' warnings as ordinary messages.
struct Plain;

impl<S: tracing::Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Plain
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: format::Writer<'_>,
        event: &tracing::Event<'_>,
    ) -> std::fmt::Result {
        let mut message = String::new();
        context.format_fields(format::Writer::new(&mut message), event)?;
        writeln!(writer, "warning: {}", printable(&message))
    }
}

eddy_core::named_enum! {
    pub enum LogFormat {
        Text = "text",
        Json = "json",
    }
}

pub fn start_logging() {
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(io::stderr)
        .event_format(Plain)
        .init();
    quieten_sled();
}

pub fn start_service_logging(format: LogFormat) {
    let logs =
        tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    quieten_sled();
}

fn quieten_sled() {
    // sled panics on some kinds of damage. The store catches that, and says what it means.
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|location| location.file().contains("sled-")) {
            usual(panic);
        }
    }));
}
