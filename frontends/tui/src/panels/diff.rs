//! `/diff`: what is changed in the working tree.

use mcode_protocol::ext::files;

use crate::diff::Patch;
use crate::widgets::{Body, Page};
use crate::{Outcome, Ui};

pub async fn show(ui: Ui, _: String) -> Outcome {
    let diff = ui.call(files::DIFF, ui.in_session().await).await?;
    if diff.patch.is_empty() {
        ui.note("The working tree has no changes.");
        return Ok(());
    }
    let counts: String = Patch::parse(&diff.patch).counts().iter().map(|count| &*count.content).collect();
    let title = format!("Changes{counts}{}", if diff.truncated { " · too many to show them all" } else { "" });
    let cwd = ui.with(|app| app.cwd.clone());
    let body = Body::drawn(move |width| Patch::parse(&diff.patch).render(&cwd, width, usize::MAX, true).0);
    ui.ask(Page::new(title, body).fullscreen()).await;
    Ok(())
}
