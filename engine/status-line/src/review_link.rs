//! The pull or merge request of a workspace's branch, as GitHub's or GitLab's own command reports it.

use std::path::Path;
use std::time::Duration;

use mcode_sandbox::{Program, RunLimits};
use serde::Serialize;
use serde_json::Value;

const LIMITS: RunLimits = RunLimits { timeout: Duration::from_secs(15), max_output_bytes: 4 << 20 };
/// Without these variables, `gh` and `glab` look for newer versions of themselves and report their use.
const NO_TELEMETRY: [(&str, &str); 3] =
    [("GH_NO_UPDATE_NOTIFIER", "1"), ("GLAB_CHECK_UPDATE", "false"), ("GLAB_SEND_TELEMETRY", "false")];

#[derive(Serialize)]
pub struct ReviewLink {
    /// Such as `PR #12` or `MR !12`.
    pub label: String,
    pub url: String,
    pub state: ReviewState,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewState {
    Open,
    Running,
    ChangesRequested,
    Failing,
    Conflict,
    Ready,
    Merged,
    Closed,
}

/// Returns `None` if the branch has no request, or neither `gh` nor `glab` is installed and signed in.
///
/// Each program picks the remote itself, so a repository cannot send it to a host that it does not know.
pub async fn find_review_link(cwd: &Path) -> Option<ReviewLink> {
    mcode_host::git::branch(cwd)?;
    let fields = "number,url,state,mergeable,reviewDecision,statusCheckRollup";
    match json_output(cwd, Program::new("gh").args(["pr", "view", "--json", fields])).await {
        Some(request) => of_github(&request),
        None => of_gitlab(&json_output(cwd, Program::new("glab").args(["mr", "view", "--output", "json"])).await?),
    }
}

async fn json_output(cwd: &Path, program: Program) -> Option<Value> {
    let mut child = program.current_dir(cwd).envs(NO_TELEMETRY).spawn().await.ok()?;
    let stdout = child.communicate(&[], LIMITS).await.ok()?.stdout;
    // glab prints its warnings to stdout too, before the JSON.
    let start = stdout.iter().position(|byte| *byte == b'{')?;
    serde_json::from_slice(&stdout[start..]).ok()
}

fn of_github(request: &Value) -> Option<ReviewLink> {
    let checks = || request["statusCheckRollup"].as_array().into_iter().flatten();
    let any_check = |words: &[&str]| {
        let mut states = checks().flat_map(|check| ["state", "status", "conclusion"].map(|key| &check[key]));
        states.any(|state| words.iter().any(|word| state == word))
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
    let pipeline = request["head_pipeline"]["status"].as_str();
    let merging = request["detailed_merge_status"].as_str();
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
