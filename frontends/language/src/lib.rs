//! What mcode says to people, in their language. The code holds the English text, and `zh-CN/*.json` maps it to
//! Chinese.
//!
//! Invariant: only frontends translate, and only when they show a text. JSON, the protocol and what the model reads
//! stay in English.

mod catalog;
mod choice;
mod clauses;
#[cfg(test)]
mod completeness;
mod script;
mod template;

use std::borrow::{Borrow, Cow};

pub use self::choice::{Language, current, read_setting_with, set};
pub use self::script::{chinese_for_script, message_in_chinese};
#[doc(hidden)]
pub use self::template::fill;

/// A text in the user's language.
///
/// `t!("Nothing to review.")` is a `&'static str`, and `t!("Applied {count} files", count = n)` is a `String`.
#[macro_export]
macro_rules! t {
    ($text:literal $(,)?) => {
        $crate::lookup($text)
    };
    ($text:literal, $($name:ident = $value:expr),+ $(,)?) => {{
        $crate::fill($crate::lookup($text), &[$((stringify!($name), &$value as &dyn ::std::fmt::Display)),+])
    }};
}

/// Leaves a text in English, as a `const` needs, and makes the tests ask for its translation. Show it with [`lookup`].
#[macro_export]
macro_rules! marked {
    ($text:literal $(,)?) => {
        $text
    };
}

/// The translation of exactly `text`, or `text` if it has none.
pub fn lookup(text: &str) -> &str {
    match current() {
        Language::English => text,
        Language::Chinese => catalog::CHINESE.exact(text).unwrap_or(text),
    }
}

/// Like [`lookup`], but also translates a message that the engine made from one of the templates in `engine*.json`.
pub fn translate(message: &str) -> Cow<'_, str> {
    match current() {
        Language::English => message.into(),
        Language::Chinese => catalog::CHINESE.message(message),
    }
}

/// Joins the items of a list, for which Chinese has a comma of its own.
pub fn list(items: &[impl Borrow<str>]) -> String {
    items.join(punctuation(", ", "、"))
}

/// The comma between two clauses, with any space after it.
pub fn comma() -> &'static str {
    punctuation(", ", "，")
}

/// The semicolon, with any space after it.
pub fn semicolon() -> &'static str {
    punctuation("; ", "；")
}

fn punctuation(english: &'static str, chinese: &'static str) -> &'static str {
    match current() {
        Language::English => english,
        Language::Chinese => chinese,
    }
}
