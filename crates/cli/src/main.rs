//! The `eddy` binary: flags in, calls out.
//!
//! | Module | Job |
//! | --- | --- |
//! | `args`, `config` | Flags and the configuration file, as typed settings |
//! | `commands` | One function for each command |
//! | `reading` | Opens an input and settles its spec |
//! | `watch`, `predictions` | Progress and rejected rows; predictions as they are served |
//! | `render`, `console` | Results as text; standard output and standard error |
//! | `failure` | Each error's hint and exit code |

mod args;
mod commands;
mod config;
mod console;
mod failure;
mod notes;
mod predictions;
mod reading;
mod render;
mod watch;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let arguments = args::Arguments::parse();
    if !matches!(arguments.command, args::Command::Serve(_)) {
        console::start_logging();
    }
    match commands::run(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => failure::report(&error),
    }
}
