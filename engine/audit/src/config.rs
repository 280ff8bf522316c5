//! Tells the entries of a git config that cannot run anything from the rest.
//!
//! This is a list of what is known to be harmless. Git has too many keys that name a program to list those instead.

use std::io;
use std::path::Path;

use mcode_host::git;
use mcode_host::path::resolve;
use mcode_host::text::one_line;
use mcode_sandbox::Confinement;

/// A key a line, in lower case, with `*` for a subsection. Any value is harmless.
const INERT_KEYS: &str = include_str!("inert-keys.txt");
/// Any other scheme makes git run a helper of that name.
const SCHEMES: [&str; 6] = ["file", "git", "git+ssh", "http", "https", "ssh"];
/// Git moves or removes these sections whole, with whatever keys other tools have put in them.
const MOVABLE_SECTIONS: [&str; 3] = ["branch", "remote", "submodule"];

/// What a change to git's config amounts to.
#[derive(Debug, PartialEq)]
pub enum ConfigChange {
    Inert,
    /// Git would fetch from, or push to, a place that it did not before.
    NewAddress,
    /// Says which key is at fault.
    Refused(String),
}

/// One key of a git config, with its value.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Entry {
    section: String,
    subsection: Option<String>,
    name: String,
    /// `None` for a key that stands alone, which means "true".
    value: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Inert,
    Address,
    Unknown,
}

/// Lists the entries of a config. Git itself parses the text, so that it cannot mean one thing to us and another to
/// git.
pub(crate) fn parse(text: &[u8]) -> io::Result<Vec<Entry>> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let mut command = git::plumbing(Path::new("/"));
    command.args(["config", "--file", "-", "--no-includes", "--list", "--null"]);
    let listed = git::output_for_input(&mut command, text)?;
    Ok(String::from_utf8_lossy(&listed).split_terminator('\0').map(Entry::of_listing).collect())
}

impl Entry {
    fn of_listing(listed: &str) -> Self {
        let (key, value) = listed.split_once('\n').map_or((listed, None), |(key, value)| (key, Some(value)));
        let (section, rest) = key.split_once('.').unwrap_or(("", key));
        let (subsection, name) = rest.rsplit_once('.').map_or((None, rest), |(middle, name)| (Some(middle), name));
        Self {
            section: section.to_owned(),
            subsection: subsection.map(str::to_owned),
            name: name.to_owned(),
            value: value.map(str::to_owned),
        }
    }

    pub fn key(&self) -> String {
        let parts = [Some(&self.section), self.subsection.as_ref(), Some(&self.name)];
        one_line(&parts.into_iter().flatten().cloned().collect::<Vec<_>>().join("."), 200)
    }

    /// The entry as a config file spells it.
    pub fn text(&self) -> String {
        let quoted =
            |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
        let subsection = self.subsection.as_deref().map(|name| format!(" {}", quoted(name))).unwrap_or_default();
        let value = self.value.as_deref().map(|value| format!(" = {}", quoted(value))).unwrap_or_default();
        format!("[{}{subsection}]\n\t{}{value}\n", self.section, self.name)
    }

    /// Whether a repository that is new may have this entry.
    pub fn is_harmless(&self, git_dir: &Path, confinement: &Confinement) -> bool {
        self.kind(git_dir, confinement) != Kind::Unknown
    }

    fn kind(&self, git_dir: &Path, confinement: &Confinement) -> Kind {
        let middle = if self.subsection.is_some() { ".*." } else { "." };
        let pattern = format!("{}{middle}{}", self.section, self.name);
        let value = self.value.as_deref().unwrap_or_default();
        let is_one_of = |values: &[&str]| values.contains(&value);
        let is_inert = match pattern.as_str() {
            "branch.*.remote" | "branch.*.pushremote" | "remote.pushdefault" | "checkout.defaultremote"
                if !value.contains(['/', ':', '\\']) =>
            {
                true
            }
            "branch.*.remote" | "branch.*.pushremote" | "remote.*.url" | "remote.*.pushurl" if is_address(value) => {
                return Kind::Address;
            }
            // Without this key, git takes the same address from `.gitmodules`, which commands can write anyway.
            "submodule.*.url" => is_address(value),
            "submodule.*.update" => is_one_of(&["checkout", "merge", "none", "rebase"]),
            "core.worktree" => {
                let folder = resolve(&git_dir.join(value));
                let is_in_workspace = confinement.workspace.iter().any(|root| folder.starts_with(root));
                // A checkout into a git folder would write hooks.
                let is_in_git = folder.iter().any(|name| name.eq_ignore_ascii_case(".git"));
                is_in_workspace && !is_in_git && !confinement.repositories.iter().any(|own| own == git_dir)
            }
            _ => INERT_KEYS.lines().any(|key| key == pattern) || self.section == "advice" || self.section == "color",
        };
        if is_inert { Kind::Inert } else { Kind::Unknown }
    }

    fn is_in_movable_section(&self) -> bool {
        self.subsection.is_some() && MOVABLE_SECTIONS.contains(&self.section.as_str())
    }

    /// Whether the two differ at most in the branch, remote or submodule that they belong to.
    fn is_moved_from(&self, other: &Self) -> bool {
        let is_same_setting = self.section == other.section && self.name == other.name && self.value == other.value;
        self.is_in_movable_section() && is_same_setting
    }
}

