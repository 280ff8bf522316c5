//! Isolating and weighing processes, by Linux's means.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

/// Leaves this process, and all that it starts, with loopback alone, and makes orphans its children.
#[cfg(target_os = "linux")]
pub fn isolate() -> io::Result<()> {
    use std::os::fd::AsRawFd;
    let checked = |result| if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    // SAFETY: these calls take only integers, and one pointer to a structure that outlives its call.
    unsafe {
        let user = libc::geteuid();
        let group = libc::getegid();
        checked(libc::unshare(libc::CLONE_NEWNET | if user == 0 { 0 } else { libc::CLONE_NEWUSER }))?;
        if user != 0 {
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
            fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        }
        let socket = std::net::UdpSocket::bind("0.0.0.0:0")?;
        let mut loopback = std::mem::zeroed::<libc::ifreq>();
        loopback.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        loopback.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const loopback))?;
        checked(libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1))
    }
}

#[cfg(not(target_os = "linux"))]
pub fn isolate() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

fn descendants(process: &str) -> Vec<String> {
    let threads = Path::new("/proc").join(process).join("task").read_dir().into_iter().flatten().flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().flat_map(|child| descendants(child).into_iter().chain([child.to_owned()])).collect()
}

/// The memory that one more agent would cost: what the processes below this one hold privately, at their peaks.
///
/// The pages of program files are left out, because every copy of an agent shares them.
pub fn memory_kib() -> u64 {
    descendants("self").iter().filter_map(|process| private_peak_kib(process)).sum()
}

/// Returns `None` if the process has ended.
fn private_peak_kib(process: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let mappings = fs::read_to_string(format!("/proc/{process}/smaps_rollup")).ok()?;
    let field = |text: &str, name: &str| text.split_once(name)?.1.split_whitespace().next()?.parse::<u64>().ok();
    let held_now = field(&mappings, "Pss_Anon:")? + field(&mappings, "Pss_Shmem:")?;
    // The kernel keeps only the peak of the whole resident size, so all that was given back since counts as private.
    let given_back = field(&status, "VmHWM:")?.saturating_sub(field(&status, "VmRSS:")?);
    Some(held_now + given_back)
}

/// Whether a program of this name is running below this process.
pub fn is_running(program: &str) -> bool {
    let name_of = |process: &String| fs::read_to_string(format!("/proc/{process}/comm")).unwrap_or_default();
    descendants("self").iter().any(|process| name_of(process).trim_end() == program)
}

/// The processor time that the processes now running below this one have used, by the scheduler's count.
#[cfg(target_os = "linux")]
pub fn cpu_of_running() -> Duration {
    let used_by = |process: &String| {
        let mut clock = 0;
        // SAFETY: each pointer is to a local value that outlives the call that fills it.
        unsafe {
            let mut time = std::mem::zeroed::<libc::timespec>();
            assert_eq!(libc::clock_getcpuclockid(process.parse().unwrap(), &raw mut clock), 0);
            assert_eq!(libc::clock_gettime(clock, &raw mut time), 0);
            Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
        }
    };
    descendants("self").iter().map(used_by).sum()
}

#[cfg(not(target_os = "linux"))]
pub fn cpu_of_running() -> Duration {
    Duration::ZERO
}

/// Has the kernel refuse `unshare` and mounts to the command and all that it starts, as a default Docker container
/// does.
#[cfg(target_os = "linux")]
pub fn forbid_namespaces(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    let calls =
        [libc::SYS_unshare, libc::SYS_mount, libc::SYS_mount_setattr, libc::SYS_move_mount, libc::SYS_open_tree];
    let rules = calls.map(|call| (call, Vec::new())).into();
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into().unwrap());
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    // SAFETY: applying a filter makes two system calls, and allocates nothing unless it fails.
    unsafe { command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(io::Error::other)) };
}

#[cfg(not(target_os = "linux"))]
pub fn forbid_namespaces(_: &mut Command) {}

/// Ends whatever an agent left behind, and returns the processor time of every child so far.
#[cfg(target_os = "linux")]
pub fn reap() -> Duration {
    // SAFETY: the signals go only to our own descendants, and `usage` outlives the call that fills it.
    let usage = unsafe {
        loop {
            descendants("self").iter().for_each(|process| _ = libc::kill(process.parse().unwrap(), libc::SIGKILL));
            if libc::wait(std::ptr::null_mut()) < 0 {
                break;
            }
        }
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
        .sum()
}

#[cfg(not(target_os = "linux"))]
pub fn reap() -> Duration {
    Duration::ZERO
}
