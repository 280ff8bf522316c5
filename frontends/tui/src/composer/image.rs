//! Images on their way into a prompt: from a pasted path or from the clipboard.

use std::cell::{Cell, OnceCell};
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbaImage};
use mcode_language::t;
use mcode_protocol::v2::{ContentBlock, EmbeddedResource, EmbeddedResourceResource as Resource, ImageContent};

use crate::format;
use crate::terminal::graphics::{GraphicsProtocol, Picture};

const MAX_BYTES: u64 = 20_000_000;
const MAX_PREVIEW_PIXELS: u64 = 25_000_000;
const MAX_PASTED_PATHS_BYTES: usize = 16 << 10;

/// An image file, as it is sent; the engine resizes it.
pub struct Image {
    pub bytes: Arc<[u8]>,
    name: String,
    format: ImageFormat,
    size: (u32, u32),
    /// Set when the caret first touches the image, so that the preview is made only once.
    pub is_preview_requested: Cell<bool>,
    pub preview: OnceCell<Arc<Picture>>,
}

impl Image {
    pub fn new(name: &str, bytes: Vec<u8>) -> Result<Self, String> {
        let unreadable =
            |error: image::ImageError| t!("{name} is no image that can be sent: {error}", name = name, error = error);
        let format = image::guess_format(&bytes).map_err(unreadable)?;
        let size = ImageReader::with_format(Cursor::new(&bytes), format).into_dimensions().map_err(unreadable)?;
        Ok(Self {
            bytes: bytes.into(),
            name: name.to_owned(),
            format,
            size,
            is_preview_requested: Cell::new(false),
            preview: OnceCell::new(),
        })
    }

    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
            return Err(t!("{name} is over 20 MB, so only its path is sent", name = name));
        }
        Self::new(
            &name,
            std::fs::read(path).map_err(|error| t!("Cannot read {name}: {error}", name = name, error = error))?,
        )
    }

    pub fn from_block(block: &ContentBlock) -> Option<Self> {
        let base64 = match block {
            ContentBlock::Image(image) => &image.data,
            // The engine reports a queued image as a blob, since it inspects the bytes only when the prompt's turn
            // comes.
            ContentBlock::Resource(EmbeddedResource { resource: Resource::BlobResourceContents(file), .. }) => {
                &file.blob
            }
            _ => return None,
        };
        Self::new("image", STANDARD.decode(base64).ok()?).ok()
    }

    pub fn to_block(&self) -> ContentBlock {
        ContentBlock::Image(ImageContent::new(STANDARD.encode(&self.bytes), self.format.to_mime_type()))
    }

    /// Returns a line such as `shot.png · PNG · 800×600 · 12.3KB`
    pub fn describe(&self) -> String {
        let kind = self.format.to_mime_type().trim_start_matches("image/").to_uppercase();
        format!(
            "{} · {kind} · {}×{} · {}B",
            self.name,
            self.size.0,
            self.size.1,
            format::count(self.bytes.len() as u64)
        )
    }
}

/// Returns a thumbnail for the terminal, or `None` if the image is too large or cannot be decoded. This blocks.
pub fn make_preview(bytes: &[u8], protocol: GraphicsProtocol) -> Option<Picture> {
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format().ok()?.into_decoder().ok()?;
    let (width, height) = decoder.dimensions();
    let orientation = decoder.orientation().ok()?;
    if u64::from(width) * u64::from(height) > MAX_PREVIEW_PIXELS {
        return None;
    }
    let mut small = DynamicImage::from_decoder(decoder).ok()?.thumbnail(640, 320);
    small.apply_orientation(orientation);
    Some(protocol.picture(&png(&small).ok()?, small.width() as f32 / small.height() as f32))
}

/// Returns the paths in `pasted` if it consists only of paths to image files, and otherwise `None`.
///
/// A terminal pastes a dragged file as a path that may be quoted, escaped or a `file://` URL.
pub fn paths_in(pasted: &str, cwd: &Path) -> Option<Vec<PathBuf>> {
    let pasted = pasted.trim();
    if pasted.is_empty() || pasted.len() >= MAX_PASTED_PATHS_BYTES {
        return None;
    }
    let file = |word: &str| {
        let path = if let Some(rest) = word.strip_prefix("~/") {
            std::env::home_dir()?.join(rest)
        } else if word.starts_with("file://") {
            url::Url::parse(word).ok()?.to_file_path().ok()?
        } else {
            cwd.join(word)
        };
        (ImageFormat::from_path(&path).ok()?.reading_enabled() && path.is_file()).then_some(path)
    };
    let unquoted = ['"', '\''].into_iter().find_map(|quote| pasted.strip_prefix(quote)?.strip_suffix(quote));
    let whole = file(unquoted.unwrap_or(pasted)).map(|path| vec![path]);
    whole.or_else(|| {
        mcode_client::split_words(pasted).filter(|words| !words.is_empty())?.iter().map(|word| file(word)).collect()
    })
}

/// What the system's clipboard holds.
pub enum ClipboardContent {
    Png(Vec<u8>),
    Text(String),
}

/// Reads the system's clipboard. Copied files come back as their paths. This blocks.
pub fn read_clipboard() -> Result<ClipboardContent, String> {
    let mut clipboard = arboard::Clipboard::new()
        .map_err(|_| t!("No clipboard can be reached from here; paste the image's path instead").to_owned())?;
    // Files are checked first, because the clipboard offers a copied file's icon as its image.
    if let Some(files) = clipboard.get().file_list().ok().filter(|files| !files.is_empty()) {
        let paths = shlex::try_join(files.iter().filter_map(|file| file.to_str()));
        return paths.map(ClipboardContent::Text).map_err(|error| error.to_string());
    }
    let pixels = clipboard.get_image().ok();
    match pixels.and_then(|it| RgbaImage::from_raw(it.width as u32, it.height as u32, it.bytes.into_owned())) {
        Some(pixels) => png(&pixels.into()).map(ClipboardContent::Png).map_err(|error| error.to_string()),
        None => clipboard
            .get_text()
            .map(ClipboardContent::Text)
            .map_err(|_| t!("The clipboard holds no image or text").to_owned()),
    }
}

fn png(image: &DynamicImage) -> image::ImageResult<Vec<u8>> {
    let mut file = Cursor::new(Vec::new());
    image.write_to(&mut file, ImageFormat::Png)?;
    Ok(file.into_inner())
}
