//! The deny and ask rules that a sandboxed command took out of a project's rule file, as by a switch of branch.
//!
//! They stay in force until the user lets them go, or until the file has them again.

use std::io;
use std::path::{Path, PathBuf};

use mcode_config::{ConfigError, Paths, read_user_json};
use mcode_host::path::resolve;
use mcode_host::{atomic, content_hash, platform};
use serde::{Deserialize, Serialize};

use crate::rules::{Effect, Rule};

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct HeldRule {
    /// As the file spelled it.
    pub rule: String,
    denies: bool,
}

impl HeldRule {
    fn of(rule: &Rule) -> Self {
        Self { rule: rule.to_string(), denies: rule.effect == Effect::Deny }
    }

    pub fn effect(&self) -> Effect {
        if self.denies { Effect::Deny } else { Effect::Ask }
    }
}

/// What is held for the rule file of one folder.
pub(super) struct Held {
    pub path: PathBuf,
}

impl Held {
    pub fn of(paths: &Paths, folder: &Path) -> Self {
        let name = content_hash(resolve(folder).as_os_str().as_encoded_bytes());
        Self { path: paths.state.join("held-rules").join(name).with_extension("json") }
    }

    fn read(&self) -> Result<Vec<HeldRule>, ConfigError> {
        Ok(read_user_json(&self.path)?.unwrap_or_default())
    }

    pub fn add(&self, rules: &[Rule]) -> io::Result<()> {
        let mut held = self.read().map_err(io::Error::other)?;
        for rule in rules.iter().filter(|rule| rule.effect != Effect::Allow).map(HeldRule::of) {
            if !held.contains(&rule) {
                held.push(rule);
            }
        }
        self.write(&held)
    }

    /// The held rules that are not among `shipped`. The others are no longer held.
    pub fn beyond(&self, shipped: &[Rule]) -> Result<Vec<HeldRule>, ConfigError> {
        let shipped: Vec<_> = shipped.iter().map(HeldRule::of).collect();
        self.keep_only(|rule| !shipped.contains(rule))
    }

    pub fn keep_only(&self, keeps: impl Fn(&HeldRule) -> bool) -> Result<Vec<HeldRule>, ConfigError> {
        let mut held = self.read()?;
        let count = held.len();
        held.retain(keeps);
        if held.len() < count {
            self.write(&held).map_err(|source| ConfigError::Unreadable { path: self.path.clone(), source })?;
        }
        Ok(held)
    }

    fn write(&self, held: &[HeldRule]) -> io::Result<()> {
        if held.is_empty() {
            return atomic::remove_if_present(&self.path);
        }
        platform::create_private_dir(self.path.parent().unwrap_or(&self.path))?;
        atomic::write_private(&self.path, &serde_json::to_vec_pretty(held)?)
    }
}
