//! Reads and writes a session's entries and its small saved values.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use mcode_agent::{Entry, EntryId, Failure, FailureKind, History, Journal, Notice, Severity};
use mcode_store::{SessionChange, Store, StoreError, StoredEntry};
use mcode_usage::Meter;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::writer::UNCACHED_STATE_PREFIX;
use crate::{Session, SessionEvent, storage_failure};

fn to_json(value: &impl Serialize) -> Result<String, Failure> {
    serde_json::to_string(value).map_err(|error| Failure::new(FailureKind::Storage, format!("cannot store: {error}")))
}

#[async_trait]
impl Journal for Session {
    fn append(&self, entry: &Entry) -> Result<EntryId, Failure> {
        let model = self.answering_model();
        if let (Entry::Reply { reply, .. }, Some(model)) = (entry, &model) {
            self.add_to_spending(model, reply.usage);
        }
        let usage_rows = self.meter.lock().observe(entry, mcode_store::now(), model.as_deref());
        let id = {
            let mut writer = self.writer.lock();
            let mut changes = writer.take_staged();
            changes.extend(usage_rows.into_iter().map(SessionChange::Usage));
            changes.push(SessionChange::Entry { kind: entry.kind().to_owned(), body: to_json(entry)? });
            match self.save_at(&mut writer, changes)? {
                Some(id) => {
                    writer.advance(id);
                    id
                }
                None => writer.defer(entry.clone()),
            }
        };
        self.emit(SessionEvent::Recorded(id, entry));
        Ok(id)
    }

    fn masked(&self, mut entry: Entry) -> Entry {
        self.mask_entry(&mut entry);
        entry
    }

    async fn flush(&self) -> Result<(), Failure> {
        Session::flush(self).await
    }

    fn final_id(&self, id: EntryId) -> EntryId {
        self.writer.lock().final_id(id)
    }

    fn entry(&self, id: EntryId) -> Result<Entry, Failure> {
        entry_or_notice(id, self.engine.store().body(id.0))
    }

    async fn entries(&self, ids: &[EntryId]) -> Result<HashMap<EntryId, Entry>, Failure> {
        self.engine.retry_while_locked(|| ids.iter().map(|&id| Ok((id, self.entry(id)?))).collect()).await
    }
}

/// An entry that cannot be read becomes a notice that says so, and the rest of the session still opens.
fn entry_or_notice(id: EntryId, read: Result<Entry, StoreError>) -> Result<Entry, Failure> {
    match read {
        Err(error) if error.is_lost_record() => {
            let text = format!("Entry {} of this session is left out, because {error}.", id.0);
            Ok(Entry::Notice(Notice { severity: Severity::Warning, text }))
        }
        read => read.map_err(storage_failure),
    }
}

pub(crate) fn entries(store: &Store, path: &[StoredEntry]) -> impl Iterator<Item = Result<(EntryId, Entry), Failure>> {
    let ids = path.iter().map(|stored| EntryId(stored.id));
    ids.zip(store.bodies(path)).map(|(id, read)| Ok((id, entry_or_notice(id, read)?)))
}

impl Session {
    /// The latest entry that is in the database. During a call, that is the call's own or a later one.
    pub fn head(&self) -> Option<EntryId> {
        self.writer.lock().head
    }

    /// Whether `entry`, which was once this session's head, is still part of its history.
    pub fn descends_from(&self, entry: EntryId) -> Result<bool, Failure> {
        // Since the last rewind the history has only grown, so the store need not be asked about those entries.
        let from = self.writer.lock().unbroken_since;
        if from.is_some_and(|from| entry >= from) {
            return Ok(true);
        }
        let from = from.or(self.head()).map(|from| from.0);
        let path = self.engine.store().branch(from, |stored| stored.id <= entry.0).map_err(storage_failure)?;
        Ok(path.first().is_some_and(|stored| stored.id == entry.0))
    }

    /// The latest head at which no call was waiting for its result. Call [`Session::flush`] first.
    pub(crate) fn settled_head(&self) -> Option<EntryId> {
        let writer = self.writer.lock();
        writer.settled.map(|id| writer.final_id(id))
    }

    /// Notes the latest entry as a point where no call is waiting for its result, so that a fork may end there.
    pub(crate) fn mark_settled(&self) {
        let mut writer = self.writer.lock();
        writer.settled = writer.tip();
    }

    /// The entries after the head that are still in the backlog, because the database was locked.
    pub(crate) fn deferred_entries(&self) -> Vec<(EntryId, Entry)> {
        self.writer.lock().deferred.clone()
    }

    /// Reads the history for the session to continue, giving a result to each call that was left without one.
    pub(crate) async fn restore_history(self: &Arc<Self>) -> Result<History, Failure> {
        let account = self.meter.lock().account.clone();
        let read = || {
            let mut meter = Meter::new(account.clone());
            let history = self.try_read_history(|entry, at| meter.replay(entry, at))?;
            *self.meter.lock() = meter;
            Ok(history)
        };
        let mut history = self.engine.retry_while_locked(read).await?;
        history.finish_interrupted_calls()?;
        self.mark_settled();
        self.spending.set_context_tokens(history.context_tokens());
        Ok(history)
    }

