//! `tui/keybindings.json`, which gives an action's id a key or a list of keys.

use std::io;
use std::path::Path;

use serde_json::{Map, Value};

use super::{Action, Keymap, binding};
use crate::json_file;

type Changes = Map<String, Value>;

/// MiniMax Code's other actions, by group. The file is shared with it, so these are no mistake.
const PASSED_OVER: [(&str, &str); 7] = [
    ("tui.altScreen", "top bottom halfPageUp halfPageDown lineUp lineDown previousPrompt nextPrompt"),
    ("tui.altScreen", "searchNext searchPrevious searchClose"),
    ("tui.editor", "historyPrevious historyNext jumpBackward jumpForward pageUp pageDown yankPop"),
    ("tui.input", "copy"),
    ("tui.select", "up down pageUp pageDown confirm cancel"),
    ("interaction", "view-plan"),
    ("welcome", "resume-codex"),
];

impl Keymap {
    /// The defaults with the changes in `file`, and a line for each change that was not understood.
    pub fn load(file: &Path) -> (Self, Vec<String>) {
        let mut keymap = Self::default();
        let problems = match read(file) {
            Ok(changes) => keymap.apply(&changes),
            Err(error) => vec![format!("{error}; the default keys are in use")],
        };
        (keymap, problems.iter().map(|problem| format!("{}: {problem}", file.display())).collect())
    }

    fn apply(&mut self, changes: &Changes) -> Vec<String> {
        let mut changed = Vec::new();
        let ours = changes.iter().filter(|(id, _)| !is_passed_over(id));
        ours.filter_map(|(id, keys)| self.bind(id, keys, &mut changed).err()).collect()
    }

    /// A key that is given to one action is taken from the others.
    fn bind(&mut self, id: &str, keys: &Value, changed: &mut Vec<Action>) -> Result<(), String> {
        let action = Action::named(id).ok_or_else(|| format!("no action `{id}`; /hotkeys has them all"))?;
        let keys = keys.as_array().map_or(std::slice::from_ref(keys), Vec::as_slice);
        let no_key = |key| format!("{key} for `{id}` is no key; write it like \"ctrl+o\"");
        let bindings = keys.iter().map(|key| key.as_str().and_then(binding).ok_or_else(|| no_key(key)));
        let bindings = bindings.collect::<Result<Vec<_>, _>>()?;
        for others in &mut self.0 {
            others.retain(|(_, taken)| bindings.iter().all(|(_, chord)| chord != taken));
        }
        if !changed.contains(&action) {
            self.0[action as usize].clear();
            changed.push(action);
        }
        self.0[action as usize].extend(bindings);
        Ok(())
    }
}

fn is_passed_over(id: &str) -> bool {
    let mut ids = PASSED_OVER.iter().flat_map(|(group, names)| names.split(' ').map(move |it| format!("{group}.{it}")));
    ids.any(|it| it.eq_ignore_ascii_case(id.trim()))
}

/// Gives `action` these keys, or with none its default. A file that cannot be read is left alone.
pub fn save(file: &Path, action: Action, keys: &[&str]) -> Result<(), String> {
    let write = || {
        let mut changes = read(file)?;
        changes.retain(|id, _| Action::named(id) != Some(action));
        if !keys.is_empty() {
            changes.insert(action.id().into(), keys.iter().map(|key| key.to_lowercase()).collect());
        }
        json_file::write(file, &changes)
    };
    write().map_err(|error| format!("{}: {error}", file.display()))
}

fn read(file: &Path) -> io::Result<Changes> {
    json_file::read(file).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

    use super::*;

    #[test]
    fn a_good_change_applies_beside_a_bad_one() {
        let mut keymap = Keymap::default();
        let changes = r#"{"Composer.Toggle-Details": ["F2", "Ctrl+T"], "app.exit": "hyper+q", "todo": "f3"}"#;
        let problems = keymap.apply(&serde_json::from_str(changes).unwrap());
        let key = keymap.resolve(KeyEvent::new(KeyCode::Char('t'), KeyModifiers::CONTROL));
        assert!(key.is(Action::Details) && !key.is(Action::Todos));
        assert_eq!((keymap.label(Action::Details), keymap.label(Action::Quit)), ("F2", "Ctrl+D"));
        let quit = r#""hyper+q" for `app.exit` is no key; write it like "ctrl+o""#;
        assert_eq!(problems, [quit, "no action `todo`; /hotkeys has them all"]);
    }
}
