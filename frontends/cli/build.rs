//! Has the linker lay the binary out so that a process pages in less of it.

use std::env::var;
use std::process::Command;

/// The first C library whose loader understands packed relocations.
const GLIBC: [u32; 2] = [2, 36];
/// The functions that everyday runs enter. `.ci/list-hot-code` writes it.
///
/// A line is a name, then the hashes of its instances. An empty line starts a new group.
const HOT_CODE: &str = include_str!("hot-code.txt");
/// Crates with large tables, which would keep everyday constants apart.
const RARELY_READ: [&str; 8] =
    ["encoding_rs", "jsonschema", "onig_sys", "regex_syntax", "ring", "two_face", "unicode_normalization", "web_atoms"];

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=hot-code.txt");
    let setting = |name| var(name).unwrap_or_default();
    let target = setting("TARGET");
    if target.ends_with("linux-gnu") && target == setting("HOST") && own_glibc()[..] >= GLIBC[..] {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    // Not every linker that a user may choose takes a script.
    let has_default_linker = setting("RUSTC_LINKER").is_empty() && setting("CARGO_ENCODED_RUSTFLAGS").is_empty();
    if target == "x86_64-unknown-linux-gnu" && has_default_linker && setting("PROFILE") == "release" {
        let script = format!("{}/hot-code.ld", setting("OUT_DIR"));
        std::fs::write(&script, linker_script())?;
        println!("cargo::rustc-link-arg-bins=-T{script}");
    }
    Ok(())
}

/// Puts the listed functions first, group by group, and after them whatever else has one of their names.
///
/// A hash tells one instance of a generic function from the others, but changes with the compiler, the dependencies
/// and the way of building. Where the hashes do not fit, the names alone still gather the code, less tightly.
fn linker_script() -> String {
    let sections = |name: &str| format!(".text.{name}* .text.unlikely.{name}*\n");
    let exact = |line: &str| match line.split_once(' ') {
        Some((name, hashes)) => hashes.split(' ').map(|hash| sections(&format!("{name}{hash}"))).collect(),
        None => sections(line),
    };
    let by_name = |line: &str| line.split_once(' ').map(|(name, _)| sections(name)).unwrap_or_default();
    let groups = |patterns: &dyn Fn(&str) -> String| -> String {
        HOT_CODE
            .split("\n\n")
            .map(|group| format!("*({})\n", group.lines().map(patterns).collect::<String>()))
            .collect()
    };
    let (exact, by_name) = (groups(&exact), groups(&by_name));
    let tables = RARELY_READ.map(|name| format!("*.{name}-*(.rodata.*) */lib{name}-*(.rodata.*)\n")).concat();
    format!(
        "SECTIONS {{ .text.hot : {{ {exact} {by_name} }} }} INSERT BEFORE .text;
         SECTIONS {{ .rodata.cold : {{ {tables} }} }} INSERT AFTER .gcc_except_table;"
    )
}

fn own_glibc() -> Vec<u32> {
    let answer = Command::new("getconf").arg("GNU_LIBC_VERSION").output().map(|output| output.stdout);
    let answer = String::from_utf8(answer.unwrap_or_default()).unwrap_or_default();
    answer.trim().split([' ', '.']).filter_map(|part| part.parse().ok()).collect()
}
