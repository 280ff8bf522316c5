//! Links the Linux binary at a fixed address.
//!
//! Otherwise the loader rewrites 2 MiB of pointers in each of a session's processes, which is most of their memory and
//! a part of each start. The stack, the heap and the libraries still have random addresses.
//!
//! For musl, this flag would conflict with the start-up code that rustc picks, so `.ci/package` sets the relocation
//! model.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
