//! Turns a text file, notebook, image, PDF or folder into content for the model.

mod lines;
pub mod pdf;

use std::fs::{self, File};
use std::io::{self, Cursor, ErrorKind, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use mcode_agent::{CancellationToken, Gate};
use mcode_host::charset::{Charset, SAMPLE_BYTES};
use mcode_host::path::resolve;
use mcode_host::platform::open_regular;
use mcode_media::MAX_IMAGE_BYTES;
use mcode_model::Content;
use mcode_secrets::Secrets;
use mcode_session::blocking;

use crate::cancel::{Interruptible, cancellable};
use crate::paths::Target;
use crate::session_files::{Caller, SessionFiles};
use crate::snapshot::{Snapshot, TextSource};
use crate::text::notebook;

/// This much of a file's start is enough to recognize an image or a PDF.
const MAGIC_BYTES: u64 = 16;
const MAX_LISTED_NAMES: usize = 100_000;
const BINARY: &str = "it is a binary file; look at it with a command such as `file` or `xxd`";

/// The part of a file to show. Lines and columns count from 1.
#[derive(Debug, Clone, Default)]
pub struct Window {
    pub offset: Option<u64>,
    pub limit: Option<u64>,
    pub column: Option<u64>,
    pub pages: Option<String>,
    pub max_bytes: usize,
}

enum Kind {
    Folder,
    Image(Vec<u8>),
    Pdf(File),
    Other,
}

/// Returns what `read` shows for `target`. The error is for the model to read.
pub async fn show(
    files: &SessionFiles,
    target: &Target,
    window: Window,
    gate: Arc<dyn Gate>,
) -> Result<Vec<Content>, String> {
    let path = target.path.clone();
    let explain_error = |error| target.explain_error(&error);
    let text = match blocking(move || kind_of(&path)).await.map_err(explain_error)? {
        Kind::Image(bytes) => {
            let image = mcode_media::prepare_image(bytes, Some(target.path.clone()), files.image_limits()).await;
            let image = image.map_err(|error| format!("Cannot show {}: {error}.", target.name))?;
            return Ok(target.look_alike_note().map(Content::Text).into_iter().chain(image).collect());
        }
        Kind::Folder => {
            let path = target.path.clone();
            blocking(move || list(&path, &*gate, &window)).await.map_err(explain_error)?
        }
        Kind::Pdf(file) => show_pdf(file, &window, files.session.secrets()).await.map_err(explain_error)?,
        Kind::Other if window.pages.as_ref().is_some_and(|pages| !pages.trim().is_empty()) => {
            return Err(format!("`pages` is for a PDF, and {} is none. Use `offset` and `limit`.", target.name));
        }
        Kind::Other => show_text(files, &target.path, window).await.map_err(explain_error)?,
    };
    Ok(vec![Content::Text(target.look_alike_note().into_iter().chain([text]).collect::<Vec<_>>().join("\n"))])
}

/// Returns the selected lines without numbers or masking, for a `run_code` program. Returns `None` for a folder, an
/// image or a PDF.
pub async fn exact_text(files: &SessionFiles, target: &Target, window: &Window) -> Result<Option<String>, String> {
    let path = target.path.clone();
    let explain_error = |error| target.explain_error(&error);
    let Kind::Other = blocking(move || kind_of(&path)).await.map_err(explain_error)? else { return Ok(None) };
    if window.column.is_some_and(|column| column > 1) {
        return Err("A program gets whole lines, so `column` does not apply. Slice the text instead.".to_owned());
    }
    let Snapshot { bytes, version } = Snapshot::take(files, &target.path).await.map_err(explain_error)?;
    let (bytes, hash) = bytes.zip(version.hash).ok_or_else(|| explain_error(ErrorKind::NotFound.into()))?;
    let charset = Charset::of(&bytes).ok_or_else(|| explain_error(io::Error::other(BINARY)))?;
    files.session.secrets().learn_file(&target.path);
    files.mark_seen(&resolve(&target.path), hash, Caller::Program);
    let skipped = window.offset.unwrap_or(1).saturating_sub(1) as usize;
    let count = window.limit.filter(|&limit| limit > 0).map_or(usize::MAX, |limit| limit as usize);
    Ok(Some(charset.decode(&bytes).split_inclusive('\n').skip(skipped).take(count).collect()))
}

fn kind_of(path: &Path) -> io::Result<Kind> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => return Ok(Kind::Folder),
        Ok(metadata) if !metadata.is_file() => {
            return Err(io::Error::other("it is a pipe, a socket or a device, and reading it might never end"));
        }
        Ok(_) => {}
        // An editor may hold a file that it has yet to save.
        Err(_) => return Ok(Kind::Other),
    }
    let mut file = open_regular(path)?;
    let mut bytes = Vec::new();
    (&file).take(MAGIC_BYTES).read_to_end(&mut bytes)?;
    if mcode_media::is_image(&bytes) {
        file.take(MAX_IMAGE_BYTES as u64).read_to_end(&mut bytes)?;
        Ok(Kind::Image(bytes))
    } else if pdf::is_pdf(&bytes) {
        file.rewind()?;
        Ok(Kind::Pdf(file))
    } else {
        Ok(Kind::Other)
    }
}

