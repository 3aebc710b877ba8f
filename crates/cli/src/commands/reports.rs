//! Where a report goes.

use std::path::Path;

use anyhow::{Context as _, Result};
use eddy_formats::Origin;

use crate::failure::Refusal;

/// Asked before the work, since `--report data.csv` is an easy slip.
pub fn check_report(report: &Path, input: &Origin) -> Result<(), Refusal> {
    let origin = Origin::from(report);
    if origin == Origin::StandardInput {
        Err(Refusal::new("--report needs a file, since the summary goes to standard output"))
    } else if input.file().is_some_and(|input| origin.file() == Some(input)) {
        Err(Refusal::new(format!("--report would overwrite the input, {}", report.display())))
    } else {
        Ok(())
    }
}

pub fn write_report(path: &Path, report: String) -> Result<()> {
    let written =
        std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(path, report));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// A report is passed around, so it does not say where its input was.
pub fn title(input: &Origin) -> String {
    let name = input.to_string();
    Path::new(&name).file_name().map_or(name.clone(), |name| name.to_string_lossy().into())
}
