//! The text being written, with the images and large pastes in it.
//!
//! In the editor's text, each attachment is one *placeholder* character from a private-use range, which is drawn as a
//! tag such as `[Image #1]`. So the editor moves over it, deletes it and restores it as a whole, with no special code.

use std::rc::Rc;

use mcode_client::{image_tag, plain_text};
use mcode_language::t;
use mcode_protocol::v2::ContentBlock;
use ratatui::text::Span;

use super::image::Image;
use super::vim::Vim;
use crate::editor::{Editor, EditorView};
use crate::text::span;
use crate::{input_method, style};

const FIRST_PLACEHOLDER: u32 = 0x10_F000;
const MAX_ATTACHMENTS: usize = 4000;
/// A paste with more lines or bytes than these becomes an attachment.
const MAX_INLINE_PASTE_LINES: usize = 10;
const MAX_INLINE_PASTE_BYTES: usize = 2000;

enum Attachment {
    Paste { text: String, tag: String },
    Image { image: Rc<Image>, number: usize },
}

#[derive(Default)]
pub struct Draft {
    /// The text, in which attachments are single characters.
    pub editor: Editor,
    /// Each draft has its own, since what Vim has yanked may hold this draft's placeholders.
    pub vim: Vim,
    attachments: Vec<Attachment>,
}

impl Draft {
    /// Whether nothing is typed.
    pub fn is_empty(&self) -> bool {
        self.editor.text().is_empty()
    }

    /// Inserts a typed character. An input method's form of `/`, `!` or `@` becomes that mark where it starts
    /// something.
    pub fn type_character(&mut self, typed: char) {
        let before = &self.editor.text()[..self.editor.caret()];
        self.editor.insert(&input_method::for_draft(before, typed).to_string());
    }

    /// Turns a backslash before the caret into a line break. Returns `false` if there is none.
    ///
    /// A shell command keeps the backslash, since it means the same there.
    pub fn continue_line(&mut self) -> bool {
        let caret = self.editor.caret();
        if !self.editor.text()[..caret].ends_with('\\') {
            return false;
        }
        let start = if self.editor.text().starts_with('!') { caret } else { caret - 1 };
        self.editor.replace(start..caret, "\n");
        true
    }

    /// Inserts `text`, as a tag if it is large.
    pub fn paste(&mut self, text: &str) {
        let lines = text.lines().count();
        let is_small = lines <= MAX_INLINE_PASTE_LINES && text.len() <= MAX_INLINE_PASTE_BYTES;
        if is_small || self.attachments.len() >= MAX_ATTACHMENTS {
            return self.editor.insert(text);
        }
        let tag = match lines {
            ..=1 => t!("[Pasted {count} characters]", count = text.chars().count()),
            _ => t!("[Pasted {count} lines]", count = lines),
        };
        let placeholder = self.add_attachment(Attachment::Paste { text: text.to_owned(), tag });
        self.editor.insert(&placeholder);
    }

    pub fn attach(&mut self, image: Image) {
        let placeholder = self.add_image(image);
        self.editor.insert(&placeholder);
    }

    /// Puts a prompt that was sent or queued before what is typed now.
    pub fn prepend(&mut self, prompt: &[ContentBlock]) {
        let mut text = plain_text(prompt);
        for (index, image) in prompt.iter().filter_map(Image::from_block).enumerate() {
            let tag = image_tag(index + 1);
            let placeholder = self.add_image(image);
            text = if text.contains(&tag) { text.replacen(&tag, &placeholder, 1) } else { text + &placeholder };
        }
        let separator = if self.is_empty() || text.is_empty() { "" } else { "\n" };
        self.editor.set_text(&[&text, separator, self.editor.text()].concat());
    }

    /// Replaces the text with an edited copy of [`Draft::text`]. Each image stays wherever its tag now is.
    pub fn replace_text(&mut self, text: &str) {
        let mut text = text.to_owned();
        for (index, placeholder) in self.editor.text().chars().filter(|c| self.image(*c).is_some()).enumerate() {
            text = text.replacen(&image_tag(index + 1), &placeholder.to_string(), 1);
        }
        self.editor.set_text(&text);
    }

    /// Returns the text as it will be sent, with pastes in full and with a numbered tag for each image.
    pub fn text(&self) -> String {
        let mut text = String::new();
        let mut images = 0;
        for c in self.editor.text().chars() {
            match self.attachment(c) {
                None => text.push(c),
                Some(Attachment::Paste { text: pasted, .. }) => text += pasted,
                Some(Attachment::Image { .. }) => {
                    images += 1;
                    text += &image_tag(images);
                }
            }
        }
        text
    }

    /// Returns one text block, followed by the images.
    pub fn to_prompt(&self) -> Vec<ContentBlock> {
        let images = self.images().map(|image| image.to_block());
        std::iter::once(self.text().trim_end().into()).chain(images).collect()
    }

    pub fn images(&self) -> impl Iterator<Item = &Rc<Image>> {
        self.editor.text().chars().filter_map(|c| self.image(c))
    }

    /// The image whose tag the caret touches.
    pub fn image_at_caret(&self) -> Option<&Rc<Image>> {
        let (before, after) = self.editor.text().split_at(self.editor.caret());
        before.chars().next_back().into_iter().chain(after.chars().next()).find_map(|c| self.image(c))
    }

    pub fn view(&self, width: usize, height: usize) -> EditorView {
        let selected = self.vim.selected(&self.editor);
        self.editor.view_selecting(selected, width, height, &|grapheme| tag_for(&self.attachments, grapheme))
    }

    /// Moves the caret down by `rows`, or up if it is negative. Returns `false` if that would leave the text.
    pub fn move_caret_by_rows(&mut self, rows: isize, width: usize) -> bool {
        self.editor.move_caret_by_rows(rows, width, &|grapheme| tag_for(&self.attachments, grapheme))
    }

    /// Stores `image`, and returns its placeholder.
    fn add_image(&mut self, image: Image) -> String {
        let number = self.attachments.iter().filter(|it| matches!(it, Attachment::Image { .. })).count() + 1;
        self.add_attachment(Attachment::Image { image: Rc::new(image), number })
    }

    /// Stores `attachment`, and returns its placeholder.
    fn add_attachment(&mut self, attachment: Attachment) -> String {
        let placeholder = char::from_u32(FIRST_PLACEHOLDER + self.attachments.len() as u32);
        self.attachments.push(attachment);
        placeholder.map(String::from).unwrap_or_default()
    }

    fn attachment(&self, placeholder: char) -> Option<&Attachment> {
        attachment(&self.attachments, placeholder)
    }

    /// Returns the image that `c` is the placeholder of.
    fn image(&self, c: char) -> Option<&Rc<Image>> {
        match self.attachment(c)? {
            Attachment::Image { image, .. } => Some(image),
            Attachment::Paste { .. } => None,
        }
    }
}

/// Returns the attachment that `c` is the placeholder of, or `None` for an ordinary character.
fn attachment(attachments: &[Attachment], c: char) -> Option<&Attachment> {
    attachments.get(u32::from(c).checked_sub(FIRST_PLACEHOLDER)? as usize)
}

/// Returns the tag to draw in place of `grapheme`, if that is a placeholder.
fn tag_for(attachments: &[Attachment], grapheme: &str) -> Option<Span<'static>> {
    let tag = match attachment(attachments, grapheme.chars().next()?)? {
        Attachment::Paste { tag, .. } => tag.clone(),
        Attachment::Image { number, .. } => image_tag(*number),
    };
    Some(span(tag, style::ACCENT))
}
