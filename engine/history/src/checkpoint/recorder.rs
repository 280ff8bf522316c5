//! Builds the record of a running turn. Its methods block, apart from those around each command.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use mcode_agent::Severity;
use mcode_host::path::resolve;
use mcode_session::Session;

use super::log::{Change, Log, Record};
use super::sweep::{self, Lease};
use super::tree::{Difference, Tree};
use super::vault::Vault;
use super::version::{Status, Version, capture};
use super::{CheckpointError, Result};

const COMMANDS_GAP: &str = "What commands changed in ignored files, in .git or outside the workspace is not covered.";
const CRASH_GAP: &str = "mcode stopped during a turn, so what its commands changed is not covered.";
/// A record of more files than this is amended, and not stored anew.
const SHORT_RECORD: usize = 32;

pub struct Recorder {
    session: Arc<Session>,
    open: Option<Open>,
    /// When each command of the open record started, and when it ended.
    commands: Vec<(SystemTime, Option<SystemTime>)>,
    /// Found once, so that no later turn walks the tree for nothing.
    too_large: bool,
}

struct Open {
    index: usize,
    record: Record,
    baseline: Baseline,
    lease: Option<Lease>,
}

enum Baseline {
    NoCommandYet,
    Taken(Tree),
    Failed,
}

impl Recorder {
    pub(super) fn new(session: Arc<Session>) -> Self {
        Self { session, open: None, commands: Vec::new(), too_large: false }
    }

    pub fn is_recording(&self) -> bool {
        self.open.is_some()
    }

    pub(super) fn needs_baseline(&self) -> bool {
        self.open.as_ref().is_none_or(|open| matches!(open.baseline, Baseline::NoCommandYet))
    }

    pub(super) fn before_command(&mut self) -> SystemTime {
        let started = SystemTime::now();
        self.commands.push((started, None));
        started
    }

    pub(super) fn after_command(&mut self, started: SystemTime) {
        if let Some((_, ended)) = self.commands.iter_mut().rfind(|command| **command == (started, None)) {
            *ended = Some(SystemTime::now());
        }
    }

    pub(super) fn take_baseline(&mut self) {
        self.update(|this, open| {
            open.baseline = Baseline::Failed;
            let mut vault = this.vault()?;
            let mut tree = this.load_tree(&mut vault)?;
            tree.scan(&mut vault, None)?;
            open.record.awaits_scan = Some((tree.id.generation, tree.scanned_at));
            open.record.add_gap(COMMANDS_GAP.into());
            open.baseline = Baseline::Taken(tree);
            Ok(())
        });
    }

    pub(super) fn before_change(&mut self, paths: &[PathBuf]) {
        self.update_at(Some(paths), |this, Open { record, baseline, .. }| {
            let saved = this.save_first_versions(paths, record, baseline);
            // Where that failed, this keeps a later version from being taken for the first.
            let unknown = Change { before: Version::Unsaved { stamp: 0 }, after: Version::Absent, foreign: false };
            paths.iter().for_each(|path| _ = record.changes.entry(path.clone()).or_insert_with(|| unknown.clone()));
            saved
        });
    }

    fn save_first_versions(&self, paths: &[PathBuf], record: &mut Record, baseline: &mut Baseline) -> Result<()> {
        let mut vault = self.vault()?;
        for path in paths {
            let (now, status) = capture(path, &mut vault)?;
            vault.commit()?;
            let mut before = now.clone();
            if let Baseline::Taken(tree) = baseline
                && !record.changes.contains_key(path)
            {
                match (tree.get(path), status) {
                    (Some(tracked), Some(status)) if tracked.stamp == Some(status.stamp) => {}
                    (Some(tracked), _) => before = tracked.version.clone(),
                    // Only a scan can tell an ignored file from one that a command has just made.
                    (None, Some(_)) => self.take_in_scan(record, tree, &mut vault)?,
                    (None, None) => {}
                }
            }
            record.changes.entry(path.clone()).or_insert_with(|| Change::starting_at(before));
            self.observe(record, path, now, status);
        }
        Ok(())
    }

    pub(super) fn after_change(&mut self, paths: &[PathBuf]) {
        self.update_at(Some(paths), |this, open| {
            let mut vault = this.vault()?;
            for path in paths {
                let (now, _) = capture(path, &mut vault)?;
                open.record.changes.entry(path.clone()).and_modify(|change| change.after = now);
            }
            vault.commit()
        });
    }

    /// Completes the record. A command that is still running, which is another agent's, goes on in a new one.
    pub(super) fn settle(&mut self) {
        self.update(Self::complete);
        self.open = None;
        self.commands.retain(|(_, ended)| ended.is_none());
        if !self.commands.is_empty() {
            self.take_baseline();
        }
        if let Err(cause) = sweep::sweep_if_due(&self.session.engine) {
            tracing::warn!(%cause, "a deleted session's checkpoints were not removed");
        }
    }

