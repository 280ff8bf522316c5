//! Working out who made a change that no tool of this session announced.
//!
//! Other sessions say what they changed. For the rest, a file's time of change is compared with the times in which
//! commands ran. Whatever is in doubt becomes a conflict.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::activity::{Author, Edit, Others, Span};
use super::log::Change;
use super::version::{Status, Version, is_not_clearly_before};

/// What the session and its subagents have done since the last scan.
#[derive(Default)]
pub struct OwnActions {
    pub commands: Vec<Span>,
    pub tools: Vec<Span>,
    /// When a tool last looked at each path.
    pub looked_at: HashMap<PathBuf, SystemTime>,
}

impl OwnActions {
    pub fn has_running_command(&self) -> bool {
        self.commands.iter().any(|span| span.ended.is_none())
    }

    pub fn forget_before(&mut self, time: SystemTime) {
        self.commands.retain(|span| span.lasted_until(time));
        self.tools.retain(|span| span.lasted_until(time));
    }
}

/// All that is known of the time since the last scan.
pub struct Evidence<'a> {
    pub since: SystemTime,
    pub own: &'a OwnActions,
    pub others: Others,
}

impl Evidence<'_> {
    /// Brings `change` up to `now`. Returns the part of that which the session's own commands may have made.
    pub fn account_for(&self, path: &Path, change: &mut Change, now: Version) -> Option<Edit> {
        self.follow_edits_of_others(path, change, &now);
        if change.after == now {
            return None;
        }
        let file_time = self.time_of_change(path, change);
        let may_have_done_it = |span: &Span| file_time.is_none_or(|time| span.covers(time));
        let is_own = self.own.commands.iter().any(may_have_done_it);
        let mut commands = self.others.commands.iter();
        let other = commands.find(|(_, scope, span)| path.starts_with(scope) && may_have_done_it(span));
        let before = change.advance(now.clone());
        if !is_own || other.is_some() {
            blame(change, other.and_then(|(author, _, _)| author.clone()));
        }
        let is_certain = other.is_none();
        is_own.then(|| Edit { at: SystemTime::now(), path: path.to_owned(), before, after: now, is_certain })
    }

    /// What another session did before this one touched the file is no part of the change, and so survives a rewind.
    fn follow_edits_of_others(&self, path: &Path, change: &mut Change, now: &Version) {
        let last_look = self.own.looked_at.get(path).copied().unwrap_or(self.since);
        for (author, edit) in self.others.edits_of(path) {
            let is_known = edit.at < last_look || edit.after == change.after;
            if is_known || change.after == *now {
                continue;
            }
            let is_untouched = change.before == change.after;
            if is_untouched && edit.is_certain && edit.before == change.after {
                change.before = edit.after.clone();
                change.after = edit.after.clone();
            } else {
                change.advance(edit.after.clone());
                blame(change, author.clone());
            }
        }
    }

    /// Returns `None` where the file's time says nothing: it is gone, or it came with a folder that was renamed.
    fn time_of_change(&self, path: &Path, change: &Change) -> Option<SystemTime> {
        let status = Status::of(path)?;
        let file_time = status.facts.changed;
        let is_new = !matches!(change.after, Version::File { .. } | Version::Link { .. } | Version::Folder { .. });
        let has_time_of_old_name = file_time < self.since || self.own.tools.iter().any(|span| span.covers(file_time));
        let was_moved = if is_new { has_time_of_old_name } else { !is_not_clearly_before(file_time, self.since) };
        // A folder's time follows what is in it.
        (!was_moved && !status.kind.is_dir()).then_some(file_time)
    }
}

fn blame(change: &mut Change, author: Author) {
    change.foreign = true;
    change.session = author.or(change.session.take());
}