fn list(folder: &Path, gate: &dyn Gate, window: &Window) -> io::Result<String> {
    let entries = fs::read_dir(folder)?.flatten().filter(|entry| !gate.hides(&entry.path()));
    let name = |entry: fs::DirEntry| {
        let slash = if entry.file_type().is_ok_and(|kind| kind.is_dir()) { "/" } else { "" };
        format!("{}{slash}", entry.file_name().display())
    };
    let mut names: Vec<String> = entries.take(MAX_LISTED_NAMES).map(name).collect();
    names.sort_unstable();
    let note = match names.len() {
        0 => return Ok("[An empty folder.]".into()),
        MAX_LISTED_NAMES => "[A folder with too many entries to list. These are some; find others with glob.]",
        _ => "[A folder.]",
    };
    let page = lines::page(names.join("\n").as_bytes(), window, lines::Style::PLAIN, Secrets::default())?;
    Ok(format!("{note}\n{page}"))
}

pub async fn show_pdf(file: File, window: &Window, secrets: Secrets) -> io::Result<String> {
    let text = pdf::extract(file, window.pages.as_deref()).await?;
    lines::page(text.as_bytes(), window, lines::Style::PLAIN, secrets)
}

async fn show_text(files: &SessionFiles, path: &Path, window: Window) -> io::Result<String> {
    let secrets = files.session.secrets();
    secrets.learn_file(path);
    let Snapshot { bytes, version } = match Snapshot::take(files, path).await {
        Err(error) if error.kind() == ErrorKind::FileTooLarge => {
            let file = open_regular(path)?;
            return cancellable(move |cancel| decode_page(file, &window, lines::Style::HUGE_FILE, secrets, cancel))
                .await;
        }
        other => other?,
    };
    let (bytes, hash) = bytes.zip(version.hash).ok_or(ErrorKind::NotFound)?;
    let is_notebook = notebook::is_notebook(path);
    let page = cancellable(move |cancel| {
        if is_notebook && let Some(cells) = notebook::as_text(&bytes) {
            let page = lines::page(cells.as_bytes(), &window, lines::Style::FILE, secrets)?;
            return Ok(format!("{}\n{page}", notebook::INSTRUCTIONS));
        }
        decode_page(Cursor::new(bytes), &window, lines::Style::FILE, secrets, cancel)
    });
    let page = page.await?;
    files.mark_seen(&resolve(path), hash, Caller::Model);
    Ok(match version.source {
        TextSource::Disk | TextSource::Editor => page,
        TextSource::UnsavedBuffer => {
            format!("[The editor's unsaved text. Commands see the older file on disk.]\n{page}")
        }
        TextSource::Conflict => format!("[The editor's unsaved text. The file on disk has other changes.]\n{page}"),
    })
}

/// Detects the encoding of `source`, and formats the page that `window` selects.
fn decode_page(
    mut source: impl Read,
    window: &Window,
    style: lines::Style,
    secrets: Secrets,
    cancel: &CancellationToken,
) -> io::Result<String> {
    let mut head = Vec::new();
    source.by_ref().take(SAMPLE_BYTES as u64).read_to_end(&mut head)?;
    let charset = Charset::of(&head).ok_or_else(|| io::Error::other(BINARY))?;
    let page = lines::page(charset.reader(Interruptible(head.chain(source), cancel)), window, style, secrets)?;
    if charset.encoding == Charset::UTF_8.encoding {
        return Ok(page);
    }
    Ok(format!("[Encoded as {}, which edits keep.]\n{page}", charset.encoding.name()))
}