    /// Reads a copy of the history from the store. A tool needs this, because its turn has the original locked.
    pub async fn read_history(self: &Arc<Self>) -> Result<History, Failure> {
        self.engine.retry_while_locked(|| self.try_read_history(|_, _| {})).await
    }

    /// `observe` receives each stored entry, with the time at which it was stored.
    fn try_read_history(self: &Arc<Self>, mut observe: impl FnMut(&Entry, i64)) -> Result<History, Failure> {
        let store = self.engine.store();
        let (head, deferred) = {
            let writer = self.writer.lock();
            (writer.head.map(|head| head.0), writer.deferred.clone())
        };
        let path = store.branch(head, |entry| entry.kind == "compaction").map_err(storage_failure)?;
        let entries = entries(store, &path).zip(&path).map(|(read, stored)| {
            // A notice that was not stored as one stands for an unreadable entry.
            if let Ok((_, entry @ Entry::Notice(notice))) = &read
                && stored.kind != entry.kind()
            {
                self.notify(notice.severity, &notice.text);
            }
            if let Ok((_, entry)) = &read {
                observe(entry, stored.at);
            }
            read
        });
        // A fork inherits the key, and so shares its source's place in the provider's cache.
        let cache_key = self.state("cacheKey").unwrap_or_else(|| {
            self.stage_state("cacheKey", &self.id.as_str());
            self.id.to_string()
        });
        History::read(self.clone(), cache_key, entries.chain(deferred.into_iter().map(Ok)))
    }

    fn lock_history_between_turns(&self) -> Result<tokio::sync::MutexGuard<'_, Option<History>>, Failure> {
        self.history.try_lock().map_err(|_| Failure::new(FailureKind::Busy, "a turn is running; stop it first"))
    }

    /// Continues the session from `entry`, or from its very start on `None`. What came after stays in the store.
    pub async fn move_head(self: &Arc<Self>, entry: Option<EntryId>) -> Result<(), Failure> {
        let mut history = self.lock_history_between_turns()?;
        {
            let mut writer = self.writer.lock();
            let entry = entry.map(|entry| writer.final_id(entry));
            if entry != writer.tip() {
                self.save_at(&mut writer, vec![SessionChange::Head(entry.map(|entry| entry.0))])?;
                writer.head = entry;
                writer.unbroken_since = None;
                writer.deferred.clear();
            }
        }
        *history = Some(self.restore_history().await?);
        self.emit(SessionEvent::Rewound);
        self.emit(SessionEvent::Usage);
        Ok(())
    }

    /// Appends text that only the model reads, between two turns.
    pub fn remind(&self, text: String) -> Result<(), Failure> {
        let mut history = self.lock_history_between_turns()?;
        history.as_mut().ok_or_else(|| self.id.not_found())?.remind(text)?;
        self.mark_settled();
        Ok(())
    }

    /// Shows the user a notice and stores it in the history. The model never sees it.
    pub fn record_notice(&self, severity: Severity, text: impl Into<String>) -> Result<(), Failure> {
        self.append(&self.masked(Entry::Notice(Notice { severity, text: text.into() }))).map(drop)
    }

    /// A value that was saved with this session. A fork inherits it, unless its key starts with `own/`.
    pub fn state<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let value =
            self.state_json(key).and_then(|json| Ok(json.map(|json| serde_json::from_str(&json)).transpose()?));
        value.inspect_err(|error| tracing::warn!(key, %error, "stored state is unreadable")).ok()?
    }

    fn state_json(&self, key: &str) -> Result<Option<String>, StoreError> {
        if !key.starts_with(UNCACHED_STATE_PREFIX) {
            return Ok(self.writer.lock().cached_state.get(key).cloned());
        }
        let deferred = self.writer.lock().deferred_state(key);
        match deferred {
            Some(json) => Ok(Some(json)),
            None => self.engine.store.state(self.id.as_str(), key),
        }
    }

    pub fn save_state(&self, key: &str, value: &impl Serialize) -> Result<(), Failure> {
        self.writer.lock().staged.retain(|(staged, _)| staged != key);
        self.save(vec![SessionChange::State { key: key.to_owned(), value: to_json(value)? }])
    }

    /// Saves a value together with the next entry, which costs no write of its own: both are stored, or neither.
    pub fn stage_state(&self, key: &str, value: &impl Serialize) {
        match to_json(value) {
            Ok(json) => {
                let staged = &mut self.writer.lock().staged;
                staged.retain(|(staged, _)| staged != key);
                staged.push((key.to_owned(), json));
            }
            Err(error) => tracing::warn!(key, %error, "state was not staged"),
        }
    }

    pub fn save_staged_state(&self) -> Result<(), Failure> {
        let staged = self.writer.lock().take_staged();
        if staged.is_empty() { Ok(()) } else { self.save(staged) }
    }
}
