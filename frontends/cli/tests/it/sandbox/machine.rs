//! The kinds of machine that mcode runs on, each made here by a seccomp filter and a choice of user.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use mcode_conformance::{Acp, Scenario};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::{sh, share, start};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    Namespaces,
    /// As under Docker's default profile, with its capabilities.
    UnshareRefused,
    /// As under Ubuntu's AppArmor restriction.
    MountsRefused,
    /// Namespaces work, but a filter of the system's has the one seccomp listener, as in some containers.
    ListenerTaken,
    /// Neither namespaces nor Landlock.
    NoSandbox,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum User {
    Current,
    /// `nobody` when the tests run as root, and otherwise the current user again.
    Unprivileged,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Machine(pub Form, pub User);

const MOUNT_CALLS: [libc::c_long; 8] = [
    libc::SYS_fsmount,
    libc::SYS_fsopen,
    libc::SYS_mount,
    libc::SYS_mount_setattr,
    libc::SYS_move_mount,
    libc::SYS_open_tree,
    libc::SYS_pivot_root,
    libc::SYS_umount2,
];
/// What else Docker's default profile refuses, of the calls that a sandbox might want.
const REFUSED_BY_DOCKER: [libc::c_long; 9] = [
    libc::SYS_bpf,
    libc::SYS_fanotify_init,
    libc::SYS_io_uring_setup,
    libc::SYS_kcmp,
    libc::SYS_open_by_handle_at,
    libc::SYS_pidfd_getfd,
    libc::SYS_setns,
    libc::SYS_unshare,
    libc::SYS_userfaultfd,
];
const DOCKERS_CAPABILITIES: &str = "--bounding-set=-all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,\
                                    +setpcap,+net_bind_service,+net_raw,+sys_chroot,+mknod,+audit_write,+setfcap";

/// An empty list refuses every call.
fn conditions_for(call: libc::c_long) -> Vec<SeccompRule> {
    if call != libc::SYS_seccomp {
        return Vec::new();
    }
    let flag = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    let wants_listener = SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(flag), flag);
    vec![SeccompRule::new(vec![wants_listener.unwrap()]).unwrap()]
}

pub fn is_root() -> bool {
    Path::new("/proc/self").metadata().unwrap().uid() == 0
}

impl Machine {
    /// A program that runs on this machine. Another user is given the scenario's files.
    pub fn program(self, scenario: &Scenario, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let Self(form, user) = self;
        let mut command = scenario.program("setpriv");
        if is_root() && user == User::Unprivileged {
            sh(scenario, "chmod 755 ..; chown -hR 65534:65534 . ../home ../tmp");
            command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
        }
        if is_root() && form == Form::UnshareRefused {
            command.arg(DOCKERS_CAPABILITIES);
        }
        command.arg("--no-new-privs").arg(program);
        let refused = match form {
            Form::Namespaces => return command,
            Form::UnshareRefused => [&MOUNT_CALLS[..], &REFUSED_BY_DOCKER].concat(),
            Form::MountsRefused => MOUNT_CALLS.to_vec(),
            Form::ListenerTaken => vec![libc::SYS_seccomp],
            Form::NoSandbox => vec![libc::SYS_unshare, libc::SYS_landlock_create_ruleset],
        };
        let rules = refused.into_iter().map(|call| (call, conditions_for(call))).collect();
        let processor = std::env::consts::ARCH.try_into().unwrap();
        let filter =
            SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(libc::EPERM as u32), processor);
        let filter: BpfProgram = filter.unwrap().try_into().unwrap();
        // SAFETY: applying a filter makes two system calls, and allocates nothing unless it fails.
        unsafe { command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(std::io::Error::other)) };
        command
    }

    /// `mcode ARGUMENTS`, after the shell line `before`.
    pub fn mcode(self, scenario: &Scenario, before: &str, arguments: &[&str]) -> Command {
        // The build folder may be closed to this user.
        if !scenario.exists("../mcode") {
            share(scenario, &Scenario::binary(), "mcode");
        }
        let mut command = self.program(scenario, "sh");
        command.args(["-c", &format!("{before}\nexec ../mcode \"$@\""), "sh"]).args(arguments);
        command
    }

    /// Starts the engine after the shell line `before`, and opens a session.
    pub fn open(self, scenario: &Scenario, before: &str) -> (Acp, String) {
        start(&mut self.mcode(scenario, before, &["acp"]))
    }
}

/// Turns `fn NAME(machine: Machine)` into a module of tests. Each form and each user is among them.
macro_rules! on_each_machine {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::sandbox::{Form, Machine, User};

            #[test]
            fn with_namespaces() {
                super::$test(Machine(Form::Namespaces, User::Current));
            }

            #[test]
            fn with_namespaces_unprivileged() {
                super::$test(Machine(Form::Namespaces, User::Unprivileged));
            }

            #[test]
            fn unshare_refused() {
                super::$test(Machine(Form::UnshareRefused, User::Current));
            }

            #[test]
            fn mounts_refused_unprivileged() {
                super::$test(Machine(Form::MountsRefused, User::Unprivileged));
            }
        }
    )+};
}
pub(super) use on_each_machine;
