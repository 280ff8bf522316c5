//! Turns the named colours of [`crate::style`] into escape sequences for this terminal.

use std::fmt::Write;

use ratatui::style::{Color, Modifier, Style};

/// The kind of background that the terminal has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Background {
    Dark,
    Light,
}

impl Background {
    /// Reads a terminal's answer to the background query, such as `rgb:ffff/ffff/dddd`.
    pub fn from_report(report: &str) -> Option<Self> {
        let channel = |hex: &str| u8::from_str_radix(hex.get(..2)?, 16).ok().map(f32::from);
        let mut channels = report.split_once(':')?.1.split('/').map(channel);
        let luma = 0.299 * channels.next()?? + 0.587 * channels.next()?? + 0.114 * channels.next()??;
        Some(if luma > 128.0 { Self::Light } else { Self::Dark })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Depth {
    None,
    Basic,
    Indexed,
    True,
}

/// What is known of the terminal's colours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Palette {
    depth: Depth,
    /// The background according to `MCODE_THEME`, the config and the terminal. The first that is known counts.
    forced: Option<Background>,
    pub chosen: Option<Background>,
    pub reported: Option<Background>,
}

impl Palette {
    pub fn from_env() -> Self {
        let var = |name| std::env::var(name).unwrap_or_default();
        let depth = match (var("TERM").as_str(), var("COLORTERM").as_str()) {
            _ if !var("NO_COLOR").is_empty() => Depth::None,
            (_, "truecolor" | "24bit") => Depth::True,
            ("linux" | "ansi" | "vt100" | "vt220", _) => Depth::Basic,
            _ => Depth::Indexed,
        };
        let forced = match var("MCODE_THEME").to_lowercase().as_str() {
            "dark" => Some(Background::Dark),
            "light" => Some(Background::Light),
            _ => None,
        };
        Self { depth, forced, chosen: None, reported: None }
    }

    /// Until this is known, the terminal's own sixteen colours are used and no row is tinted.
    fn background(&self) -> Option<Background> {
        self.forced.or(self.chosen).or(self.reported)
    }

    /// Whether an answer to the background query could change anything.
    pub fn wants_background(&self) -> bool {
        self.forced.or(self.reported).is_none() && matches!(self.depth, Depth::Indexed | Depth::True)
    }

    /// The parameters of the sequence that selects `style`, each after a semicolon.
    pub fn parameters(&self, style: Style) -> String {
        let mut codes = String::new();
        let modifiers = [
            (Modifier::BOLD, ";1"),
            (Modifier::ITALIC, ";3"),
            (Modifier::UNDERLINED, ";4"),
            (Modifier::REVERSED, ";7"),
            (Modifier::CROSSED_OUT, ";9"),
        ];
        codes.extend(modifiers.iter().filter(|(it, _)| style.add_modifier.contains(*it)).map(|(_, code)| *code));
        if let Some(color) = style.fg {
            self.foreground(color, &mut codes);
        }
        codes.extend(style.bg.and_then(|color| self.tint(color)));
        codes
    }

    fn foreground(&self, color: Color, codes: &mut String) {
        const FAINT: u8 = 2;
        let (basic, on_dark, on_light) = match color {
            Color::Red => (31, 210, 160),
            Color::Green => (32, 114, 28),
            Color::Yellow => (33, 179, 130),
            Color::Blue => (34, 111, 26),
            Color::Magenta => (35, 176, 127),
            Color::Cyan => (36, 80, 30),
            Color::Gray => (FAINT, 246, 242),
            Color::DarkGray => (FAINT, 241, 247),
            // Only the user's status command asks for an exact colour.
            Color::Indexed(index) if self.depth >= Depth::Indexed => return *codes += &format!(";38;5;{index}"),
            Color::Rgb(r, g, b) if self.depth >= Depth::Indexed => return *codes += &format!(";38;2;{r};{g};{b}"),
            _ => return,
        };
        let _ = match (self.depth, self.background()) {
            (Depth::None, _) if basic != FAINT => Ok(()),
            (Depth::None | Depth::Basic, _) | (_, None) => write!(codes, ";{basic}"),
            (_, Some(Background::Dark)) => write!(codes, ";38;5;{on_dark}"),
            (_, Some(Background::Light)) => write!(codes, ";38;5;{on_light}"),
        };
    }

    fn tint(&self, color: Color) -> Option<&'static str> {
        use Background::{Dark, Light};
        Some(match (self.depth, self.background()?, color) {
            (Depth::None | Depth::Basic, ..) => return None,
            (Depth::True, Dark, Color::Green) => ";48;2;26;54;36",
            (Depth::True, Dark, Color::Red) => ";48;2;66;32;34",
            (Depth::True, Light, Color::Green) => ";48;2;220;248;226",
            (Depth::True, Light, Color::Red) => ";48;2;255;230;228",
            (_, Light, Color::Green) => ";48;5;194",
            (_, Light, Color::Red) => ";48;5;224",
            // The darkest green and red of the 256 are too loud behind text.
            (_, Dark, Color::Green | Color::Red) => return None,
            (_, Dark, _) => ";48;5;236",
            (_, Light, _) => ";48;5;254",
        })
    }
}
