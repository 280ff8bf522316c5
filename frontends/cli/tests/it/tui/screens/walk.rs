//! Looks at a screen, and notes what is cut or still in English.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use mcode_conformance::Scenario;

use crate::tui::Tui;

const ROWS: u16 = 24;
/// The words that stay as they are in Chinese: keys, products, terms, and what is typed.
const KEPT_WORDS: &str = include_str!("kept-words.txt");

/// A language and a width.
#[derive(Clone, Copy)]
pub struct Setting {
    pub is_chinese: bool,
    pub columns: u16,
}

pub struct Walk {
    pub tui: Tui,
    setting: Setting,
    /// Empty in English.
    translations: BTreeMap<String, String>,
    workspace: String,
    /// A slash command has been sent. While it is still in the composer, the menu under that may say the same as its
    /// panel.
    has_sent_command: bool,
    faults: BTreeSet<String>,
}

impl Walk {
    pub fn start(scenario: Scenario, setting: Setting, args: &[&str]) -> (Self, Scenario) {
        let scenario = if setting.is_chinese { scenario.env("LANG", "zh_CN.UTF-8") } else { scenario };
        let tui = Tui::launch(&scenario, Scenario::binary().to_str().unwrap(), args, setting.columns, ROWS);
        let translations = if setting.is_chinese { read_translations() } else { BTreeMap::new() };
        let workspace = scenario.workspace().display().to_string();
        (Self { tui, setting, translations, workspace, has_sent_command: false, faults: BTreeSet::new() }, scenario)
    }

    /// The parts between the placeholders of `english`, or of its translation.
    fn in_language(&self, english: &str) -> Vec<String> {
        let text = self.translations.get(english).map_or(english, String::as_str);
        let parts = text.split('{').map(|part| part.split_once('}').map_or(part, |(_, literal)| literal));
        parts.map(without_layout).collect()
    }

    /// Waits for the screen that says `english`, however that is wrapped, and checks it.
    #[track_caller]
    pub fn see(&mut self, english: &str) -> &mut Self {
        let parts = self.in_language(english);
        let has_sent_command = std::mem::take(&mut self.has_sent_command);
        let mut seen = String::new();
        self.tui.wait_until(&format!("`{}`", parts.join("…")), |screen| {
            seen = screen.to_owned();
            let is_too_early = has_sent_command && screen.lines().any(|row| row.starts_with("› /"));
            // One part alone may be on the screen before, as "Remove" is in the hint for the key that removes.
            let text = without_layout(screen);
            let after_all_parts = parts.iter().try_fold(text.as_str(), |rest, part| Some(rest.split_once(part)?.1));
            !is_too_early && after_all_parts.is_some()
        });
        self.check(english, &seen);
        self
    }

    pub fn send(&mut self, text: &str) -> &mut Self {
        self.has_sent_command = text.starts_with('/');
        self.tui.send(text);
        self
    }

    pub fn type_text(&mut self, text: &str) -> &mut Self {
        self.tui.type_text(text);
        self
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.tui.press(keys);
        self
    }

    /// Presses Esc, and waits for the empty composer.
    #[track_caller]
    pub fn close(&mut self) -> &mut Self {
        self.press("esc").see("? for keys")
    }

    /// Selects each item of a list of several in turn, and checks that it can be read in full.
    #[track_caller]
    pub fn each_item(&mut self) -> &mut Self {
        let mut selected = selected_row(&self.tui.screen());
        let mut visited = BTreeSet::new();
        while visited.insert(selected.clone()) {
            let mut seen = String::new();
            self.tui.press("down").wait_until("the selection to move", |screen| {
                seen = screen.to_owned();
                selected_row(screen) != selected
            });
            selected = selected_row(&seen);
            self.check(&selected, &seen);
        }
        self
    }

    /// Pages down to the end of a text, and checks each page.
    #[track_caller]
    pub fn each_page(&mut self) -> &mut Self {
        while let Some([first, last, total]) = place_in_text(&self.tui.screen())
            && last < total
        {
            let mut seen = String::new();
            self.tui.press("pagedown").wait_until("the next page", |screen| {
                seen = screen.to_owned();
                place_in_text(screen).is_some_and(|[now_first, ..]| now_first > first)
            });
            self.check("a later page", &seen);
        }
        self
    }

    fn check(&mut self, name: &str, screen: &str) {
        let shows_in_full = screen.contains(" ↳ ");
        // The scratch folder's path may wrap anywhere, so the rows that show it are left out.
        let is_of_path = |row: &str| self.workspace.contains(without_layout(row).trim_start_matches('…'));
        let rows: Vec<_> = screen.lines().filter(|row| !is_of_path(row) && !row.contains("scenario-")).collect();
        for row in rows {
            // An item of a list may be cut, since it is shown in full below the list once it is selected.
            let is_item =
                ["┃   ", "┃ › ", "  /", "› /"].iter().any(|start| row.starts_with(start)) && !row.contains('↳');
            let is_selected = row.contains("› ");
            let may_be_cut = is_item && (!is_selected || shows_in_full);
            if self.is_cut(row) && !may_be_cut {
                self.faults.insert(format!("cut, at `{name}`: {row}"));
            }
            let is_whole_row = !row.contains('…');
            if self.setting.is_chinese && is_whole_row && has_english(row) {
                self.faults.insert(format!("English: {}", row.trim_start_matches(['┃', '›', ' '])));
            }
        }
    }

    /// A cut row ends in an ellipsis at the edge of the screen, or has one right before a list's second column.
    fn is_cut(&self, row: &str) -> bool {
        let width: usize = row.chars().map(|c| if c >= '\u{2e80}' { 2 } else { 1 }).sum();
        let is_cut_at_edge = row.ends_with('…') && width + 1 >= self.setting.columns.into();
        is_cut_at_edge || row.contains("…   ") || row.contains("… ✓")
    }

    #[track_caller]
    pub fn finish(self) {
        assert!(self.faults.is_empty(), "\n{}", Vec::from_iter(self.faults).join("\n"));
    }
}

fn read_translations() -> BTreeMap<String, String> {
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("../language/zh-CN").read_dir().unwrap();
    let read = |path| serde_json::from_slice::<BTreeMap<String, String>>(&std::fs::read(path).unwrap()).unwrap();
    files.flat_map(|file| read(file.unwrap().path())).collect()
}

fn without_layout(text: &str) -> String {
    text.chars().filter(|c| !c.is_whitespace() && *c != '┃').collect()
}

fn selected_row(screen: &str) -> String {
    let row = screen.lines().rfind(|row| row.trim_start_matches(['┃', ' ']).starts_with("› ")).unwrap_or_default();
    without_layout(row)
}

/// The first row in view, the last, and how many there are, as the foot of a long text gives them.
fn place_in_text(screen: &str) -> Option<[usize; 3]> {
    let foot = screen.lines().find(|row| row.contains('–') && row.contains("PgDn"))?;
    let numbers: Vec<usize> = foot.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect();
    numbers.try_into().ok()
}

/// Paths, commands, keys and ids have marks or digits in them. Any other word of letters has to be a kept one.
fn has_english(row: &str) -> bool {
    let outside_code = row.split('`').step_by(2);
    let words = outside_code.flat_map(|text| text.split(|c: char| !c.is_ascii_graphic() || "()[]<>|\"".contains(c)));
    words.map(|word| word.trim_end_matches(['.', ',', ':', ';', '?'])).any(|word| {
        let is_word = word.len() > 1 && word.chars().all(|c| c.is_ascii_alphabetic() || c == '\'');
        is_word && !KEPT_WORDS.split_whitespace().any(|kept| kept == word)
    })
}
