//! Themes: the colour of each [`Role`], on a dark and on a light background.

mod built_in;
pub mod files;

pub use mcode_protocol::ext::ui::Theme as Appearance;

use crate::style::Role;
use crate::terminal::Background;

pub const DEFAULT: &str = "default";

/// `0xRRGGBB`.
pub type Rgb = u32;

/// A theme's colours for one background.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Form([Option<Rgb>; Role::ALL.len()]);

impl Form {
    fn get(&self, role: Role) -> Option<Rgb> {
        self.0[role as usize].or_else(|| self.get(role.follows()?))
    }
}

/// A form for each [`Background`]. Whatever is missing is the default theme's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Colors(pub [Option<Form>; 2]);

impl Colors {
    /// Nothing leaves the colour to the terminal.
    pub fn get(&self, role: Role, background: Background) -> Option<Rgb> {
        let own = self.0[background as usize].and_then(|form| form.get(role));
        own.or_else(|| built_in::default_form(background).get(role))
    }

    /// The background to assume of a terminal that does not tell. The default theme needs none.
    pub fn likely_background(&self) -> Option<Background> {
        [Background::Dark, Background::Light].into_iter().find(|it| self.0[*it as usize].is_some())
    }
}

#[derive(Clone)]
pub struct Theme {
    /// In lower case.
    pub name: String,
    pub summary: String,
    pub colors: Colors,
}

impl Theme {
    pub fn built_in() -> impl Iterator<Item = Self> {
        built_in::themes()
    }
}

/// What the terminal is asked to show.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scheme {
    pub colors: Colors,
    pub appearance: Appearance,
}
