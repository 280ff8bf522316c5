//! The touch lists of some commands, indexed by path and by file.
//!
//! A touch is one change that a command made to one path, as the sandbox recorded it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mcode_sandbox::{FileId, FileStamp, Touch, TouchKind};

use crate::activity::Interval;

#[derive(Default)]
pub struct TouchIndex {
    /// The touches of each path, oldest first.
    touches: HashMap<PathBuf, Vec<Touch>>,
    files: HashMap<FileId, WriteTimes>,
    /// The sandbox's reports that someone else wrote a file which a command had opened.
    other_writes: Vec<Touch>,
}

/// When the commands may have changed one file.
#[derive(Default)]
struct WriteTimes {
    /// The system calls that changed it, sorted by when they ended.
    calls: Vec<Interval>,
    /// The intervals in which a command may have had it open for writing.
    open: Vec<Interval>,
}

impl TouchIndex {
    /// Takes each command's list, with the time at which the command ended if it has.
    pub fn new(lists: impl IntoIterator<Item = (Vec<Touch>, Option<SystemTime>)>) -> Self {
        let mut index = Self::default();
        for (touches, ended) in lists {
            let mut opened = HashSet::new();
            for touch in touches {
                if touch.kind == TouchKind::WrittenByOther {
                    index.other_writes.push(touch);
                    continue;
                }
                for id in touch.before.map(|it| it.id).into_iter().chain(touch.after) {
                    let times = index.files.entry(id).or_default();
                    times.calls.push(Interval { started: touch.started, ended: Some(touch.ended) });
                    if touch.kind == TouchKind::Opened && opened.insert(id) {
                        times.open.push(Interval { started: touch.started, ended });
                    }
                }
                // Many programs save by writing a temporary file and renaming it over the old one. After that rename
                // they no longer write to it.
                if touch.kind == TouchKind::Moved
                    && let Some(id) = touch.after.filter(|id| touch.before.is_some_and(|before| before.id != *id))
                    && opened.remove(&id)
                    && let Some(interval) = index.files.get_mut(&id).and_then(|times| times.open.last_mut())
                {
                    interval.ended = Some(touch.ended);
                }
                index.touches.entry(touch.path.clone()).or_default().push(touch);
            }
        }
        index.touches.values_mut().for_each(|touches| touches.sort_by_key(|touch| touch.ended));
        index.files.values_mut().for_each(|times| times.calls.sort_by_key(|call| call.ended));
        index
    }

    pub fn touches(&self) -> impl Iterator<Item = &Touch> {
        self.touches.values().flatten()
    }

    /// Returns each file, with its path, that someone else wrote in place after a command had opened it, and that was
    /// found out at or after `time`.
    pub fn written_by_others(&self, time: SystemTime) -> impl Iterator<Item = (&PathBuf, FileId)> {
        self.other_writes.iter().filter_map(move |write| {
            let id = write.after?;
            // To one command, another command of the same session also looks like someone else.
            let overlaps =
                |open: &&Interval| open.started <= write.ended && open.was_running_at_or_after(write.started);
            let commands = self.files.get(&id)?.open.iter().filter(overlaps).count();
            (commands <= 1 && write.ended >= time).then_some((&write.path, id))
        })
    }

    /// Returns the latest touch of `path` itself, or the latest rename of a folder above it.
    pub fn last_touch(&self, path: &Path) -> Option<&Touch> {
        let own = self.touches.get(path).and_then(|touches| touches.last());
        let last_move = |folder| self.touches.get(folder)?.iter().rfind(|touch| touch.kind == TouchKind::Moved);
        path.ancestors().skip(1).filter_map(last_move).chain(own).max_by_key(|touch| touch.ended)
    }

    /// Returns whether the commands may have changed `path` since `time`. `now` is the file that is at `path` at
    /// present, which they may also have changed under another name.
    pub fn may_have_changed(&self, path: &Path, now: Option<FileStamp>, time: SystemTime) -> bool {
        let times = now.and_then(|now| self.files.get(&now.id));
        let was_open =
            times.is_some_and(|times| times.open.iter().any(|interval| interval.was_running_at_or_after(time)));
        let was_touched_by_any_name =
            times.and_then(|times| times.calls.last()).is_some_and(|call| call.was_running_at_or_after(time));
        was_open || was_touched_by_any_name || self.last_touch(path).is_some_and(|touch| touch.ended >= time)
    }

    /// Returns whether the commands were writing the file `id` at the time of its timestamp, `file_time`.
    pub fn explains_file_time(&self, id: FileId, file_time: SystemTime) -> bool {
        let Some(times) = self.files.get(&id) else { return false };
        let next_call = times.calls.partition_point(|call| !call.was_running_at_or_after(file_time));
        let mut writes = times.calls.get(next_call).into_iter().chain(&times.open);
        writes.any(|interval| interval.may_contain_file_time(file_time))
    }
}
