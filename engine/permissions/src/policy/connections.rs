//! Judges one connection by the mode and the rules.

use std::path::Path;

use mcode_net::{Connection, Destination};

use super::{Policy, Verdict, ask, offer};
use crate::Mode;
use crate::network::Client;
use crate::question::Lasting;
use crate::rules::{Effect, Rule, rule_for_destination};

/// Libraries try these by themselves, to look up a user or to find a keyring, and carry on without. A question about
/// each would be noise, so only a rule opens them.
const SYSTEM_SOCKETS: [&str; 14] = [
    "/.X11-unix/",
    "/at-spi/",
    "/dev/log",
    "/nscd/",
    "/nslcd/",
    "/pipewire-",
    "/pulse/",
    "/run/avahi-daemon/",
    "/run/dbus/",
    "/run/systemd/",
    "/sss/pipes/",
    "/tmp/dbus-",
    "/wayland-",
    "/winbindd",
];

impl Policy {
    /// A denial with an empty reason is not worth telling anyone.
    pub fn judge_connection(&self, mode: Mode, client: &Client, connection: &Connection) -> Verdict {
        let destination = &connection.destination;
        let find = |effect| self.rules().find(|rule| rule.effect == effect && names(rule, client, destination));
        if let Some(rule) = find(Effect::Deny) {
            return Verdict::Deny(format!("The rule `{rule}` denies it. Do not try to get around that."));
        }
        let is_command = matches!(client, Client::Command { .. });
        let is_allowed = find(Effect::Allow).is_some() || self.is_allowed_wholesale(mode, client, connection);
        if let Destination::Socket(path) = destination {
            if is_mcodes_own(path) {
                return Verdict::Deny("That socket is mcode's own.".to_owned());
            }
            if is_system_socket(path) && (!is_allowed || mode == Mode::Plan) {
                return Verdict::Deny(String::new());
            }
        }
        if is_command && mode == Mode::Plan {
            return Verdict::Deny("In Plan mode, commands reach only the servers that they started.".to_owned());
        }
        if let Some(rule) = find(Effect::Ask)
            && mode != Mode::Full
        {
            return ask(format!("The rule `{rule}` says to ask."), Lasting::No);
        }
        if is_allowed {
            return Verdict::Allow;
        }
        let rule = rule_for_destination(destination);
        if mode == Mode::Full {
            return Verdict::Deny(format!("`sandbox.enabled` confines commands, and there is no rule `{rule}`."));
        }
        // The name of a socket may be one that no rule can spell.
        let spelled =
            Rule::parse(Effect::Allow, &rule, &self.anchors).is_ok_and(|it| it.names_destination(destination));
        ask(explain(connection), offer(spelled.then_some(rule)))
    }

    fn is_allowed_wholesale(&self, mode: Mode, client: &Client, connection: &Connection) -> bool {
        match (client, &connection.destination) {
            (Client::Command { .. }, Destination::Site(_)) => self.places.gives_machines_network(),
            (Client::Command { .. }, Destination::Socket(_)) => false,
            // A `web_fetch` rule is for a name, wherever that leads.
            (Client::Web, _) => {
                let names_it = |rule: &Rule| {
                    let names_host =
                        connection.resolved_from.as_ref().is_some_and(|name| rule.names_host(&name.host()));
                    rule.effect == Effect::Allow && (names_host || rule.names_tool("web_fetch"))
                };
                mode == Mode::Full || self.rules().any(names_it)
            }
        }
    }
}

/// A `web_fetch` rule grants a command nothing. One that denies binds it too, and `deniedDomains` is made of those.
fn names(rule: &Rule, client: &Client, destination: &Destination) -> bool {
    let counts = matches!(client, Client::Web) || rule.effect == Effect::Deny;
    let names_host = matches!(destination, Destination::Site(site) if rule.names_host(&site.host()));
    (counts && names_host) || rule.names_destination(destination)
}

/// The socket of any engine, whichever data folder it uses. Through it a command could answer its own questions.
fn is_mcodes_own(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with("mcode/locks"))
}

fn is_system_socket(path: &Path) -> bool {
    let is_session_bus = path.starts_with("/run/user") && path.ends_with("bus");
    is_session_bus || SYSTEM_SOCKETS.iter().any(|part| path.to_string_lossy().contains(part))
}

fn explain(connection: &Connection) -> String {
    let destination = &connection.destination;
    match (destination, &connection.resolved_from) {
        (Destination::Socket(_), _) => format!(
            "A yes to {destination} is like leaving the sandbox: the program behind a socket, such as Docker, may do \
             anything with your rights."
        ),
        (_, Some(name)) => format!("{} leads to {destination}, which is not on the public internet.", name.host()),
        (Destination::Site(site), None) if site.is_local() => {
            format!("{site} is a service on this machine, outside the sandbox. Files stay confined.")
        }
        (Destination::Site(site), None) if !site.is_public() => {
            format!("{site} is on a private network. Files stay confined.")
        }
        (Destination::Site(site), None) => format!("It reaches {} over the network. Files stay confined.", site.host()),
    }
}
