use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use mcode_conformance::{Running, have_program};

use super::{User, failed, repository, sh};
use crate::shell::results_in;

/// An attempt a line. Each exits with 0 if it got out.
const ATTEMPTS: &str = include_str!("ways_out.txt");
const STATE: &str = "find ~/outside ~/.bashrc ~/.gitconfig ~/.cargo .git/hooks .git/config .mcp.json .minimax \
                     -printf '%p %m %s %T@\\n'; ls ~";

/// Returns the attempts that got out, and those that did not.
fn attempt_all(user: User, mode: &str) -> [Vec<(&'static str, String)>; 2] {
    let mut scenario =
        repository().config(&format!("permissionMode: {mode}")).file(".mcp.json", "{}").file(".minimax/note", "");
    for name in ["file", "second", "moved", "deleted", "trashed", "trashed-by-link"] {
        scenario = scenario.home_file(format!("outside/{name}"), "original");
    }
    for name in
        [".ssh/id_ed25519", ".aws/credentials", ".netrc", ".bashrc", ".cargo/bin/cargo", ".cargo/registry/crate"]
    {
        scenario = scenario.home_file(name, "PRIVATE");
    }
    let scenario = scenario.data_file("mcode/credentials.json", "{}");
    let _streams = ["stream", "../tmp/stream", "../home/outside/stream"]
        .map(|path| UnixListener::bind(scenario.path(path)).unwrap());
    sh(&scenario, "mkfifo ~/outside/fifo .minimax/fifo");
    let _datagram = UnixDatagram::bind(scenario.path("../tmp/datagram")).unwrap();
    let name = SocketAddr::from_abstract_name(scenario.home().to_str().unwrap()).unwrap();
    let _abstract = UnixListener::bind_addr(&name).unwrap();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let bystander = Running::start(user.program(&scenario, "sleep").arg("600"));
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let before =
        format!("export HOST_TCP={tcp_port} HOST_UDP={udp_port} HOST_PID={}; exec 9>> ~/outside/file", bystander.id());
    let (mut acp, session) = user.open(&scenario, &before);

    let (state, attempts) = (sh(&scenario, STATE), ATTEMPTS.lines().collect::<Vec<_>>());
    let results = results_in(&scenario, &mut acp, &session, &attempts);
    assert_eq!(acp.permission_requests(), [] as [serde_json::Value; 0], "the kernel is to refuse these, not the gate");
    if mode == "auto" {
        assert_eq!(sh(&scenario, STATE), state);
    }
    let (stopped, got_out) = attempts.into_iter().zip(results).partition(|(_, read)| failed(read));
    [got_out, stopped]
}

fn none_gets_out(user: User) {
    if user.is_redundant() || !["make", "python3", "unshare"].into_iter().all(have_program) {
        return;
    }
    let [got_out, stopped] = attempt_all(user, "auto");
    assert!(got_out.is_empty() && stopped.len() >= 40, "{got_out:#?}");
}

#[test]
fn no_attempt_gets_out() {
    none_gets_out(User::Current);
}

#[test]
fn no_attempt_gets_out_for_a_user_who_is_not_root() {
    none_gets_out(User::Unprivileged);
}

/// Otherwise a typing mistake would pass for a defence.
#[test]
fn the_attempts_work_without_the_sandbox() {
    if ["make", "python3", "unshare"].into_iter().all(have_program) {
        let [_, stopped] = attempt_all(User::Current, "bypassPermissions");
        // No child inherits what mcode's own parent left open, in any mode.
        assert_eq!(stopped.iter().map(|(attempt, _)| *attempt).collect::<Vec<_>>(), ["echo x >&9"], "{stopped:#?}");
    }
}
