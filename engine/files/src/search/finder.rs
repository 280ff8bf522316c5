//! Fuzzy search of a workspace's paths, for completing `@` as it is typed.

use std::cmp::Reverse;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ignore::WalkState;
use mcode_agent::{CancellationToken, Failure};
use mcode_host::text::head;
use mcode_host::walk;
use mcode_matching::fuzzy_matches;
use mcode_session::{Session, blocking};
use parking_lot::Mutex;

const MAX_PATHS: usize = 500_000;
const MAX_QUERY_BYTES: usize = 200;
/// How long a query waits for a walk before it answers from the paths found so far.
const WALK_WAIT: Duration = Duration::from_millis(40);
/// A listing expires after this many times the duration of the walk that made it, so large trees are walked rarely.
const LIFETIME_IN_WALKS: u32 = 20;
/// Only this many of the best matches are scored a second time, on their file name.
const SHORTLIST: usize = 2000;

#[derive(Default)]
struct Finder(Mutex<Walks>);

#[derive(Default)]
struct Walks {
    latest: Option<Arc<Listing>>,
    /// Used for queries while the latest walk is still running.
    previous: Option<Arc<Listing>>,
}

pub struct Matches {
    /// The best match comes first. A folder's path ends with a slash.
    pub paths: Vec<String>,
    /// The tree is still being walked, so asking again may find more.
    pub partial: bool,
}

#[derive(Default)]
struct Listing {
    /// The folders that the user added to the workspace. Their files are listed with absolute paths.
    added: Vec<PathBuf>,
    paths: Mutex<Vec<Box<str>>>,
    expires: OnceLock<Instant>,
    done: CancellationToken,
}

/// Returns the paths that best match `query`. A query that names a folder, as `src/`, `../` and `~/a` do, is matched
/// against only that folder's entries.
pub async fn find_paths(session: &Session, query: &str, limit: usize) -> Result<Matches, Failure> {
    let gate = session.gate()?;
    let root = session.cwd.clone();
    let query = head(query, MAX_QUERY_BYTES).to_owned();
    let (typed_folder, name) = query.split_at(query.rfind('/').map_or(0, |slash| slash + 1));
    let typed_folder = typed_folder.to_owned();
    let name = name.to_owned();
    let folder = root.join(session.engine.paths.expand_home(&typed_folder));
    let has_explicit_root = ["/", "./", "../", "~/"].iter().any(|start| query.starts_with(start));
    let ends_with_folder = name.is_empty() && !typed_folder.is_empty() && folder.is_dir();
    if has_explicit_root || ends_with_folder {
        let search = move || best_matches(&list_folder(&folder), &name, limit, |name| !gate.hides(&folder.join(name)));
        let paths = blocking(search).await.iter().map(|name| format!("{typed_folder}{name}")).collect();
        return Ok(Matches { paths, partial: false });
    }
    let finder = session.feature_state.get_or_insert_with(Finder::default);
    let (listing, partial) = finder.listing(&root, session.directories()).await;
    let paths =
        blocking(move || best_matches(&listing.paths.lock(), &query, limit, |path| !gate.hides(&root.join(path))));
    Ok(Matches { paths: paths.await, partial })
}

impl Finder {
    /// Returns the best listing available, and whether a walk that may find more is still running.
    async fn listing(&self, root: &Path, added: Vec<PathBuf>) -> (Arc<Listing>, bool) {
        let (latest, previous, started) = {
            let Walks { latest, previous } = &mut *self.0.lock();
            if latest.as_ref().is_some_and(|listing| listing.done.is_cancelled()) {
                *previous = latest.take_if(|listing| listing.expires.get().is_some_and(|&at| at <= Instant::now()));
            }
            latest.take_if(|listing| listing.added != added);
            let started = latest.is_none();
            (latest.get_or_insert_with(|| Listing::start(root, added)).clone(), previous.clone(), started)
        };
        if started {
            let _ = tokio::time::timeout(WALK_WAIT, latest.done.cancelled()).await;
        }
        if latest.done.is_cancelled() { (latest, false) } else { (previous.unwrap_or(latest), true) }
    }
}

