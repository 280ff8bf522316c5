//! Checks and scales every image before it enters a conversation.
//!
//! A provider rejects every later request of a history that holds a bad image, so each is decoded in full here first.

use std::io::Cursor;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use image::codecs::jpeg::JpegEncoder;
use image::imageops::FilterType;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage};
use mcode_config::ImageLimits;
use mcode_model::{Content, Image};

pub const MAX_IMAGE_BYTES: usize = 64 << 20;
const MAX_PIXELS: u64 = 64_000_000;
/// The most that every provider takes, whatever the config says.
const MAX_BASE64_BYTES: usize = 5 << 20;
const JPEG_QUALITY: u8 = 85;
const JPEG_END: &[u8] = b"\xFF\xD9";

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("it is not a PNG, JPEG, GIF or WebP image; convert it to one of those")]
    Format,
    #[error("it is larger than {} MiB or {} megapixels; scale it down", MAX_IMAGE_BYTES >> 20, MAX_PIXELS / 1_000_000)]
    TooLarge,
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error("no image fits in requestMedia.image.max_base64_bytes; raise it")]
    NoRoom,
}

impl From<image::ImageError> for ImageError {
    fn from(error: image::ImageError) -> Self {
        match error {
            image::ImageError::Limits(_) => Self::TooLarge,
            other => Self::Damaged(other.to_string()),
        }
    }
}

/// Returns the image upright and within `limits`, followed by a note of its original size if it was scaled down.
///
/// `path` is where it came from. Its type is read from the bytes, since names and declared types are often wrong.
pub async fn prepare_image(
    bytes: Vec<u8>,
    path: Option<PathBuf>,
    limits: ImageLimits,
) -> Result<Vec<Content>, ImageError> {
    let fitted = tokio::task::spawn_blocking(move || fit(bytes, limits)).await;
    let Fitted { format, bytes, note } = fitted.map_err(|panic| ImageError::Damaged(panic.to_string()))??;
    let image = Image { media_type: format.to_mime_type().into(), base64: BASE64_STANDARD.encode(bytes).into(), path };
    Ok([Content::Image(image)].into_iter().chain(note.map(Content::Text)).collect())
}

/// Does what [`prepare_image`] does, for an image in base64.
pub async fn prepare_base64_image(
    base64: &str,
    path: Option<PathBuf>,
    limits: ImageLimits,
) -> Result<Vec<Content>, ImageError> {
    prepare_image(decode_base64(base64)?, path, limits).await
}

pub fn decode_base64(base64: &str) -> Result<Vec<u8>, ImageError> {
    // Some senders wrap their lines, and some leave the padding out.
    let digits: Vec<u8> = base64.bytes().filter(|byte| !byte.is_ascii_whitespace() && *byte != b'=').collect();
    let bytes = base64::prelude::BASE64_STANDARD_NO_PAD.decode(digits);
    bytes.map_err(|error| ImageError::Damaged(format!("bad base64 ({error})")))
}

/// Whether a file that starts with `head` claims to be an image of a type that we decode.
pub fn is_image(head: &[u8]) -> bool {
    format_of(head).is_some()
}

fn format_of(head: &[u8]) -> Option<ImageFormat> {
    image::guess_format(head).ok().filter(ImageFormat::reading_enabled)
}

struct Fitted {
    format: ImageFormat,
    bytes: Vec<u8>,
    note: Option<String>,
}

/// Re-encodes and shrinks the image until it is within `limits`. One that already fits keeps its bytes.
fn fit(bytes: Vec<u8>, limits: ImageLimits) -> Result<Fitted, ImageError> {
    let format = format_of(&bytes).ok_or(ImageError::Format)?;
    let (picture, can_send_unchanged) = decode(&bytes, format)?;
    let room = limits.max_base64_bytes.get().min(MAX_BASE64_BYTES) / 4 * 3;
    let width = picture.width();
    let height = picture.height();
    let mut bounds = (width.min(limits.max_width.get()), height.min(limits.max_height.get()));
    if can_send_unchanged && bounds == (width, height) && bytes.len() <= room {
        return Ok(Fitted { format, bytes, note: None });
    }
    // Screenshots and diagrams stay lossless while there is room.
    let formats: &[ImageFormat] =
        if format == ImageFormat::Jpeg { &[ImageFormat::Jpeg] } else { &[ImageFormat::Png, ImageFormat::Jpeg] };
    loop {
        let scaled = (bounds != (width, height)).then(|| picture.resize(bounds.0, bounds.1, FilterType::Triangle));
        let note = scaled.as_ref().map(|scaled| {
            format!("[Image scaled down from {width}x{height} to {}x{} pixels]", scaled.width(), scaled.height())
        });
        let shown = scaled.as_ref().unwrap_or(&picture);
        for &format in formats {
            let bytes = encode(shown, format)?;
            if bytes.len() <= room {
                return Ok(Fitted { format, bytes, note });
            }
        }
        if (shown.width(), shown.height()) == (1, 1) {
            return Err(ImageError::NoRoom);
        }
        bounds = ((shown.width() * 3 / 4).max(1), (shown.height() * 3 / 4).max(1));
    }
}

