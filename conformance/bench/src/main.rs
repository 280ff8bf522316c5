//! Times each of mcode's features through each of its interfaces, at two sizes, beside whichever peers are installed.
//!
//! The model answers at once, so every figure is the agent's own overhead. It runs on Linux only.
//!
//! Invariant: a run counts only if the model was sent proof of its work, and the agent showed the last answer.

// A measurement that goes wrong is meant to stop the benchmark.
#![allow(clippy::unwrap_used)]

mod agents;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod hot_code;
mod interfaces;
mod model;
mod platform;
mod probes;
mod report;
mod workloads;

use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Parser;

use crate::agents::{Agent, Lane};
use crate::interfaces::Interface;
use crate::report::{Cost, Row};
use crate::workloads::Workload;

#[derive(Parser)]
pub struct Flags {
    /// Only the workloads and probes whose names have one of these words
    only: Vec<String>,
    /// The binary to time. By default it is built
    #[arg(long)]
    mcode: Option<PathBuf>,
    /// A real source tree to search, in place of a generated one. It is only read
    #[arg(long)]
    tree: Option<PathBuf>,
    /// Counted runs, after one warm-up. Medians are printed
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Write the comparison with the peers here, as SVG
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Time nothing, and print the functions that run. The binary must have its symbols
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    #[arg(long, requires = "mcode")]
    list_hot_code: bool,
}

impl Flags {
    fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|word| name.contains(word))
    }
}

fn main() {
    let flags = Flags::parse();
    let mcode = flags.mcode.clone().unwrap_or_else(build).canonicalize().unwrap();
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    if flags.list_hot_code {
        return hot_code::print(&mcode);
    }
    platform::isolate().expect("the benchmark needs a network namespace, so that no agent can call home");
    let agents = Agent::installed(&mcode);
    let mut rows = Vec::new();
    report::print_heading();
    for workload in workloads::all().iter().filter(|workload| flags.wants(workload.name)) {
        for size in [workload.size, workload.size * 10] {
            rows.extend(time(workload, size, &agents, flags.runs).into_iter().inspect(report::print));
        }
    }
    probes::run(&flags, &agents[0]);
    if let Some(path) = &flags.chart {
        std::fs::write(path, report::chart(&rows)).unwrap();
    }
}

fn build() -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    assert!(Command::new("cargo").args(["build", "--release"]).current_dir(&root).status().unwrap().success());
    root.join("target/release/mcode")
}

fn time(workload: &Workload, size: usize, agents: &[Agent], runs: usize) -> Vec<Row> {
    let peers = agents[1..].iter().filter(|_| workload.with_peers).map(|peer| (peer, Interface::Exec));
    let entrants = Interface::ALL.map(|interface| (&agents[0], interface)).into_iter().chain(peers);
    let mut lanes: Vec<_> = entrants.map(|(agent, interface)| (Lane::new(agent), interface, Vec::new())).collect();
    for (lane, ..) in &lanes {
        workload.prepare(lane, size);
    }
    // They take turns, so that a busy moment of the machine hits them all alike.
    for _ in 0..=runs {
        for (lane, interface, costs) in &mut lanes {
            workload.load(lane, size);
            costs.push(interface.run(lane, workload));
        }
    }
    let row = |(lane, interface, costs): &(Lane, Interface, Vec<Cost>)| Row {
        workload: format!("{}, {size} {}", workload.name, workload.unit),
        entrant: format!("{} {}", lane.agent.name, interface.name()),
        cost: Cost::median(&costs[1..]),
    };
    lanes.iter().map(row).collect()
}
