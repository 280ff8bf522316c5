//! Telling the model when the sandbox is the likely reason that a command failed.

use std::path::Path;

use mcode_sandbox::Confinement;

use crate::job::Job;

/// What programs say, in lower case, and what about the sandbox would make them say it.
type Sign = (&'static [&'static str], &'static str);

const FILE_SIGNS: [Sign; 2] = [
    (
        &["could not write config file", "device or resource busy", "erofs", "read-only file system"],
        "only the workspace, temporary files and build caches are writable, and .git/config and .git/hooks are not",
    ),
    (
        &["eacces", "eperm", "no new privileges", "operation not permitted", "permission denied"],
        "it hides keys, the machine's sockets and its devices, and does not allow sudo",
    ),
];
const NETWORK_SIGNS: [Sign; 2] = [
    (
        &[
            "could not resolve",
            "couldn't resolve",
            "eai_again",
            "enetunreach",
            "enotfound",
            "failed to lookup address",
            "failure in name resolution",
            "name or service not known",
            "network is unreachable",
            "no such host",
            "nodename nor servname",
            "temporary failure resolving",
            "unknownhostexception",
        ],
        "it has no network",
    ),
    (
        &["connection refused", "couldn't connect", "could not connect", "econnrefused", "failed to connect"],
        "its localhost has only the servers that sandboxed commands started",
    ),
];
/// How much of the end of the output is looked at.
const SEARCHED_BYTES: usize = 8 * 1024;

pub(crate) fn for_job(job: &Job, succeeded: bool, confinement: &Confinement, cwd: &Path) -> Option<String> {
    // A pipeline hides a failure from the exit code. The output of a success, though, may be any text.
    let said =
        if succeeded { job.stderr.lock().text(SEARCHED_BYTES) } else { job.log.lock().latest(0, SEARCHED_BYTES).text };
    let reason = likely_reason(&said, confinement)?;
    Some(if confinement.may_write(&cwd.canonicalize().ok()?) {
        format!(
            "[The sandbox may have caused this: {reason}. If the command needs more, run it again with \
             leave_sandbox set to the reason.]"
        )
    } else {
        "[The sandbox may have caused this: in this mode the workspace is read-only and there is no network.]".into()
    })
}

fn likely_reason(said: &str, confinement: &Confinement) -> Option<&'static str> {
    if said.is_empty() {
        return None;
    }
    // To root, a hidden folder looks empty.
    let names_hidden = |path: &std::path::PathBuf| said.contains(&*path.to_string_lossy());
    let hidden = confinement.unreadable.iter().any(names_hidden).then_some("it hides keys and credentials");
    let said = said.to_lowercase();
    let has_word = |sign: &&str| said.match_indices(sign).any(|(at, _)| !said[..at].ends_with(char::is_alphabetic));
    let mut signs = NETWORK_SIGNS.iter().filter(|_| !confinement.network).chain(&FILE_SIGNS);
    signs.find(|(signs, _)| signs.iter().any(has_word)).map(|(_, reason)| *reason).or(hidden)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_failure_is_not_blamed_on_the_sandbox() {
        let reason = |said| likely_reason(said, &Confinement::default());
        assert_eq!(reason("ModuleNotFoundError: No module named 'x'"), None);
        assert_eq!(reason("npm error code ENOTFOUND"), Some("it has no network"));
    }
}
