//! The names under which a model sees a server's tools.

use mcode_host::content_hash;
use mcode_host::text::head;

/// The shortest limit among the model APIs.
const MAX_LENGTH: usize = 64;
const HASH_LENGTH: usize = 8;
const MAX_SHORTENED_SERVER: usize = 20;
const MAX_PLAIN_LENGTH: usize = 80;
const MAX_PLAIN_SERVER: usize = 48;

/// `mcp__SERVER__ITEM`. A name that had to be changed ends in a hash of the real ones.
///
/// It depends on nothing but its two parts, so it is the same whichever other tools exist.
pub fn qualified(server: &str, item: &str) -> String {
    let name = format!("mcp__{}__{}", safe(server), safe(item));
    let is_ambiguous = server.contains("__") || server.ends_with('_');
    if name.len() <= MAX_LENGTH && name == format!("mcp__{server}__{item}") && !is_ambiguous {
        return name;
    }
    let room = MAX_LENGTH - HASH_LENGTH - 1;
    let server_limit = if name.len() > room { MAX_SHORTENED_SERVER } else { room };
    let name = format!("mcp__{}__{}", head(&safe(server), server_limit), safe(item));
    let hash = content_hash(format!("{}:{server}{item}", server.len()).as_bytes());
    format!("{}_{}", head(&name, room), head(&hash, HASH_LENGTH))
}

/// The name that MiniMax Code gives the tool: without a plugin's name or a hash, and so not unique.
pub fn plain(server: &str, item: &str) -> String {
    let part = |name: &str, otherwise: &str, limit: usize| {
        let name = safe(name).split('_').filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        head(if name.is_empty() { otherwise } else { &name }, limit).trim_end_matches('_').to_owned()
    };
    let prefix = format!("mcp__{}__", part(server, "server", MAX_PLAIN_SERVER));
    format!("{prefix}{}", part(item, "tool", MAX_PLAIN_LENGTH - prefix.len()))
}

/// Whether [`qualified`] could make `name` for an item of `server`.
pub fn may_belong_to(server: &str, name: &str) -> bool {
    let server = safe(server);
    let separator = if server.len() <= MAX_SHORTENED_SERVER { "__" } else { "" };
    name.starts_with(&format!("mcp__{}{separator}", head(&server, MAX_SHORTENED_SERVER)))
}

fn safe(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_plain_name_is_kept() {
        assert_eq!(qualified("git-hub", "list_issues"), "mcp__git-hub__list_issues");
    }

    #[test]
    fn different_tools_get_different_safe_names() {
        let long = "x".repeat(80);
        let parts = ["a", "a_", "_b", "b", "a__b", "a.b", "a_b", "a b", "中", "文", "", &long, &format!("{long}y")];
        let pairs = parts.iter().flat_map(|server| parts.iter().map(move |tool| qualified(server, tool)));
        assert!(parts.iter().all(|server| parts.iter().all(|tool| may_belong_to(server, &qualified(server, tool)))));
        let names: HashSet<_> = pairs.collect();
        assert_eq!(names.len(), parts.len() * parts.len());
        assert!(names.iter().all(|name| name.len() <= MAX_LENGTH && *name == safe(name)));
    }
}
