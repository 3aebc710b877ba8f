//! Each error's hint and exit code: 1 for a run or check that failed, 2 for a wrong call or unusable input.

use std::io;
use std::process::ExitCode;

use eddy_core::SpecError;
use eddy_formats::InputError;
use eddy_server::client;
use eddy_store::StoreError;
use eddy_stream::Error;

use crate::console::tell;

const FAILED: u8 = 1;
const WRONG_CALL: u8 = 2;

/// A wrong call that the command line itself noticed.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    message: String,
    hint: Option<String>,
}

impl Refusal {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

type Verdict = (u8, Option<String>);

fn with(code: u8, hint: &str) -> Verdict {
    (code, Some(hint.into()))
}

fn of_input(error: &InputError) -> Verdict {
    let hint = match error {
        InputError::NoTarget { .. } => {
            "name the column to predict with --target, or give --task cluster, anomaly or reduce"
        }
        InputError::NoSuchColumn { closest: Some(name), .. } => &format!("did you mean `{name}`?"),
        InputError::AgeUnknown(_) => "name a column of times with --time, or give the old rows their default",
        InputError::NoLabels(_) => "give --task classify or --task regress",
        InputError::NotUtf8 { .. } => "name its encoding, as in --encoding latin1",
        InputError::AmbiguousDate { .. } => "give --date-order dmy or --date-order mdy",
        InputError::AmbiguousNumber { .. } => {
            "give --decimal comma or --decimal point, or read the column with --categorical"
        }
        InputError::DecisionsForAnotherTask(_) => "give --task decide",
        InputError::JsonDocument => "`jq -c '.[]'` turns an array into JSON Lines",
        InputError::Unsupported(_) => "save it as CSV or JSON Lines",
        InputError::TooManyColumns(_) => "VW text and LIBSVM take any number of features",
        _ => return (WRONG_CALL, None),
    };
    with(WRONG_CALL, hint)
}

fn of_store(error: &StoreError) -> Verdict {
    match error {
        StoreError::BadName(_) => (WRONG_CALL, None),
        StoreError::Busy(_) => {
            with(FAILED, "wait for it, or interrupt it: `eddy learn` resumes a file where it stopped")
        }
        StoreError::Damaged { .. } => {
            with(FAILED, "restore that file from a backup; docs/storage.md has the other ways on")
        }
        _ => (FAILED, None),
    }
}

fn of_stream(error: &Error) -> Verdict {
    match error {
        Error::Input(error) => of_input(error),
        Error::Store(error) => of_store(error),
        Error::Spec(_) => with(WRONG_CALL, "`eddy learners` lists the learners and their settings"),
        Error::NoModel(_) => {
            with(WRONG_CALL, "`eddy status` lists the models; --store chooses another store")
        }
        Error::NoVersion { model, .. } => {
            with(WRONG_CALL, &format!("`eddy history {model}` lists its versions"))
        }
        Error::NoQuarantine { model, .. } => {
            with(WRONG_CALL, &format!("`eddy status {model}` lists those in force"))
        }
        Error::NoIncident { model, .. } => {
            with(WRONG_CALL, &format!("`eddy history {model}` lists its incidents"))
        }
        Error::BeyondHorizon { .. } => {
            with(WRONG_CALL, "--keep-for and --keep-size on `eddy learn` keep more from now on")
        }
        Error::NoEventTime(_) => with(WRONG_CALL, "leave out --event-time to go by arrival"),
        Error::SpecDiffers { .. } => with(WRONG_CALL, "leave the spec out, or learn under a new name"),
        Error::Unconfirmed { .. } => with(WRONG_CALL, "add --yes"),
        Error::TooManyWaiting(_) => {
            with(FAILED, "a shorter --label-window has fewer waiting; a server's limit is `open_joins_size`")
        }
        Error::ModelExists(_)
        | Error::IdInUse
        | Error::BadOrder(_)
        | Error::NoSuchEvent { .. }
        | Error::NothingMatches(_)
        | Error::BadCondition { .. } => (WRONG_CALL, None),
        Error::LostSnapshot(_) => with(FAILED, "restore that file from a backup"),
        Error::Output(_) | Error::Mismatch { .. } | Error::Codec(_) => (FAILED, None),
    }
}

fn of_lab(error: &eddy_lab::Error) -> Verdict {
    match error {
        eddy_lab::Error::Stream(error) => of_stream(error),
        eddy_lab::Error::Unusable(_) => (WRONG_CALL, None),
        eddy_lab::Error::Io(_) => (FAILED, None),
    }
}

fn of_client(error: &client::Error) -> Verdict {
    match error {
        client::Error::Refused { status: 401 | 403, .. } => {
            with(WRONG_CALL, "EDDY_TOKEN holds the token to send")
        }
        client::Error::Refused { status: 400..429, .. } | client::Error::Unusable(_) => (WRONG_CALL, None),
        _ => (FAILED, None),
    }
}

fn verdict(error: &anyhow::Error) -> Option<Verdict> {
    let refusal = |refusal: &Refusal| (WRONG_CALL, refusal.hint.clone());
    (error.downcast_ref().map(refusal))
        .or_else(|| error.downcast_ref().map(of_stream))
        .or_else(|| error.downcast_ref().map(of_lab))
        .or_else(|| error.downcast_ref().map(of_client))
        .or_else(|| {
            matches!(error.downcast_ref(), Some(eddy_server::Error::Refused(_))).then_some((WRONG_CALL, None))
        })
        .or_else(|| error.downcast_ref().map(of_input))
        .or_else(|| error.downcast_ref().map(of_store))
        .or_else(|| error.downcast_ref::<SpecError>().map(|_| (WRONG_CALL, None)))
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let written = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(Error::Output(cause)), _) | (_, Some(eddy_lab::Error::Io(cause))) => Some(cause),
        _ => error.downcast_ref(),
    };
    written.is_some_and(|cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe)
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    if is_closed_pipe(error) {
        return ExitCode::SUCCESS;
    }
    let (code, hint) = verdict(error).unwrap_or((FAILED, None));
    tell(format_args!("error: {error:#}"));
    if let Some(hint) = hint {
        tell("");
        tell(format_args!("hint: {hint}"));
    }
    ExitCode::from(code)
}
