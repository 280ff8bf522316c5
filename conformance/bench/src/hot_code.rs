//! Prints the functions that everyday runs of mcode enter, in the order that the linker is to give them.
//!
//! It puts a breakpoint on every function in a copy of the binary, and traces the benchmark while that runs the copy.
//! It needs x86-64 Linux, and root, since the sandbox's helpers let nobody else trace them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

const BREAKPOINT: u8 = 0xcc;
/// Those that every session resembles come first.
const WORKLOADS: [&str; 8] = ["skills", "commands", "resume", "output", "sandbox", "read", "edit", "large file"];

/// Where a function goes. Each kind of process then finds its code in one stretch, with `Shared` at one end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Tui,
    Exec,
    Shared,
    Engine { first_workload: usize },
}

pub fn print(binary: &Path) {
    let bytes = fs::read(binary).unwrap();
    let functions = functions_by_offset(&bytes);
    let scratch = tempfile::tempdir().unwrap();
    let (copy, mut patched) = (scratch.path().join("mcode"), bytes.clone());
    functions.keys().for_each(|&offset| patched[offset] = BREAKPOINT);
    fs::write(&copy, patched).unwrap();
    fs::set_permissions(&copy, binary.metadata().unwrap().permissions()).unwrap();

    let mut groups = HashMap::<usize, Group>::new();
    for (number, workload) in WORKLOADS.into_iter().enumerate() {
        let mut benchmark = Command::new(std::env::current_exe().unwrap());
        // Without the peers.
        benchmark.env("PATH", "/usr/bin:/bin");
        benchmark.args(["--runs", "1", "--mcode"]).arg(&copy).arg(workload).stdout(Stdio::null());
        trace(benchmark, |process, address| {
            let offset = offset_in(&copy, process, address).filter(|offset| functions.contains_key(offset))?;
            let group = group_of(process, number);
            groups.entry(offset).and_modify(|known| *known = known.joined(group)).or_insert(group);
            Some(bytes[offset])
        });
    }

    // One line for each name, with the hashes of those of its instances that ran.
    let mut lines = BTreeMap::<(Group, &str), BTreeSet<&str>>::new();
    for (offset, group) in groups {
        for (name, hash) in functions[&offset].iter().map(|symbol| split_hash(symbol)) {
            lines.entry((group, name)).or_default().extend(hash);
        }
    }
    let mut last_group = None;
    for ((group, name), hashes) in lines {
        if last_group.replace(group).is_some_and(|last| last != group) {
            println!();
        }
        println!("{}", [name].into_iter().chain(hashes).collect::<Vec<_>>().join(" "));
    }
}

impl Group {
    fn joined(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (first @ Self::Engine { .. }, _) => first,
            (_, Self::Engine { .. }) => Self::Shared,
            (_, last) => last,
        }
    }
}

fn group_of(process: Pid, first_workload: usize) -> Group {
    let command_line = fs::read_to_string(format!("/proc/{process}/cmdline")).unwrap_or_default();
    match command_line.split('\0').nth(1) {
        Some("acp") => Group::Engine { first_workload },
        Some("exec") => Group::Exec,
        Some("--internal-helper") => Group::Shared,
        _ => Group::Tui,
    }
}

/// Identical functions share an address.
fn functions_by_offset(binary: &[u8]) -> HashMap<usize, Vec<&str>> {
    let file = object::File::parse(binary).unwrap();
    let mut functions = HashMap::<usize, Vec<&str>>::new();
    for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0) {
        let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
        let offset = section.file_range().unwrap().0 + symbol.address() - section.address();
        functions.entry(offset as usize).or_default().push(symbol.name().unwrap());
    }
    assert!(!functions.is_empty(), "the binary has no symbols");
    functions
}

/// Takes `_ZN4name17h0123456789abcdefE.llvm.1` apart. What follows the hash changes with every edit.
fn split_hash(symbol: &str) -> (&str, Option<&str>) {
    let symbol = symbol.split(".llvm.").next().unwrap_or(symbol).trim_end_matches(".cold");
    match symbol.strip_suffix('E').and_then(|rest| rest.split_at_checked(rest.len().checked_sub(16)?)) {
        Some((name, hash)) if name.ends_with("17h") => (name, Some(hash)),
        _ => (symbol, None),
    }
}

/// Where in `file` the code is that `process` has at `address`.
fn offset_in(file: &Path, process: Pid, address: u64) -> Option<usize> {
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).ok()?;
    maps.lines().filter(|line| line.ends_with(file.to_str().unwrap())).find_map(|line| {
        let [range, _, offset, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let (start, end) = range.split_once('-')?;
        let [start, end, offset] = [start, end, offset].map(|number| u64::from_str_radix(number, 16).unwrap());
        (start..end).contains(&address).then(|| (address - start + offset) as usize)
    })
}

/// Runs `command` and all that it starts. At each breakpoint, `original` gives the byte that belongs there.
fn trace(mut command: Command, mut original: impl FnMut(Pid, u64) -> Option<u8>) {
    // SAFETY: `ptrace` may be called between `fork` and `exec`.
    let child = unsafe { command.pre_exec(|| Ok(ptrace::traceme()?)) }.spawn().map(|child| child.id());
    let root = Pid::from_raw(child.unwrap() as i32);
    waitpid(root, None).unwrap();
    let offspring = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
    ptrace::setoptions(root, offspring | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_EXITKILL).unwrap();
    ptrace::cont(root, None).unwrap();

    // A process may be killed at any point, so a call on one can always fail.
    while let Ok(status) = waitpid(None, Some(WaitPidFlag::__WALL)) {
        let _ = match status {
            WaitStatus::Stopped(process, Signal::SIGTRAP) => ptrace::getregs(process).and_then(|mut registers| {
                registers.rip -= 1;
                if let Some(byte) = original(process, registers.rip) {
                    let memory = fs::File::options().write(true).open(format!("/proc/{process}/mem"));
                    let _ = memory.and_then(|memory| memory.write_all_at(&[byte], registers.rip));
                    ptrace::setregs(process, registers)?;
                }
                ptrace::cont(process, None)
            }),
            WaitStatus::Stopped(process, Signal::SIGSTOP) | WaitStatus::PtraceEvent(process, ..) => {
                ptrace::cont(process, None)
            }
            WaitStatus::Stopped(process, signal) => ptrace::cont(process, signal),
            ended => {
                assert!(ended.pid() != Some(root) || ended == WaitStatus::Exited(root, 0), "the benchmark failed");
                Ok(())
            }
        };
    }
}
