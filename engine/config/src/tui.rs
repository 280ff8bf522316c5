//! The keys that the terminal interface reads, through the protocol.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TuiConfig {
    /// The background that the colours suit. `auto` asks the terminal. `MCODE_THEME` comes before it.
    pub theme: Theme,
    /// Whether the transcript is in the scrollback or on the alternate screen. `--tui-mode` comes before it.
    pub mode: TuiMode,
    /// The items of the status line, in order. Unknown ids are ignored.
    pub status_line: Option<Vec<String>>,
    pub custom_status_line: Option<CustomStatusLine>,
    pub notifications: Notifications,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Theme {
    #[default]
    Auto,
    Dark,
    Light,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TuiMode {
    #[default]
    Regular,
    Fullscreen,
}

/// A command whose output is the status line's `custom-command` item.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CustomStatusLine {
    /// A command whose output is the status line's `custom-command` item.
    pub command: String,
    /// How long the command may run.
    pub timeout_ms: Option<u64>,
    /// How often it runs again while nothing happens.
    pub interval_seconds: Option<u64>,
    /// In the status line, or on lines of its own.
    pub display: StatusDisplay,
    /// Where a block goes: `above` or `below` the status line.
    pub position: Option<String>,
    /// The most lines that a block shows.
    pub max_lines: Option<u16>,
    /// `ansi` keeps the command's colours.
    pub color_mode: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StatusDisplay {
    #[default]
    Inline,
    Block,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Notifications {
    /// When to tell the terminal that a turn has ended or needs an answer.
    pub when: NotifyWhen,
    /// The escape sequence that tells it.
    pub method: NotifyMethod,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NotifyWhen {
    #[default]
    Unfocused,
    Always,
    Never,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NotifyMethod {
    #[default]
    Auto,
    Osc9,
    Osc777,
    Bel,
}
