//! The theme in use. If it comes from the user's files, edits to them take effect while mcode runs.

use std::path::Path;

use mcode_language::t;

use super::App;
use crate::format;
use crate::theme::files::ThemeFiles;
use crate::theme::{self, Scheme, Theme, ThemeColors};

#[derive(Default)]
pub struct ActiveTheme {
    pub name: String,
    /// The colours that the settings ask for.
    configured: Scheme,
    /// The colours that the `/theme` list is showing in their place, while it is open.
    pub preview: Option<Scheme>,
    /// The problems with theme files that the user has been warned of, so that no warning is repeated.
    reported_problems: Vec<String>,
    /// The theme files as they were when last read. `None` for a built-in theme, which needs none.
    files: Option<ThemeFiles>,
}

impl ActiveTheme {
    /// Returns the colours to draw with now.
    pub fn scheme(&self) -> Scheme {
        self.preview.unwrap_or(self.configured)
    }
}

pub fn unknown_theme_message(name: &str, folder: &Path) -> String {
    t!(
        "There is no theme `{name}`, built in or in {folder}; /theme lists them",
        name = name,
        folder = format::home_relative(folder)
    )
}

impl App {
    /// Switches to the theme that the settings name. For a built-in theme, no file is read.
    pub(super) fn load_theme(&mut self) {
        let name = self.settings.theme_name.clone().unwrap_or_else(|| theme::DEFAULT_NAME.into());
        self.theme.configured.appearance = self.settings.theme;
        if name == self.theme.name {
            return;
        }
        let built_in = Theme::built_in().find(|theme| theme.name == name).map(|theme| theme.colors);
        self.theme.name = name;
        self.theme.configured.colors = built_in.unwrap_or_default();
        self.theme.files = None;
        if built_in.is_none() {
            self.load_theme_from_files(ThemeFiles::list(&self.options.themes_folder));
        }
    }

    /// Call this before each frame. Edits are looked for only then, so that an idle interface never wakes.
    pub(super) fn reload_theme_if_edited(&mut self) {
        let Some(known_files) = &self.theme.files else { return };
        let files = ThemeFiles::list(&self.options.themes_folder);
        if files != *known_files {
            self.load_theme_from_files(files);
        }
    }

    fn load_theme_from_files(&mut self, files: ThemeFiles) {
        let (themes, mut problems) = files.load();
        self.theme.files = Some(files);
        let found = themes.into_iter().find(|theme| theme.name == self.theme.name).map(|theme| theme.colors);
        let current = self.theme.configured.colors;
        if found.is_none() && current == ThemeColors::default() {
            problems.push(unknown_theme_message(&self.theme.name, &self.options.themes_folder));
        }
        let mut colors = found.unwrap_or_default();
        if !problems.is_empty() {
            // A file that is broken in the middle of an edit leaves its colours as they were.
            colors.dark = colors.dark.or(current.dark);
            colors.light = colors.light.or(current.light);
        }
        self.theme.configured.colors = colors;
        for problem in problems.iter().filter(|problem| !self.theme.reported_problems.contains(problem)) {
            self.chat.state.transcript.add_warning(problem);
        }
        self.theme.reported_problems = problems;
    }
}
