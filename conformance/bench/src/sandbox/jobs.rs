//! The long commands that are timed inside and outside the sandbox. Each writes only to `out`, which git ignores.
//!
//! The code that they build is that of mcode's own dependencies, so every machine that can build mcode has it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use super::server::Download;
use crate::agents::Lane;
use crate::workloads::prose;
use crate::{repository_root, succeed};

/// These need no other crate. `httparse` has a build script.
const CRATES: [&str; 5] = ["httparse", "itoa", "log", "memchr", "semver"];
/// What Oniguruma's `configure` would find on a 64-bit Linux.
const ONIGURUMA_CONFIG: &str = "#define HAVE_ALLOCA_H 1\n#define HAVE_STDINT_H 1\n#define SIZEOF_INT 4\n\
                                #define SIZEOF_LONG 8\n#define SIZEOF_LONG_LONG 8\n#define SIZEOF_VOIDP 8\n";
const ARCHIVED_FILES: usize = 5000;

pub struct Job {
    pub name: &'static str,
    /// Puts what the job needs into a lane, and returns the command to time.
    pub prepare: fn(&Lane) -> Task,
}

pub struct Task {
    pub command: String,
    /// The permission rule that the command needs in the sandbox, if any.
    pub rule: Option<String>,
}

pub const ALL: [Job; 5] = [
    Job { name: "cargo build, 5 crates", prepare: cargo_build },
    Job { name: "C build, Oniguruma", prepare: c_build },
    Job { name: "unpack and delete 5,000 files", prepare: unpack_and_delete },
    Job {
        name: "download 125 MB at 1 Gbit/s",
        prepare: |_| download(Download { bytes: 125_000_000, bits_per_second: Some(1e9) }),
    },
    Job {
        name: "download 500 MB, unthrottled",
        prepare: |_| download(Download { bytes: 500_000_000, bits_per_second: None }),
    },
];

fn cargo_build(lane: &Lane) -> Task {
    let mut manifest = "[package]\nname = 'scratch'\nedition = '2021'\n[workspace]\n[dependencies]\n".to_owned();
    for name in CRATES {
        // A user's crates lie in cargo's folder, which the sandbox treats as a cache.
        let copy = lane.home().join(".cargo/registry/src/bench").join(name);
        copy_folder(&source_of(name), &copy);
        manifest += &format!("{name}.path = '{}'\n", copy.display());
    }
    lane.write("work/Cargo.toml", manifest);
    lane.write("work/src/main.rs", "fn main() { println!(\"{}\", itoa::Buffer::new().format(1)); }\n");
    // The scratch home has no rustup, so the toolchain is named directly.
    let toolchain = rustc_value("sysroot");
    Task { command: format!("PATH='{toolchain}/bin':$PATH cargo build --offline --target-dir out"), rule: None }
}

fn c_build(lane: &Lane) -> Task {
    copy_folder(&source_of("onig_sys").join("oniguruma/src"), &lane.workspace().join("onig"));
    lane.write("work/onig/config.h", ONIGURUMA_CONFIG);
    let sources = "../onig/{reg{comp,enc,error,exec,parse,syntax},st,ascii,unicode,utf*,iso8859*}.c";
    Task { command: format!("cd out && cc -c {sources} && ar rcs libonig.a *.o"), rule: None }
}

fn unpack_and_delete(lane: &Lane) -> Task {
    for file in 0..ARCHIVED_FILES {
        lane.write(&format!("package/{}/{file}.txt", file % 200), prose(1000));
    }
    succeed(Command::new("tar").args(["czf", "package.tgz", "package"]).current_dir(lane.home()));
    // mcode's `rm` would move the folder to the trash in one step, and touch none of the files.
    Task { command: "tar xzf ~/package.tgz -C out && find out/package -delete".to_owned(), rule: None }
}

fn download(download: Download) -> Task {
    let port = download.serve();
    Task {
        // Without `--noproxy ''`, curl would not use the sandbox's proxy for a local address.
        command: format!("curl --fail --silent --show-error --noproxy '' -o /dev/null http://localhost:{port}/"),
        rule: Some(format!("network(localhost:{port})")),
    }
}

/// The folder in which cargo has unpacked one of mcode's dependencies.
fn source_of(name: &str) -> PathBuf {
    static METADATA: LazyLock<Value> = LazyLock::new(|| {
        let mut cargo = Command::new("cargo");
        cargo.args(["metadata", "--format-version=1", "--frozen", "--filter-platform", &rustc_value("host-tuple")]);
        serde_json::from_slice(&succeed(cargo.current_dir(repository_root()))).unwrap()
    });
    let package = METADATA["packages"].as_array().unwrap().iter().find(|package| package["name"] == name);
    let package = package.unwrap_or_else(|| panic!("mcode no longer depends on {name}; give the job other code"));
    Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap().to_owned()
}

fn rustc_value(name: &str) -> String {
    let printed = succeed(Command::new("rustc").args(["--print", name]));
    String::from_utf8(printed).unwrap().trim_end().to_owned()
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    succeed(Command::new("cp").arg("-rT").arg(from).arg(to));
}
