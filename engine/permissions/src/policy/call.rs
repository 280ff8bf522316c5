//! Judges one tool call: each thing that it would access gets a verdict, and the strictest one wins.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::ops::Deref;
use std::path::Path;

use mcode_agent::{Access, Intent, PermissionHint, ToolRequest};
use mcode_host::text::one_line;
use mcode_net::{Destination, Site};
use mcode_sandbox::Enforcement;
use url::Url;

use super::{Policy, Verdict, ask_every_time, ask_offering};
use crate::Mode;
use crate::command::{CommandLine, Dialect, SimpleCommand};
use crate::layout::is_env_file;
use crate::question::Question;
use crate::rules::{Effect, ResolvedPath, Rule, rule_for_command, rule_for_path};

const REFUSED_IN_PLAN_MODE: &str = "Plan mode changes nothing. Finish the plan and present it instead.";

/// One tool call, with everything that its verdict depends on.
pub(crate) struct CallToJudge<'a> {
    pub policy: &'a Policy,
    pub mode: Mode,
    pub request: &'a ToolRequest,
    /// What this system's sandbox can enforce. It is `None` unless the call has a command that is meant to run there.
    pub enforcement: Option<&'a Enforcement>,
    pub dialect: Dialect,
    /// If a command that only reads the workspace may run without a sandbox, the `PATH` that it would have.
    pub path_for_reads: Option<&'a OsStr>,
}

