//! Translates a message of the engine, which is often put together from a problem, its cause and some advice.
//!
//! A message that fits no template is cut at a seam, and its parts are translated. So each clause needs one
//! translation, however it is combined. Words that the catalog does not know, such as a provider's, stay as they are.

use std::fmt::Display;

use crate::catalog::Catalog;
use crate::template::{Template, fill};

/// A placeholder whose name ends in this holds another message, which is translated too.
const NESTED_MESSAGE: &str = "cause";
/// The most parts of one line that are looked up, which bounds both the time and the nesting.
const MAX_LOOKUPS: usize = 100;
/// What stands between two clauses. The loosest seam comes first.
const SEAMS: [Seam; 2] = [Seam { english: "; ", chinese: "；" }, Seam { english: ": ", chinese: "：" }];
const FULL_STOP: Seam = Seam { english: ".", chinese: "。" };
const SPACE: Seam = Seam { english: " ", chinese: "" };

#[derive(Clone, Copy)]
struct Seam {
    english: &'static str,
    chinese: &'static str,
}

pub(crate) struct Translator<'a> {
    catalog: &'a Catalog,
    lookups_left: usize,
}

impl<'a> Translator<'a> {
    pub(crate) fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, lookups_left: MAX_LOOKUPS }
    }

    /// Returns `None` if no part of `message` has a translation.
    pub(crate) fn message(&mut self, message: &str) -> Option<String> {
        self.lookups_left = self.lookups_left.checked_sub(1)?;
        if let Some(translation) = self.catalog.exact(message) {
            return Some(translation.to_owned());
        }
        // A value with a seam in it has probably swallowed another clause, so such a match is the last resort.
        self.by_template(message, |value| !has_seam(value))
            .or_else(|| self.by_parts(message))
            .or_else(|| self.by_template(message, |_| true))
    }

    fn by_template(&mut self, message: &str, may_be_value: fn(&str) -> bool) -> Option<String> {
        let catalog = self.catalog;
        catalog.templates_for(message).find_map(|english| {
            let template = Template::parse(english);
            let found: Vec<_> = template.names().zip(template.values_in(message)?).collect();
            if !found.iter().all(|(name, value)| name.ends_with(NESTED_MESSAGE) || may_be_value(value)) {
                return None;
            }
            let mut values = Vec::new();
            for (name, value) in found {
                let translation = if name.ends_with(NESTED_MESSAGE) { self.message(value) } else { None };
                values.push((name, translation.unwrap_or_else(|| value.to_owned())));
            }
            let values: Vec<_> = values.iter().map(|(name, value)| (*name, value as &dyn Display)).collect();
            Some(fill(catalog.exact(english)?, &values))
        })
    }

    fn by_parts(&mut self, message: &str) -> Option<String> {
        if message.contains('\n') {
            return self.by_lines(message);
        }
        self.with_note(message)
            .or_else(|| self.by_sentences(message))
            .or_else(|| SEAMS.into_iter().find_map(|seam| self.at_seam(message, seam)))
    }

    fn by_lines(&self, message: &str) -> Option<String> {
        // An indented line is data, such as a command that the user is asked to approve.
        let translate = |line: &str| {
            let translation = if line.starts_with([' ', '\t']) { None } else { Self::new(self.catalog).message(line) };
            translation.unwrap_or_else(|| line.to_owned())
        };
        let translation = message.split('\n').map(translate).collect::<Vec<_>>().join("\n");
        (translation != message).then_some(translation)
    }

    /// Translates `STATEMENT (NOTE)`.
    fn with_note(&mut self, message: &str) -> Option<String> {
        let (statement, note) = message.strip_suffix(')')?.rsplit_once(" (")?;
        match (self.message(statement), self.clause(note)) {
            (None, None) => None,
            (first, second) => {
                Some(format!("{}（{}）", first.as_deref().unwrap_or(statement), second.as_deref().unwrap_or(note)))
            }
        }
    }

    fn by_sentences(&mut self, message: &str) -> Option<String> {
        let Some(end) = find_outside_code(message, ". ") else {
            return Some(join(&self.clause(message.strip_suffix('.')?)?, FULL_STOP, ""));
        };
        let sentence = &message[..=end];
        let rest = &message[end + ". ".len()..];
        match (self.clause(sentence), self.clause(rest)) {
            (None, None) => None,
            (first, second) => {
                Some(join(first.as_deref().unwrap_or(sentence), SPACE, second.as_deref().unwrap_or(rest)))
            }
        }
    }

    fn at_seam(&mut self, message: &str, seam: Seam) -> Option<String> {
        let (left, right) = message.split_at(find_outside_code(message, seam.english)?);
        let right = &right[seam.english.len()..];
        match (self.clause(left), self.clause(right)) {
            (None, None) => None,
            (first, second) => Some(join(first.as_deref().unwrap_or(left), seam, second.as_deref().unwrap_or(right))),
        }
    }

    /// As [`Self::message`], but a single word is left alone, since it is more likely a name than a clause.
    fn clause(&mut self, text: &str) -> Option<String> {
        if text.contains(' ') { self.message(text) } else { None }
    }
}

/// Puts `seam` between two texts. Between words that are still English, it stays English too.
fn join(left: &str, seam: Seam, right: &str) -> String {
    let is_chinese = |character: char| !character.is_ascii();
    let ends_in_chinese = left.ends_with(is_chinese);
    let touches_chinese = ends_in_chinese || right.starts_with(is_chinese);
    [left, if touches_chinese { seam.chinese } else { seam.english }, right].concat()
}

fn has_seam(text: &str) -> bool {
    ["\n", "; ", ": ", ". ", " ("].iter().any(|seam| text.contains(seam))
}

/// The position of the first `seam` that is not between backticks.
fn find_outside_code(text: &str, seam: &str) -> Option<usize> {
    let mut is_in_code = false;
    text.char_indices().find_map(|(index, character)| {
        is_in_code ^= character == '`';
        (!is_in_code && text[index..].starts_with(seam)).then_some(index)
    })
}

#[cfg(test)]
mod tests {
    use crate::catalog::CHINESE;

    #[test]
    fn clauses_are_translated_however_they_are_combined() {
        let cases = [
            (
                "provider `x` refused the key (HTTP 401): Bad key: no. Go away; check the API key in KEY (tried 2 times)",
                "服务商 `x` 拒绝了密钥（HTTP 401）：Bad key: no. Go away；请检查 KEY 中的 API 密钥（已尝试 2 次）",
            ),
            (
                "no model `a` in provider `b`; run `mcode provider list`\nNothing was saved.",
                "服务商 `b` 没有模型 `a`；请运行 `mcode provider list`\n没有保存任何内容。",
            ),
            ("cannot read a: b: Permission denied (os error 13)", "无法读取 a：b：权限不足（os error 13）"),
            ("no session `a; b`; run `c`", "没有会话 `a; b`；请运行 `c`"),
            ("Brings:\n  a; try again", "包含：\n  a; try again"),
            ("make: failed; echo (done). Fine.", "make: failed; echo (done). Fine."),
        ];
        for (english, chinese) in cases {
            assert_eq!(CHINESE.message(english), chinese);
        }
    }

    #[test]
    fn a_message_of_nothing_but_seams_comes_back_whole() {
        for seam in ["a; b: c. (d) ", "cannot read a: ", "x\n"] {
            let message = seam.repeat(4000 / seam.len());
            assert!(CHINESE.message(&message).ends_with(seam));
        }
    }
}
