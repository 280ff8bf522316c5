//! `/update` and `/changelog`, which concern this binary, wherever the engine runs.

use std::io::{self, BufRead, BufReader, Write};
use std::pin::Pin;
use std::process::{Command, Stdio};

use crate::widgets::Body;
use crate::{Outcome, Ui};

/// A published crate can embed only its own files, and Cargo copies a crate's `readme` among them.
const CHANGELOG: &str = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", env!("CARGO_PKG_README")));

/// `mcode update --check`, with the address for `--from`. It gives its report, and whether there is anything to install.
pub type CheckUpdate = fn(Option<String>) -> Pin<Box<dyn Future<Output = Result<(String, bool), String>>>>;

pub async fn changelog(ui: Ui, _: String) -> Outcome {
    let entries = CHANGELOG.trim_start_matches("# Changelog");
    ui.show("Changelog", Body::markdown(entries)).await;
    Ok(())
}

pub async fn update(ui: Ui, argument: String) -> Outcome {
    let from = Some(argument.trim_start_matches("--from").trim().to_owned()).filter(|from| !from.is_empty());
    let check = ui.with(|app| app.options.check_update).ok_or("mcode has been updated; start it again first")?;
    let Some(found) = ui.busy("Looking for an update…", check(from.clone())).await else { return Ok(()) };
    let (report, is_due) = found?;
    if !is_due {
        ui.note(&report);
    } else if ui.confirm("Update mcode?", report, "Update").await {
        let report = ui.with(|app| app.hand_over(|| install(from))).await??;
        ui.with(|app| app.options.check_update = None);
        ui.note(&format!("{report} Start it again to use that version."));
    }
    Ok(())
}

/// It has the terminal, since Cargo may work for minutes and has to be interruptible. Its last line is its result.
fn install(from: Option<String>) -> Outcome<String> {
    let (output, pipe) = io::pipe()?;
    let mut child = Command::new(std::env::current_exe()?)
        .arg("update")
        .args(from.map(|from| format!("--from={from}")))
        .stdin(Stdio::null())
        .stdout(pipe.try_clone()?)
        .stderr(pipe)
        .spawn()?;
    let show = |line: &str| _ = writeln!(io::stdout(), "{}", crate::text::printable(line));
    show("Updating… Ctrl+C stops it.");
    let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
    let lines = lines.map(|line| String::from_utf8_lossy(&line).into_owned());
    let last = lines.inspect(|line| show(line)).last().unwrap_or_default();
    match child.wait()?.code() {
        Some(0) => Ok(last),
        Some(_) => Err(last.into()),
        None => Err("The update was stopped".into()),
    }
}