/// Returns the upright picture, and whether `bytes` can be sent unchanged because every provider reads them that way.
fn decode(bytes: &[u8], format: ImageFormat) -> Result<(DynamicImage, bool), ImageError> {
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    let (width, height) = decoder.dimensions();
    if bytes.len() > MAX_IMAGE_BYTES || u64::from(width) * u64::from(height) > MAX_PIXELS {
        return Err(ImageError::TooLarge);
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    if format == ImageFormat::Jpeg {
        // The decoder accepts a truncated JPEG and fills the rest with grey, so we look for the end marker ourselves.
        // A marker inside the EXIF block does not count, because it belongs to the thumbnail.
        let exif_len = decoder.exif_metadata().ok().flatten().map_or(0, |exif| exif.len() + 32);
        if memchr::memmem::rfind(bytes, JPEG_END).is_none_or(|end| end < exif_len) {
            return Err(ImageError::Damaged("its end is missing".into()));
        }
    }
    let mut picture = DynamicImage::from_decoder(decoder)?;
    if width == 0 || height == 0 {
        return Err(ImageError::Damaged("it has no pixels".into()));
    }
    picture.apply_orientation(orientation);
    let portable = match format {
        ImageFormat::Jpeg => bytes.ends_with(JPEG_END),
        // Some providers refuse an animated GIF, and some any GIF.
        ImageFormat::Gif => false,
        _ => true,
    };
    Ok((picture, portable && orientation == Orientation::NoTransforms))
}

fn encode(picture: &DynamicImage, format: ImageFormat) -> Result<Vec<u8>, ImageError> {
    let mut bytes = Vec::new();
    match format {
        ImageFormat::Jpeg => {
            JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY).encode_image(&on_white(picture))?
        }
        _ => picture.write_to(Cursor::new(&mut bytes), format)?,
    }
    Ok(bytes)
}

/// Blends the picture onto white. JPEG has no transparency, and merely dropping it would put dark text on black.
fn on_white(picture: &DynamicImage) -> RgbImage {
    if !picture.has_alpha() {
        return picture.to_rgb8();
    }
    let rgba = picture.to_rgba8();
    RgbImage::from_fn(rgba.width(), rgba.height(), |x, y| {
        let [red, green, blue, alpha] = rgba.get_pixel(x, y).0.map(u16::from);
        Rgb([red, green, blue].map(|channel| (255 - (255 - channel) * alpha / 255) as u8))
    })
}

#[cfg(test)]
mod tests {
    use image::{ImageEncoder, Rgba, RgbaImage};

    use super::*;

    fn limits(side: u32, base64_bytes: usize) -> ImageLimits {
        let side = side.try_into().unwrap();
        ImageLimits { max_width: side, max_height: side, max_base64_bytes: base64_bytes.try_into().unwrap() }
    }

    fn noise(width: u32, height: u32) -> RgbImage {
        RgbImage::from_fn(width, height, |x, y| {
            let [_, red, green, blue] = (x * 7919 + y * 104_729).wrapping_pow(3).to_le_bytes();
            Rgb([red, green, blue])
        })
    }

    fn stored(picture: RgbImage, format: ImageFormat) -> Vec<u8> {
        encode(&picture.into(), format).unwrap()
    }

    fn size(fitted: &Fitted) -> (u32, u32) {
        image::load_from_memory_with_format(&fitted.bytes, fitted.format).unwrap().to_rgb8().dimensions()
    }

    #[test]
    fn an_image_within_the_limits_is_sent_as_it_is() {
        for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::WebP] {
            let bytes = stored(noise(20, 10), format);
            let fitted = fit(bytes.clone(), ImageLimits::default()).unwrap();
            assert_eq!((fitted.format, fitted.bytes, fitted.note), (format, bytes, None));
        }
    }

    #[test]
    fn a_wide_image_is_scaled_in_proportion_and_says_so() {
        let fitted = fit(stored(noise(80, 20), ImageFormat::Png), limits(40, 1 << 20)).unwrap();
        assert_eq!((fitted.format, size(&fitted)), (ImageFormat::Png, (40, 10)));
        assert_eq!(fitted.note.unwrap(), "[Image scaled down from 80x20 to 40x10 pixels]");
    }

    #[test]
    fn a_heavy_image_changes_format_before_it_shrinks() {
        let png = stored(noise(64, 64), ImageFormat::Png);
        let recoded = fit(png.clone(), limits(64, 14_000)).unwrap();
        assert_eq!((recoded.format, size(&recoded)), (ImageFormat::Jpeg, (64, 64)));
        let shrunk = fit(png.clone(), limits(64, 2000)).unwrap();
        assert!(shrunk.bytes.len() <= 1500 && size(&shrunk).0 < 64);
        assert!(matches!(fit(png, limits(64, 10)), Err(ImageError::NoRoom)));
    }

    #[test]
    fn a_photo_is_turned_upright() {
        let quarter_turn = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
        let mut photo = Vec::new();
        let mut encoder = JpegEncoder::new(&mut photo);
        encoder.set_exif_metadata(quarter_turn.to_vec()).unwrap();
        encoder.encode_image(&noise(32, 16)).unwrap();
        assert_eq!(size(&fit(photo, ImageLimits::default()).unwrap()), (16, 32));
    }

    #[test]
    fn transparency_becomes_white() {
        let pixels = RgbaImage::from_fn(2, 1, |x, _| Rgba([0, 0, 0, 255 * x as u8]));
        assert_eq!(on_white(&pixels.into()).into_raw(), [255, 255, 255, 0, 0, 0]);
    }

    #[test]
    fn a_cut_off_image_is_refused() {
        for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP] {
            let mut bytes = stored(noise(48, 48), format);
            bytes.truncate(bytes.len() / 2);
            assert!(matches!(fit(bytes, ImageLimits::default()), Err(ImageError::Damaged(_))), "{format:?}");
        }
        assert!(matches!(fit(b"<svg/>".to_vec(), ImageLimits::default()), Err(ImageError::Format)));
    }

    #[test]
    fn a_huge_canvas_is_refused_before_it_is_allocated() {
        let mut gif = stored(noise(1, 1), ImageFormat::Gif);
        gif[6..10].fill(0xFF);
        assert!(matches!(fit(gif, ImageLimits::default()), Err(ImageError::TooLarge)));
    }
}