    /// Completes a record that a crash left open. That takes its baseline, which the next scan replaces.
    pub fn recover(&mut self) {
        let log = Log(&self.session);
        let Some(index) = log.len().checked_sub(1).filter(|_| self.open.is_none()) else { return };
        let record = log.get(index);
        let Some((generation, scanned_at)) = record.awaits_scan else { return };
        self.open = Some(Open { index, record, baseline: Baseline::Failed, lease: None });
        self.update(|this, open| {
            open.record.awaits_scan = None;
            let mut tree = this.load_tree(&mut this.vault()?)?;
            if tree.id.generation != generation {
                open.record.add_gap(CRASH_GAP.into());
                return Ok(());
            }
            tree.scanned_at = scanned_at;
            open.baseline = Baseline::Taken(tree);
            this.complete(open)
        });
        self.open = None;
    }

    pub(super) fn vault(&self) -> Result<Vault> {
        Vault::open(&self.session.engine.paths.state)
    }

    fn load_tree(&self, vault: &mut Vault) -> Result<Tree> {
        let (root, paths) = (resolve(&self.session.cwd), &self.session.engine.paths);
        if self.too_large || resolve(&paths.home).starts_with(&root) {
            return Err(CheckpointError::TooLarge);
        }
        Tree::load(&root, &resolve(&paths.state), self.session.id.as_str(), vault)
    }

    fn update(&mut self, change: impl FnOnce(&Self, &mut Open) -> Result<()>) {
        self.update_at(None, change);
    }

    /// Changes the open record, or a new one, and stores it. A failure costs the checkpoint, never the turn.
    /// Unless it scans or leaves a gap, `change` touches only `paths`, if those are given.
    fn update_at(&mut self, paths: Option<&[PathBuf]>, change: impl FnOnce(&Self, &mut Open) -> Result<()>) {
        self.recover();
        let mut open = self.open.take().unwrap_or_else(|| Open {
            index: Log(&self.session).len(),
            record: Record { entry: self.session.head(), ..Record::default() },
            baseline: Baseline::NoCommandYet,
            lease: None,
        });
        // Where no lock can be had, no sweep gets one either.
        open.lease = open.lease.or_else(|| Lease::take(&self.session.engine.paths.state).ok());
        let rest = |record: &Record| (record.awaits_scan, record.gaps.len());
        let (was_long, rest_before) = (open.record.changes.len() > SHORT_RECORD, rest(&open.record));
        match change(self, &mut open) {
            Ok(()) => {}
            Err(cause @ CheckpointError::TooLarge) => {
                self.too_large = true;
                open.record.add_gap(format!("What commands changed is not covered: {cause}."));
            }
            Err(cause) => {
                let file = Vault::file(&self.session.engine.paths.state);
                if cause.is_damage() {
                    let _ = std::fs::remove_file(&file);
                }
                let gap = format!("Saving a checkpoint in {} failed: {cause}.", file.display());
                if !open.record.gaps.contains(&gap) {
                    self.session.notify(Severity::Warning, format!("{gap} /rewind may not cover this turn."));
                }
                open.record.add_gap(gap);
            }
        }
        let stored = match paths.filter(|_| was_long && rest(&open.record) == rest_before) {
            Some(paths) => Log(&self.session).amend(open.index, &mut open.record, paths),
            None => Log(&self.session).put(open.index, &open.record),
        };
        if let Err(failure) = stored {
            self.session.notify(Severity::Warning, format!("/rewind may not cover this turn: {failure}"));
        }
        self.open = Some(open);
    }

    fn complete(&self, open: &mut Open) -> Result<()> {
        let scanned = match &mut open.baseline {
            Baseline::Taken(tree) => {
                self.vault().and_then(|mut vault| self.take_in_scan(&mut open.record, tree, &mut vault))
            }
            _ => Ok(()),
        };
        open.record.awaits_scan = None;
        open.record.changes.retain(|_, change| change.before != change.after);
        scanned
    }

    /// Adds what has changed since the last scan.
    fn take_in_scan(&self, record: &mut Record, tree: &mut Tree, vault: &mut Vault) -> Result<()> {
        let mut differences = Vec::new();
        tree.scan(vault, Some(&mut differences))?;
        record.awaits_scan = Some((tree.id.generation, tree.scanned_at));
        let mut found: BTreeMap<_, _> = record.changes.keys().map(|path| (path.clone(), None)).collect();
        for Difference { path, before, after } in differences {
            let before = before.unwrap_or(Version::Unsaved { stamp: 0 });
            if let Some(hash) = before.hash() {
                vault.renew(hash)?;
            }
            record.changes.entry(path.clone()).or_insert_with(|| Change::starting_at(before));
            found.insert(path, after);
        }
        for (path, scanned) in found {
            // What a scan does not see may be ignored now, and not gone.
            let (now, status) = match scanned {
                Some((version, status)) => (version, Some(status)),
                None => capture(&path, vault)?,
            };
            self.observe(record, &path, now, status);
        }
        vault.commit()
    }

    /// Takes in a version that no tool wrote, and works out from its time whether a command did.
    fn observe(&self, record: &mut Record, path: &Path, now: Version, status: Option<Status>) {
        let Some(change) = record.changes.get_mut(path).filter(|change| change.after != now) else { return };
        let is_by = |&(started, ended): &(SystemTime, Option<SystemTime>)| {
            status.is_none_or(|status| {
                status.may_have_changed_since(started) && ended.is_none_or(|ended| status.facts.changed <= ended)
            })
        };
        change.foreign |= !self.commands.iter().any(is_by);
        change.after = now;
    }
}
