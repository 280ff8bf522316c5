//! Finding sessions by their words, titles and properties.

use mcode_agent::{Entry, Failure};
use mcode_host::text::{head, one_line, tail};
use mcode_session::storage_failure;
use mcode_store::{Archived, SessionFilter, SessionKind, SessionRow, Store};

/// Entries are indexed in batches of this many, so that another engine's write never waits long.
const INDEX_BATCH: u32 = 256;
const MAX_TERMS: usize = 32;

#[derive(Debug, Default)]
pub struct Scope {
    pub cwd: Option<String>,
    pub archived: Archived,
    pub limit: usize,
}

pub struct Hit {
    pub row: SessionRow,
    /// The text around the first place where the conversation has a word of the query.
    pub excerpt: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
struct Query {
    /// Each word, or phrase in quotes, in lower case.
    terms: Vec<String>,
    /// Each `id:`, `path:` or `model:` filter, as the field's name and the text that it must contain.
    field_filters: Vec<(String, String)>,
    kind: Option<String>,
    status: Option<String>,
}

impl Query {
    fn parse(text: &str) -> Result<Self, Failure> {
        let mut query = Self::default();
        let mut is_quoted = false;
        let words = text.split(|c: char| {
            is_quoted ^= c == '"';
            c.is_whitespace() && !is_quoted
        });
        for word in words.map(|word| word.replace('"', "").to_lowercase()).filter(|word| !word.trim().is_empty()) {
            match word.split_once(':') {
                Some(("id" | "path" | "model" | "type" | "status", "")) => {}
                Some((key @ ("id" | "path" | "model"), part)) => {
                    query.field_filters.push((key.to_owned(), part.to_owned()))
                }
                Some(("type", kind)) => {
                    query.kind = Some(complete_value("type", kind, ["session", "fork", "subagent"])?)
                }
                Some(("status", state)) => {
                    query.status = Some(complete_value("status", state, ["live", "saved", "archived"])?)
                }
                _ => query.terms.push(word),
            }
        }
        if query.terms.len() > MAX_TERMS {
            return Err(Failure::invalid(format!("a search takes at most {MAX_TERMS} words")));
        }
        Ok(query)
    }

    /// Returns whether `row` passes the query's `id:`, `path:`, `model:` and `type:` filters.
    fn matches_properties(&self, row: &SessionRow) -> bool {
        let matches_field = |(key, part): &(String, String)| {
            let whole = match key.as_str() {
                "id" => &row.id,
                "path" => &row.cwd,
                _ => row.model.as_deref().unwrap_or_default(),
            };
            whole.to_lowercase().contains(part)
        };
        let matches_kind = self.kind.as_ref().is_none_or(|kind| (kind == "fork") == row.is_fork);
        matches_kind && self.field_filters.iter().all(matches_field)
    }
}

/// Returns the one of `values` that starts with `given`, so that a query works while it is still being typed.
fn complete_value(key: &str, given: &str, values: [&str; 3]) -> Result<String, Failure> {
    let value = values.iter().find(|value| value.starts_with(given)).map(|value| (*value).to_owned());
    value.ok_or_else(|| Failure::invalid(format!("`{key}:` takes {}", values.join(", "))))
}

/// Returns the most recent sessions that match `query`. `is_live` says whether a session is open in some engine.
///
/// This blocks. It first indexes whatever was said since the last search.
pub fn search(store: &Store, query: &str, scope: &Scope, is_live: impl Fn(&str) -> bool) -> Result<Vec<Hit>, Failure> {
    let query = Query::parse(query)?;
    if !query.terms.is_empty() {
        update_index(store).map_err(storage_failure)?;
    }
    let found = query.terms.iter().map(|term| Ok((term, store.sessions_with(term)?)));
    let found: Vec<_> = found.collect::<mcode_store::Result<_>>().map_err(storage_failure)?;
    let filter = SessionFilter {
        kind: if query.kind.as_deref() == Some("subagent") { SessionKind::Subagent } else { SessionKind::Main },
        cwd: scope.cwd.as_deref(),
        archived: if query.status.as_deref() == Some("archived") { Archived::Only } else { scope.archived },
        limit: if query == Query::default() { scope.limit.try_into().unwrap_or(u32::MAX) } else { u32::MAX },
        ..SessionFilter::default()
    };
    let is_match = |row: &SessionRow| {
        let in_title = |term: &str| row.title.as_ref().is_some_and(|title| title.to_lowercase().contains(term));
        let has_terms = found.iter().all(|(term, sessions)| sessions.contains_key(&row.id) || in_title(term));
        let has_status =
            || query.status.as_ref().is_none_or(|it| it == "archived" || (it == "live") == is_live(&row.id));
        has_terms && query.matches_properties(row) && has_status()
    };
    let hit = |row: SessionRow| {
        let place = found.iter().find_map(|(term, sessions)| Some((*sessions.get(&row.id)?, term)));
        Hit { excerpt: place.map(|(entry, term)| excerpt(&text_of_entry(store, entry), term)), row }
    };
    Ok(store.list(&filter).map_err(storage_failure)?.into_iter().filter(is_match).take(scope.limit).map(hit).collect())
}

fn update_index(store: &Store) -> mcode_store::Result<()> {
    loop {
        let texts: Vec<_> =
            store.unindexed(INDEX_BATCH)?.into_iter().map(|id| (id, text_of_entry(store, id))).collect();
        if texts.is_empty() {
            return Ok(());
        }
        store.index(&texts)?;
    }
}

/// Returns the text of a prompt or a reply, and the empty string for any other entry or one that is unreadable.
fn text_of_entry(store: &Store, entry: i64) -> String {
    match store.body(entry) {
        Ok(Entry::Prompt(prompt)) => prompt.text(),
        Ok(Entry::Reply { reply, .. }) => reply.text(),
        _ => String::new(),
    }
}

/// Returns one line of `text` around the first occurrence of `term`.
fn excerpt(text: &str, term: &str) -> String {
    // Only ASCII letters are lowered, because that keeps every byte offset valid in the original text.
    let (before, from) = text.split_at(text.to_ascii_lowercase().find(term).unwrap_or(0));
    let lead = tail(before, 30);
    let ellipsis = if lead.len() < before.len() { "…" } else { "" };
    one_line(&format!("{ellipsis}{lead}{}", head(from, 400)), 120)
}
