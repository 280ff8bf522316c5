//! The pull or merge request of a workspace's branch, as GitHub's or GitLab's own command reports it.

use std::path::Path;
use std::time::Duration;

use mcode_protocol::ext::ui::{ReviewLink, ReviewState};
use mcode_sandbox::Program;
use serde_json::Value;
use tokio::io::AsyncReadExt;

const PATIENCE: Duration = Duration::from_secs(15);
const MAX_OUTPUT_BYTES: u64 = 4 << 20;
/// They would also look for newer versions of themselves, and report their use.
const QUIET: [(&str, &str); 3] =
    [("GH_NO_UPDATE_NOTIFIER", "1"), ("GLAB_CHECK_UPDATE", "false"), ("GLAB_SEND_TELEMETRY", "false")];

/// Each command is left to pick the remote, so a repository cannot send it to a host that it does not know.
pub(super) async fn find(cwd: &Path) -> Option<ReviewLink> {
    mcode_host::git::branch(cwd)?;
    let fields = "number,url,state,mergeable,reviewDecision,statusCheckRollup";
    match ask(cwd, Program::new("gh").args(["pr", "view", "--json", fields])).await {
        Some(request) => of_github(&request),
        None => of_gitlab(&ask(cwd, Program::new("glab").args(["mr", "view", "--output", "json"])).await?),
    }
}

async fn ask(cwd: &Path, program: Program) -> Option<Value> {
    let run = async {
        let (mut child, mut output) = (program.current_dir(cwd).envs(QUIET).spawn().await.ok()?, Vec::new());
        child.stdout.take()?.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await.ok()?;
        // glab prints its warnings here too, before the answer.
        serde_json::from_slice(&output[output.iter().position(|byte| *byte == b'{')?..]).ok()
    };
    tokio::time::timeout(PATIENCE, run).await.ok()?
}

fn of_github(request: &Value) -> Option<ReviewLink> {
    let checks = || request["statusCheckRollup"].as_array().into_iter().flatten();
    let any_check = |words: &[&str]| {
        checks()
            .any(|check| ["state", "status", "conclusion"].iter().any(|key| words.iter().any(|it| check[key] == *it)))
    };
    let state = match (request["state"].as_str()?, request["reviewDecision"].as_str()) {
        ("MERGED", _) => ReviewState::Merged,
        ("CLOSED", _) => ReviewState::Closed,
        _ if request["mergeable"] == "CONFLICTING" => ReviewState::Conflict,
        _ if any_check(&["FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE"]) => ReviewState::Failing,
        (_, Some("CHANGES_REQUESTED")) => ReviewState::ChangesRequested,
        _ if any_check(&["PENDING", "QUEUED", "IN_PROGRESS"]) => ReviewState::Running,
        (_, Some("APPROVED")) => ReviewState::Ready,
        _ => ReviewState::Open,
    };
    let label = format!("PR #{}", request["number"].as_u64()?);
    Some(ReviewLink { label, url: request["url"].as_str()?.into(), state })
}

fn of_gitlab(request: &Value) -> Option<ReviewLink> {
    let (pipeline, merging) = (request["head_pipeline"]["status"].as_str(), request["detailed_merge_status"].as_str());
    let state = match (request["state"].as_str()?, pipeline, merging) {
        ("merged", ..) => ReviewState::Merged,
        ("closed", ..) => ReviewState::Closed,
        _ if request["has_conflicts"] == true => ReviewState::Conflict,
        (_, Some("failed"), _) => ReviewState::Failing,
        (.., Some("requested_changes" | "discussions_not_resolved")) => ReviewState::ChangesRequested,
        (_, Some("created" | "pending" | "running"), _) => ReviewState::Running,
        (.., Some("mergeable")) => ReviewState::Ready,
        _ => ReviewState::Open,
    };
    let label = format!("MR !{}", request["iid"].as_u64()?);
    Some(ReviewLink { label, url: request["web_url"].as_str()?.into(), state })
}
