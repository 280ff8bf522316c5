//! A session's config options, in the shape that the interface uses.

use mcode_protocol::v2::{
    SessionConfigKind, SessionConfigOption, SessionConfigSelectOption, SessionConfigSelectOptions,
};

use super::Chat;

/// The setting that says what may run without asking, and its values.
pub mod mode {
    pub const ID: &str = "mode";
    pub const ASK: &str = "ask";
    pub const AUTO: &str = "auto";
    pub const PLAN: &str = "plan";
    pub const FULL: &str = "full";
}

/// Something that has one of a few values, such as the model.
#[derive(Clone)]
pub struct Setting {
    pub id: String,
    /// The id of one of `values`.
    pub current: String,
    pub values: Vec<Value>,
}

#[derive(Clone)]
pub struct Value {
    pub id: String,
    pub name: String,
    pub description: String,
}

impl Setting {
    fn from_option(option: SessionConfigOption) -> Option<Self> {
        let SessionConfigKind::Select(select) = option.kind else { return None };
        let options = match select.options {
            SessionConfigSelectOptions::Ungrouped(options) => options,
            SessionConfigSelectOptions::Grouped(groups) => groups.into_iter().flat_map(|it| it.options).collect(),
            _ => Vec::new(),
        };
        let value = |it: SessionConfigSelectOption| Value {
            id: it.value.to_string(),
            name: it.name,
            description: it.description.unwrap_or_default(),
        };
        let values = options.into_iter().map(value).collect();
        Some(Self { id: option.config_id.to_string(), current: select.current_value.to_string(), values })
    }
}

impl Chat {
    /// Takes the options that the engine has reported. While a switch is unanswered, its word on the mode is old.
    pub fn set_settings(&mut self, options: Vec<SessionConfigOption>) {
        let shown = self.mode().to_owned();
        self.settings = options.into_iter().filter_map(Setting::from_option).collect();
        if self.switches > 0 { self.show_mode(&shown) } else { self.remember_usual_mode() }
    }

    pub fn setting(&self, id: &str) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.id == id)
    }

    /// The name of a setting's current value.
    pub fn value_name(&self, id: &str) -> Option<&str> {
        let setting = self.setting(id)?;
        Some(setting.values.iter().find(|value| value.id == setting.current).map_or(&setting.current, |it| &it.name))
    }

    /// One of [`mode`]'s values.
    pub fn mode(&self) -> &str {
        self.setting(mode::ID).map_or("", |setting| &setting.current)
    }

    /// Changes only what is shown, ahead of the engine's word.
    pub fn show_mode(&mut self, value: &str) {
        if let Some(setting) = self.settings.iter_mut().find(|setting| setting.id == mode::ID) {
            setting.current = value.to_owned();
        }
        self.remember_usual_mode();
    }

    fn remember_usual_mode(&mut self) {
        match self.mode() {
            mode::ASK => self.usual_mode = mode::ASK.into(),
            mode::AUTO => self.usual_mode = mode::AUTO.into(),
            _ if self.usual_mode.is_empty() => self.usual_mode = mode::AUTO.into(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_answer_does_not_undo_a_later_switch() {
        let report =
            |value| vec![SessionConfigOption::select(mode::ID, "Mode", value, Vec::<SessionConfigSelectOption>::new())];
        let mut chat = Chat::default();
        chat.set_settings(report(mode::AUTO));
        chat.show_mode(mode::FULL);
        chat.switches = 1;
        chat.set_settings(report(mode::PLAN));
        assert_eq!(chat.mode(), mode::FULL);
        chat.switches = 0;
        chat.set_settings(report(mode::ASK));
        assert_eq!(chat.mode(), mode::ASK);
    }
}
