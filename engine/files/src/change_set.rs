//! Every tool changes files in the same steps: it drafts the changes in memory, gets permission, locks the files,
//! checks that they have not changed meanwhile, and writes.

use std::path::PathBuf;
use std::sync::Arc;

use mcode_agent::{Access, Action, CallContext, CancellationToken, Intent, ToolFailure, ToolKind, ToolOutput};
use mcode_checkpoints::FileWrite;
use mcode_host::path::resolve;

use crate::draft::Draft;
use crate::paths::Target;
use crate::placeholders::Placeholders;
use crate::session_files::{Caller, SessionFiles};

/// Changes to one or more files, none of them made yet.
pub struct ChangeSet {
    caller: Caller,
    placeholders: Placeholders,
    files: Arc<SessionFiles>,
    drafts: Vec<Draft>,
    /// Every path that the call named, including those that could not be opened.
    opened: Vec<PathBuf>,
    /// A last line for the result, once everything has been written.
    pub note: Option<String>,
}

impl ChangeSet {
    pub fn new(files: &Arc<SessionFiles>, call: &CallContext) -> Self {
        let placeholders = Placeholders { secrets: files.session.secrets(), request: call.request.clone() };
        Self {
            caller: Caller::of(call),
            placeholders,
            files: files.clone(),
            drafts: Vec::new(),
            opened: Vec::new(),
            note: None,
        }
    }

    /// Returns the draft of `target`, with the changes made to it so far. The first call reads the file.
    pub async fn open(&mut self, target: &Target) -> Result<&mut Draft, String> {
        let index = self.index_of(target).await?;
        Ok(&mut self.drafts[index])
    }

    /// Returns the index of `target` in `drafts`, and adds a draft if there is none yet.
    async fn index_of(&mut self, target: &Target) -> Result<usize, String> {
        self.files.check_editable(target)?;
        let real_path = resolve(&target.path);
        let Some(index) = self.drafts.iter().position(|draft| draft.real_path == real_path) else {
            self.opened.push(target.path.clone());
            let draft = Draft::open(&self.files, target, real_path, self.caller, self.placeholders.clone()).await?;
            self.drafts.push(draft);
            return Ok(self.drafts.len() - 1);
        };
        // Writing to a symlink changes its target, while deleting it removes the link. One draft cannot mean both.
        let draft = &self.drafts[index];
        let is_linked = target.path.is_symlink() || draft.target.path.is_symlink();
        if is_linked && (draft.target.path != target.path || !draft.exists()) {
            return Err(format!(
                "{} is one end of a link that this patch has named already. Give it a patch of its own.",
                target.name
            ));
        }
        Ok(index)
    }

    pub async fn rename(&mut self, from: &Target, to: &Target) -> Result<(), String> {
        let source = self.index_of(from).await?;
        let moved = self.drafts[source].move_out()?;
        let destination = self.index_of(to).await?;
        self.drafts[destination].move_in(moved)?;
        // Drafts are written in order. The destination goes first, so that a failure cannot lose the file's content.
        if destination > source {
            self.drafts[source..=destination].rotate_right(1);
        }
        Ok(())
    }

    /// Returns the action that writes the changes, or one that only reports the error in `drafting`.
    pub fn into_action(mut self, title: String, drafting: Result<(), String>, call: &CallContext) -> Action {
        if let Err(reason) = drafting {
            // The error may quote a file, so reporting it needs permission to read that file.
            let intent = Intent::new(ToolKind::Edit, title, self.opened.into_iter().map(Access::Read));
            return Action::new(intent, async |_| Err(reason.into()));
        }
        // A successful edit reveals that its old text is in the file, so a hidden file needs permission to read too.
        let hidden = self.opened.iter().filter(|path| call.gate.hides(path)).cloned().map(Access::Read);
        self.drafts.retain(|draft| draft.existed() || draft.exists());
        let access = self.drafts.iter().map(Draft::access).chain(hidden);
        let cancel = call.cancel.clone();
        Action::new(Intent::new(ToolKind::Edit, title, access), |_| self.commit(cancel)).awaited_on_cancel()
    }

    async fn commit(self, cancel: CancellationToken) -> Result<ToolOutput, ToolFailure> {
        let paths = self.drafts.iter().map(|draft| draft.target.path.clone()).collect();
        let write = cancel.run_until_cancelled(FileWrite::begin(&self.files.session, paths)).await;
        let write = write.ok_or("The user interrupted this call, so nothing was written.")?;
        let write = write.map_err(|error| format!("Nothing was written to the file, because {error}."))?;
        let outcome = self.check_and_write().await;
        cancel.run_until_cancelled(write.finish()).await;
        outcome
    }

    async fn check_and_write(mut self) -> Result<ToolOutput, ToolFailure> {
        for draft in &mut self.drafts {
            draft.refresh(&self.files, self.caller).await?;
        }
        // Deletions go last, so that nothing is deleted unless every write has succeeded.
        self.drafts.sort_by_key(|draft| !draft.exists());
        let mut report = Vec::new();
        for draft in self.drafts {
            let name = draft.target.name.clone();
            let summary = draft.summary();
            if let Err(error) = draft.commit(&self.files, self.caller).await {
                report.push(format!("Could not change {name}: {error}."));
                return Err(report.join("\n").into());
            }
            report.push(summary);
        }
        report.extend(self.note);
        Ok(ToolOutput::text(report.join("\n")))
    }
}
