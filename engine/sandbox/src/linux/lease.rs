//! Finds out whether a file is open for writing, by asking for a read lease. The kernel grants none on such a file.

use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// `libc` lacks this for glibc.
const F_SETSIG: libc::c_int = 10;

/// Where no lease can be had for any reason, as on another user's file or a network share, this says yes.
pub(crate) fn is_open_for_writing(path: &Path) -> bool {
    let file = match mcode_host::platform::open_regular(path) {
        Ok(file) => file,
        Err(error) => return error.kind() == io::ErrorKind::PermissionDenied,
    };
    // SAFETY: both requests take a number, and read no memory. Closing the file ends the lease.
    unsafe {
        // Whoever opens the file before that has the kernel signal us, and its usual signal would end this process.
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) != 0
            || libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) != 0
    }
}
