//! Hyperlinks to web pages and files.
//!
//! A [`Style`] has no room for an address. So addresses are kept in a table here, and a style carries the number of one
//! as an exact background colour, which nothing else uses. A link then survives wrapping and cutting as a colour does.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ratatui::style::{Color, Style};
use url::Url;

use crate::text::{self, Row};

const MAX_ADDRESS_BYTES: usize = 2000;
/// A full table is emptied. Rows that were made before then lose their links.
const MAX_TARGETS: usize = 4096;
const MAX_LINKS_IN_ROW: usize = 32;
/// A colour has 24 bits.
const NUMBERS: u32 = 1 << 24;

#[derive(PartialEq, Eq, Hash)]
enum Target {
    Page(String),
    /// Absolute, or relative to the session's folder.
    File(PathBuf),
}

#[derive(Default)]
struct Table {
    numbers: HashMap<Rc<Target>, u32>,
    targets: HashMap<u32, Rc<Target>>,
    last_number: u32,
}

thread_local! {
    static TABLE: RefCell<Table> = RefCell::default();
}

/// The style that links text to a web page. It is plain for any other address, and for one with a control character.
pub fn to_page(address: &str) -> Style {
    let is_web = address.starts_with("https://") || address.starts_with("http://");
    let is_safe = address.len() <= MAX_ADDRESS_BYTES && !address.contains(char::is_control);
    if is_web && is_safe { style_for(Target::Page(address.to_owned())) } else { Style::new() }
}

/// The style that links text to a file or a folder.
pub fn to_file(path: impl AsRef<Path>) -> Style {
    let path = path.as_ref();
    if path.as_os_str().len() <= MAX_ADDRESS_BYTES { style_for(Target::File(path.to_owned())) } else { Style::new() }
}

/// The style that links `text` to what it names, if it is a web address or looks like `src/main.rs:12`.
pub fn to_page_or_file(text: &str) -> Style {
    if text.contains("://") {
        return to_page(text);
    }
    let path = text.split([':', '#']).next().unwrap_or_default();
    let has_only_path_characters = path.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c));
    let looks_like_file = path.contains('/') && !path.starts_with("//") && Path::new(path).extension().is_some();
    if has_only_path_characters && looks_like_file { to_file(path) } else { Style::new() }
}

fn style_for(target: Target) -> Style {
    let number = TABLE.with_borrow_mut(|table| {
        if let Some(number) = table.numbers.get(&target) {
            return *number;
        }
        if table.targets.len() >= MAX_TARGETS {
            table.numbers.clear();
            table.targets.clear();
        }
        table.last_number = (table.last_number + 1) % NUMBERS;
        let target = Rc::new(target);
        table.numbers.insert(target.clone(), table.last_number);
        table.targets.insert(table.last_number, target);
        table.last_number
    });
    Style::new().bg(Color::from_u32(number))
}

/// Removes the link from `style`, and returns its address, which is percent-encoded and so safe in an escape sequence.
///
/// `folder` is the session's. It is `None` if the files are not on the terminal's machine, and then they get no links.
pub fn take_address(style: &mut Style, folder: Option<&Path>) -> Option<Url> {
    let Some(Color::Rgb(high, middle, low)) = style.bg else { return None };
    style.bg = None;
    let number = u32::from_be_bytes([0, high, middle, low]);
    match &*TABLE.with_borrow(|table| table.targets.get(&number).cloned())? {
        Target::Page(address) => Url::parse(address).ok(),
        Target::File(path) => Url::from_file_path(folder?.join(path)).ok(),
    }
}

/// Links the web addresses that are written out in `row`. Do this before wrapping it, so that each piece has the link.
pub fn link_addresses(row: Row) -> Row {
    if !row.spans.iter().any(|span| span.content.contains("://")) {
        return row;
    }
    let shown = text::printable(&row.to_string()).into_owned();
    let addresses = find_addresses(&shown).take(MAX_LINKS_IN_ROW);
    addresses.fold(row, |row, address| text::restyle(&row, address.clone(), to_page(&shown[address])))
}

fn find_addresses(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut searched = 0;
    text.match_indices("http").filter_map(move |(start, _)| {
        let rest = &text[start..];
        if start < searched || !(rest.starts_with("http://") || rest.starts_with("https://")) {
            return None;
        }
        // Chinese text follows an address without a space.
        let is_past_end = |c: char| !c.is_ascii_graphic() || "<>\"`".contains(c);
        let mut address = &rest[..rest.find(is_past_end).unwrap_or(rest.len())];
        searched = start + address.len();
        let is_bracketed = address.matches(')').count() > address.matches('(').count();
        address = address.trim_end_matches(|c| ".,:;!?'*]".contains(c) || (is_bracketed && c == ')'));
        Some(start..start + address.len())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_ends_before_the_punctuation_around_it() {
        let text = "(http://a/b), https://c/d_(e). 见https://f/?u=http://g。httpd";
        let found: Vec<_> = find_addresses(text).map(|range| &text[range]).collect();
        assert_eq!(found, ["http://a/b", "https://c/d_(e)", "https://f/?u=http://g"]);
    }
}