impl Listing {
    fn start(root: &Path, added: Vec<PathBuf>) -> Arc<Self> {
        let listing = Arc::new(Self { added, ..Self::default() });
        let filling = listing.clone();
        let root = root.to_owned();
        // This is a plain thread, because tokio waits for its own blocking threads before the engine can exit.
        std::thread::spawn(move || {
            let _done = filling.done.drop_guard_ref();
            let started = Instant::now();
            let mut walked = Vec::new();
            for folder in [&root].into_iter().chain(&filling.added) {
                if !walked.iter().any(|earlier| folder.starts_with(earlier)) {
                    filling.fill(folder, &root, walked.clone());
                    walked.push(folder.clone());
                }
            }
            let _ = filling.expires.set(Instant::now() + started.elapsed() * LIFETIME_IN_WALKS);
        });
        listing
    }

    /// Adds the paths below `folder`, skipping the folders in `walked`.
    fn fill(&self, folder: &Path, root: &Path, walked: Vec<PathBuf>) {
        let is_new = move |entry: &ignore::DirEntry| walked.iter().all(|earlier| earlier != entry.path());
        walk::project(folder, is_new).build_parallel().run(|| {
            Box::new(|entry| {
                let name = entry.ok().filter(|entry| entry.depth() > 0).and_then(|entry| {
                    let path = entry.path().strip_prefix(root).unwrap_or(entry.path());
                    format_path(path, entry.file_type().is_some_and(|kind| kind.is_dir()))
                });
                let mut paths = self.paths.lock();
                paths.extend(name);
                if paths.len() < MAX_PATHS { WalkState::Continue } else { WalkState::Quit }
            })
        });
    }
}

/// Formats a path with forward slashes, and a final one for a folder. Returns `None` if it is not Unicode.
fn format_path(path: &Path, is_dir: bool) -> Option<Box<str>> {
    Some((path.to_str()?.replace(MAIN_SEPARATOR, "/") + if is_dir { "/" } else { "" }).into())
}

fn list_folder(folder: &Path) -> Vec<Box<str>> {
    let entries = folder.read_dir().into_iter().flatten().flatten().take(MAX_PATHS);
    let is_dir = |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    entries.filter_map(|entry| format_path(entry.file_name().as_ref(), is_dir(&entry))).collect()
}

/// Ranks `paths`. A match in the file's own name beats one spread over its folders, and a short path beats a long one.
fn best_matches(paths: &[Box<str>], query: &str, limit: usize, visible: impl Fn(&str) -> bool) -> Vec<String> {
    let paths: Vec<&str> = paths.iter().map(AsRef::as_ref).collect();
    let scored = fuzzy_matches(&[query], &paths).into_iter();
    let mut ranked: Vec<_> = scored.map(|found| (found.score, paths[found.index])).collect();
    if ranked.len() > SHORTLIST {
        ranked.select_nth_unstable_by_key(SHORTLIST, |&(score, path)| (Reverse(score), path.len(), path));
        ranked.truncate(SHORTLIST);
    }
    let names: Vec<_> =
        ranked.iter().map(|&(_, path)| path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)).collect();
    for found in fuzzy_matches(&[query], &names) {
        ranked[found.index].0 += found.score;
    }
    let depth = |path: &str| path.trim_end_matches('/').matches('/').count();
    let length = |path: &str| if query.is_empty() { usize::from(path.starts_with('.')) } else { path.len() };
    ranked.sort_by_cached_key(|&(score, path)| (Reverse(score), depth(path), length(path), path));
    ranked.into_iter().map(|(_, path)| path).filter(|path| visible(path)).take(limit).map(String::from).collect()
}