impl CallToJudge<'_> {
    /// The strictest of the verdicts of a hook, of the rules on the whole tool, and on each access of `intent`.
    pub fn judge(&self, intent: &Intent) -> Verdict {
        // The call before this one may have changed where a link leads.
        self.policy.folder_cache.clear();
        let by_hook = match &self.request.permission_hint {
            Some(PermissionHint::Ask { reason }) => ask_every_time(format!("A hook asks: {reason}")),
            _ => Verdict::Allow,
        };
        let tool_names = || self.request.alias.iter().chain([&self.request.tool]);
        let by_tool_name = self.restriction(|rule| {
            tool_names().any(|name| rule.matches_tool(name))
                || rule.matches_named(&self.request.tool, &self.request.arguments)
        });
        intent.access.iter().map(|access| self.judge_access(access)).fold(by_hook.and(by_tool_name), Verdict::and)
    }

    /// Combines the verdict of the deny and ask rules with that of the mode and the allow rules.
    ///
    /// Both are worked out even when a rule asks anyway, so that the question lists all that a yes would allow.
    pub(super) fn judge_access(&self, access: &Access) -> Verdict {
        let bases = &self.policy.bases;
        match access {
            Access::Read(path) => {
                let target = bases.resolve(path);
                self.restriction(|rule| rule.matches_read(&target)).and(self.judge_read(&target))
            }
            Access::Change(change) => {
                let target = bases.resolve(&change.path);
                let by_mode = self.deny_in_plan_mode(self.judge_write(&target));
                self.restriction(|rule| rule.matches_write(&target)).and(by_mode)
            }
            Access::Command { line: text, leave_sandbox } => {
                let line = LazyCell::new(|| CommandLine::parse_as(text, self.dialect));
                let by_rule = self.restriction(|rule| rule.inspects_commands() && rule.may_match_line(&line, bases));
                let by_mode = self.judge_command(&line, leave_sandbox.as_deref());
                let by_mode = if leave_sandbox.is_some() { self.deny_in_plan_mode(by_mode) } else { by_mode };
                by_rule.and(self.deny_unwritable_worktree(text, &line)).and(by_mode)
            }
            Access::Network(address) => self.judge_url(address),
            Access::ExternalTool { tool, read_only } => {
                let by_rule = self.restriction(|rule| rule.matches_tool(tool));
                if *read_only {
                    return by_rule;
                }
                let effect = "This tool may change things, outside any sandbox.";
                by_rule.and(self.deny_in_plan_mode(self.judge_tool(tool, effect)))
            }
            Access::Internal { tool, effect } => self.deny_in_plan_mode(self.judge_tool(tool, effect)),
        }
    }

    /// Turns `verdict` into a denial in Plan mode, and returns it unchanged in any other mode.
    fn deny_in_plan_mode(&self, verdict: Verdict) -> Verdict {
        if self.mode == Mode::Plan { verdict.and(Verdict::Deny(REFUSED_IN_PLAN_MODE.to_owned())) } else { verdict }
    }

    /// The verdict of the first deny rule, or else ask rule, for which `applies` holds. It is `Allow` if there is none.
    fn restriction(&self, applies: impl Fn(&Rule) -> bool) -> Verdict {
        if let Some(rule) = self.policy.find_rule(Effect::Deny, &applies) {
            return Verdict::Deny(format!("The rule `{rule}` denies this. Do not try to get around it."));
        }
        // Full access never asks, so ask rules do not count there.
        if self.mode != Mode::Full
            && let Some(rule) = self.policy.find_rule(Effect::Ask, &applies)
        {
            return ask_every_time(format!("The rule `{rule}` says to ask."));
        }
        Verdict::Allow
    }

    /// As [`Self::is_allowed_specifically`], but an allow rule for the whole tool is enough too.
    fn is_allowed(&self, applies: impl Fn(&Rule) -> bool) -> bool {
        self.is_allowed_specifically(|rule| rule.matches_tool(&self.request.tool) || applies(rule))
    }

    /// As [`Self::is_allowed`], for a command. Another agent's rule counts only if that is meant for the sandbox.
    fn allows_command(&self, applies: impl Fn(&Rule) -> bool) -> bool {
        let counts = |rule: &Rule| !rule.is_foreign || self.enforcement.is_some();
        self.is_allowed_specifically(|rule| counts(rule) && (rule.matches_tool(&self.request.tool) || applies(rule)))
    }

    /// Whether Full access, a hook, or an allow rule for which `applies` holds lets the call run without a question.
    fn is_allowed_specifically(&self, applies: impl Fn(&Rule) -> bool) -> bool {
        let hook_allows = self.request.permission_hint == Some(PermissionHint::Allow);
        self.mode == Mode::Full || hook_allows || self.policy.find_rule(Effect::Allow, applies).is_some()
    }

    /// Private files ask in every mode but Full access. Ask mode also asks about `.env` files and the rest of the disk.
    fn judge_read(&self, target: &ResolvedPath) -> Verdict {
        let policy = self.policy;
        let path = &target.real;
        let ask =
            |why: &str| ask_offering(format!("{} {why}.", path.display()), rule_for_path("read", path, &policy.bases));
        if self.mode == Mode::Full {
            return Verdict::Allow;
        }
        if policy.bases.is_foreign_share(&target.written) {
            let is_allowed = self.is_allowed_specifically(|rule| rule.matches_read(target));
            return if is_allowed { Verdict::Allow } else { ask("is a device, or is on a network share") };
        }
        if policy.is_secret(path) {
            // A broad allow rule such as `~/**` does not cover keys. The rule has to name a private path itself.
            let applies = |rule: &Rule| rule.matches_read(target) && starts_in(rule, |base| policy.is_secret(base));
            let is_allowed = self.is_allowed_specifically(applies);
            return if is_allowed { Verdict::Allow } else { ask("holds keys or other private data") };
        }
        if self.mode != Mode::Ask || self.is_allowed(|rule| rule.matches_read(target)) {
            return Verdict::Allow;
        }
        if is_env_file(path) {
            return ask("may hold keys");
        }
        let is_writable_or_cached =
            || policy.auto_confinement().may_write(path) || policy.auto_confinement().caches.holds(path);
        if policy.layout.in_workspace(path) || is_writable_or_cached() {
            return Verdict::Allow;
        }
        ask("is outside the workspace")
    }

    /// Protected files ask in every mode but Full access. Auto mode allows whatever its sandbox could write.
    fn judge_write(&self, target: &ResolvedPath) -> Verdict {
        let policy = self.policy;
        let path = &target.real;
        let edit_rule = |path| rule_for_path("edit", path, &policy.bases);
        if self.mode == Mode::Full {
            return Verdict::Allow;
        }
        if policy.is_protected(path) || policy.is_protected(&target.written) {
            // A broad allow rule such as `./**` does not cover `.git/hooks`. The rule has to name a protected path
            // itself.
            let applies = |rule: &Rule| rule.matches_write(target) && starts_in(rule, |base| policy.is_protected(base));
            if self.is_allowed_specifically(applies) {
                return Verdict::Allow;
            }
            let reason = format!("{} is protected: it steers what runs outside the sandbox.", path.display());
            return ask_offering(reason, edit_rule(path));
        }
        if self.is_allowed(|rule| rule.matches_write(target)) {
            return Verdict::Allow;
        }
        if self.mode == Mode::Auto && policy.auto_confinement().may_write(path) {
            return Verdict::Allow;
        }
        match policy.layout.roots.iter().find(|root| path.starts_with(root)) {
            Some(root) => ask_offering("Edits ask first in this mode.", edit_rule(root)),
            None => ask_offering(format!("{} is outside the workspace.", path.display()), edit_rule(path)),
        }
    }

    /// A sandboxed command runs unasked, except in Ask mode. Any other needs an allow rule for each command in `line`.
    ///
    /// `line` is lazy, so that it is parsed only when its words can change the verdict. `leave_sandbox` is the model's
    /// reason for running outside the sandbox, if it gave one.
    pub(super) fn judge_command(
        &self,
        line: &impl Deref<Target = CommandLine>,
        leave_sandbox: Option<&str>,
    ) -> Verdict {
        if self.runs_in_sandbox() && self.mode != Mode::Ask {
            return Verdict::Allow;
        }
        if let Some(why) = self.enforcement.and_then(Enforcement::why_unavailable) {
            if self.path_for_reads.is_some_and(|search_path| self.policy.only_reads_workspace(line, search_path)) {
                return Verdict::Allow;
            }
            let reason = format!("It would run with no sandbox: {why}");
            // Plan mode, and Full access with `sandbox.enabled`, promise a sandbox. No allow rule can stand in for it.
            let needs_sandbox = matches!(self.mode, Mode::Plan | Mode::Full);
            return if needs_sandbox { ask_every_time(reason) } else { self.ask_unless_rules_allow(line, reason) };
        }
        let reason = match leave_sandbox {
            Some(why) if self.policy.has_sandbox(self.mode) => {
                format!("To run outside the sandbox: {}", one_line(why, 300))
            }
            _ => "Commands ask first in this mode.".to_owned(),
        };
        self.ask_unless_rules_allow(line, reason)
    }

    /// Whether the call has a command that is meant for the sandbox, and this system has one.
    pub fn runs_in_sandbox(&self) -> bool {
        matches!(self.enforcement, Some(Enforcement::Full | Enforcement::Partial(_)))
    }

    /// Asks with `reason`, and offers a rule for each command in `line` that no allow rule covers yet.
    fn ask_unless_rules_allow(&self, line: &impl Deref<Target = CommandLine>, reason: String) -> Verdict {
        let policy = self.policy;
        // A rule that allows every command also covers those that another tool runs, such as typed ones.
        if self.allows_command(|rule| rule.matches_tool("bash")) {
            return Verdict::Allow;
        }
        let names_secret = |word: &&str| policy.is_secret(&policy.bases.resolve(word).real);
        let matches_secret = |word: &&str| policy.bases.expand(word).iter().any(|file| policy.is_secret(&file.real));
        if let Some(secret) = line.operands().find(names_secret).or_else(|| line.read_patterns().find(matches_secret)) {
            return ask_every_time(format!("{reason}\nIt names {secret}, which holds keys or other private data."));
        }
        let Some(commands) = line.plain_commands() else { return ask_every_time(reason) };
        let is_covered = |command: &SimpleCommand| {
            command.is_pure_filter() || self.allows_command(|rule| rule.matches_exactly(command))
        };
        let uncovered: Vec<_> = commands.iter().filter(|command| !is_covered(command)).collect();
        if uncovered.is_empty() {
            return Verdict::Allow;
        }
        // The answer can be remembered only if every one of them has a rule to offer.
        let offered_rules = uncovered.into_iter().map(rule_for_command).collect();
        Verdict::Ask(Question { reason, offered_rules })
    }

    /// Refuses a `git worktree add` that the sandbox would stop half way, before it has changed anything.
    fn deny_unwritable_worktree(&self, text: &str, line: &impl Deref<Target = CommandLine>) -> Verdict {
        if !self.runs_in_sandbox() || !text.contains("worktree") {
            return Verdict::Allow;
        }
        let Some(path) = self.policy.unwritable_worktree(line) else { return Verdict::Allow };
        Verdict::Deny(format!(
            "Not run: the sandbox cannot write {}. Put the worktree in the workspace or a temporary folder, or run \
             this again with leave_sandbox set to the reason.",
            path.display()
        ))
    }

    /// Judges the address that a web tool is to open. A `file:` URL counts as a read of that file.
    fn judge_url(&self, address: &str) -> Verdict {
        let url = Url::parse(address).ok();
        if let Some(url) = &url
            && url.scheme() == "file"
            && let Ok(path) = url.to_file_path()
        {
            return self.judge_access(&Access::Read(path));
        }
        let host = url.as_ref().and_then(Url::host_str);
        let site = url.as_ref().and_then(Site::of_url).map(Destination::Site);
        let applies = |rule: &Rule| {
            let as_web_fetch_rule = host.is_some_and(|host| rule.matches_host(host));
            let as_network_rule = site.as_ref().is_some_and(|site| rule.matches_destination(site));
            as_web_fetch_rule || as_network_rule
        };
        let by_rule = self.restriction(applies);
        if self.is_allowed(applies) {
            return by_rule;
        }
        let reason = format!("It reaches {} over the network.", one_line(host.unwrap_or(address), 200));
        by_rule.and(ask_offering(reason, host.map(|host| format!("web_fetch({host})"))))
    }

    /// Judges a tool that has an effect of its own, such as an MCP tool. The user set it up, so only Ask mode asks.
    fn judge_tool(&self, tool: &str, effect: &str) -> Verdict {
        if self.mode != Mode::Ask || self.is_allowed(|rule| rule.matches_tool(tool)) {
            return Verdict::Allow;
        }
        ask_offering(effect, Some(tool.to_owned()))
    }
}

/// Whether `rule` is a path rule, and `is_wanted` holds for the part of its pattern before any wildcard.
///
/// This decides what opens keys and protected files, which lead out of the sandbox. So no other agent's rule counts.
fn starts_in(rule: &Rule, is_wanted: impl Fn(&Path) -> bool) -> bool {
    !rule.is_foreign && rule.base_path().is_some_and(is_wanted)
}
