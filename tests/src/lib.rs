//! Runs the real `eddy` binary in a scratch folder.

mod nats;
mod server;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

pub use nats::Nats;
pub use serde_json::{Value, json};
pub use server::{Answer, Server, request, wait_until};
use tempfile::TempDir;

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is in the workspace")
}

/// Cargo gives a test only its own package's binaries, so this one is asked for.
static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--bin", "eddy", "--message-format", "json"]).current_dir(workspace());
    build.args((!cfg!(debug_assertions)).then_some("--release"));
    build.args(cfg!(feature = "kafka").then_some("--features=kafka"));
    // Some build scripts watch these, and would run again if they saw this package's.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            build.env_remove(name);
        }
    }
    let output = build.output().expect("cargo runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    messages
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .last()
        .expect("cargo names the binary")
});

pub fn binary() -> &'static Path {
    &BINARY
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub struct Scratch(TempDir);

impl Default for Scratch {
    fn default() -> Self {
        Self(TempDir::new().expect("a temporary folder"))
    }
}

impl Scratch {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::File::options()
            .append(true)
            .open(self.path(name))
            .unwrap()
            .write_all(bytes.as_ref())
            .unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is split at spaces; `~` in it stands for a space within an argument.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(line.split_whitespace().map(|word| word.replace('~', " ")));
        command.current_dir(self.0.path()).env_clear().env("USER", "ada").env("TZ", "UTC");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        self.run_with_input(line, "")
    }

    pub fn run_with_input(&self, line: &str, input: &str) -> Outcome {
        let mut child = self.command(line).stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input.as_bytes()));
            child.wait_with_output().unwrap()
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Outcome {
        let outcome = self.run(line);
        assert_eq!(outcome.code, Some(0), "eddy {line}\n{}", outcome.stderr);
        outcome
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json")).stdout).unwrap()
    }

    #[track_caller]
    pub fn fingerprint(&self, line: &str) -> String {
        self.json(line)["fingerprint"].as_str().expect("a fingerprint").into()
    }

    /// Checks the exit code of a command that fails, and that its message holds `words`.
    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, words: &str) {
        let outcome = self.run(line);
        assert!(outcome.code == Some(code) && outcome.stderr.contains(words), "eddy {line}\n{outcome:#?}");
    }

    /// Writes a scenario as `NAME.csv`, and returns it.
    pub fn simulate(&self, scenario: &str, events: usize) -> Table {
        self.simulate_with(scenario, events, "")
    }

    pub fn simulate_with(&self, scenario: &str, events: usize, flags: &str) -> Table {
        let text = self.ok(&format!("simulate {scenario} --events {events} --seed 5 {flags}")).stdout;
        self.write(&format!("{scenario}.csv"), &text);
        let mut lines = text.lines().map(String::from);
        Table { header: lines.next().unwrap(), rows: lines.collect() }
    }
}

/// The lines of a CSV file.
#[derive(Debug, Clone)]
pub struct Table {
    pub header: String,
    pub rows: Vec<String>,
}

impl Table {
    /// The file, with only the rows whose event number and text `keep` accepts.
    pub fn text_where(&self, keep: impl Fn(u64, &str) -> bool) -> String {
        let rows = (1..).zip(&self.rows).filter(|(event, row)| keep(*event, row)).map(|(_, row)| row);
        [&self.header].into_iter().chain(rows).map(|line| format!("{line}\n")).collect()
    }

    pub fn text(&self) -> String {
        self.text_where(|_, _| true)
    }
}
