//! Asks the linker to pack the binary's relocations, so that a process has less to read as it starts.

use std::env;
use std::process::Command;

/// The first version of glibc whose loader understands packed relocations.
const FIRST_GLIBC: [u32; 2] = [2, 36];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = env::var("TARGET").unwrap_or_default();
    let is_native = target == env::var("HOST").unwrap_or_default();
    if target.ends_with("linux-gnu") && is_native && own_glibc()[..] >= FIRST_GLIBC[..] {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn own_glibc() -> Vec<u32> {
    let answer = Command::new("getconf").arg("GNU_LIBC_VERSION").output().map(|output| output.stdout);
    let answer = String::from_utf8(answer.unwrap_or_default()).unwrap_or_default();
    answer.trim().split([' ', '.']).filter_map(|part| part.parse().ok()).collect()
}