/// Whether git takes `value` for a path, or for a URL that one of its own transports handles.
fn is_address(value: &str) -> bool {
    let names_helper = value.split('/').next().is_some_and(|start| start.contains("::") && !start.contains('['));
    let has_known_scheme = value.split_once("://").is_none_or(|(scheme, _)| SCHEMES.contains(&scheme));
    !value.is_empty() && !value.starts_with('-') && !names_helper && has_known_scheme
}

/// Judges the replacement of the config text `old` by `new`, in the git folder `git_dir`.
pub(crate) fn judge(git_dir: &Path, confinement: &Confinement, old: &[u8], new: &[u8]) -> ConfigChange {
    let (Ok(old), Ok(new)) = (parse(old), parse(new)) else {
        return ConfigChange::Refused("git cannot read it".to_owned());
    };
    let kind = |entry: &Entry| entry.kind(git_dir, confinement);
    let refused = |entry: &Entry| ConfigChange::Refused(format!("`{}` is not known to be harmless", entry.key()));

    // The last entry for a key wins, so the unknown ones also have to keep their order.
    let is_fixed = |entry: &&Entry| kind(entry) == Kind::Unknown && !entry.is_in_movable_section();
    let fixed_before: Vec<_> = old.iter().filter(is_fixed).collect();
    let fixed_after: Vec<_> = new.iter().filter(is_fixed).collect();
    if fixed_before != fixed_after {
        let added = fixed_after.iter().find(|entry| !fixed_before.contains(entry));
        let removed = fixed_before.iter().find(|entry| !fixed_after.contains(entry));
        let offending = added.or(removed).or(fixed_after.first()).or(fixed_before.first());
        return offending.map_or(ConfigChange::Inert, |entry| refused(entry));
    }

    let mut change = ConfigChange::Inert;
    for entry in new.iter().filter(|entry| !old.contains(entry)) {
        // A renamed section brings its entries along, under a name that was not there before.
        let is_new_section =
            !old.iter().any(|known| known.section == entry.section && known.subsection == entry.subsection);
        let was_moved = is_new_section && old.iter().any(|known| entry.is_moved_from(known));
        match kind(entry) {
            Kind::Unknown if !was_moved => return refused(entry),
            Kind::Address if !was_moved => change = ConfigChange::NewAddress,
            _ => {}
        }
    }
    change
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const OLD: &str = "[core]\nhooksPath = a\nhooksPath = b\n[remote \"origin\"]\nurl = https://a.test/r\n\
                       [branch \"main\"]\nremote = origin\nsome-editors-key = 1\n";

    fn judged(new: &str) -> ConfigChange {
        let confinement = Confinement { workspace: vec!["/w".into()], ..Confinement::default() };
        judge(Path::new("/w/.git/modules/sub"), &confinement, OLD.as_bytes(), new.as_bytes())
    }

    #[test]
    fn tracking_names_and_renames_are_inert() {
        for added in [
            "[user]\nName = A",
            "[branch \"a.b\"]\nremote = .\nmerge = refs/heads/x",
            "[core]\nworktree = ../../../sub",
        ] {
            assert_eq!(judged(&format!("{OLD}{added}")), ConfigChange::Inert, "{added}");
        }
        assert_eq!(judged(&OLD.replace("main", "trunk").replace("origin", "upstream")), ConfigChange::Inert);
    }

    #[test]
    fn a_new_address_is_told_from_a_program() {
        for added in
            ["[remote \"b\"]\nurl = git@b.test:r", "[remote \"origin\"]\npushurl = /r", "[branch \"x\"]\nremote = ../r"]
        {
            assert_eq!(judged(&format!("{OLD}{added}")), ConfigChange::NewAddress, "{added}");
        }
        for added in [
            "[CORE] FsMonitor = x",
            "[include]\npath = ../x",
            "[includeIf \"onbranch:main\"]\npath = x",
            "[remote \"b\"]\nurl = ext::sh -c x",
            "[remote \"b\"]\nurl = helper://x",
            "[remote.origin]\nuploadpack = x",
            "[branch \"main\"]\nremote = ext::x",
            "[branch \"main\"]\nmergeoptions = -s x",
            "[submodule \"s\"]\nupdate = !x",
            "[core]\nworktree = /home",
            "[core]\nworktree = ../..",
            "[user]\nname = \"a\n[core]\npager = x\"",
        ] {
            assert!(matches!(judged(&format!("{OLD}{added}")), ConfigChange::Refused(_)), "{added}");
        }
        for changed in [OLD.replace("hooksPath = b\n", ""), OLD.replace("a\nhooksPath = b", "b\nhooksPath = a")] {
            assert_eq!(judged(&changed), ConfigChange::Refused("`core.hookspath` is not known to be harmless".into()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn git_reads_an_entry_back_as_it_was_written(subsection in "[a \"\\\\\\].#]{1,8}", value in "[a \"\\\\\n\t;#\\[中]{0,12}") {
            let entry = Entry { section: "branch".into(), subsection: Some(subsection), name: "description".into(), value: Some(value) };
            prop_assert_eq!(parse(entry.text().as_bytes()).unwrap(), [entry]);
        }
    }
}
