//! Parts of a command line that need no rule of their own.

use mcode_conformance::{Permit, Scenario, bash};
use serde_json::json;

use super::{attempt, open};

#[test]
fn a_pure_filter_needs_no_rule_but_one_can_deny_it() {
    let rules = json!({"allow": ["bash(seq:*)"], "deny": ["bash(tac)"]});
    let scenario = Scenario::new().data_file("permission.json", rules.to_string());
    let mut client = open(&scenario, "ask", Permit::Refuse);
    assert_eq!(attempt(&scenario, &mut client, bash("seq 30 2>&1 | grep 2 | sort -rn | tail -1")), ("2".into(), false));
    assert!(attempt(&scenario, &mut client, bash("seq 3 | sort -o out")).1);
    assert!(attempt(&scenario, &mut client, bash("seq 3 | tac")).0.contains("denies"));
}

#[test]
fn one_answer_covers_each_commit_whose_message_is_a_quoted_here_document() {
    let scenario = Scenario::new();
    let mut client = open(&scenario, "ask", Permit::Always);
    let commit = |delimiter, text| bash(format!("git commit --allow-empty -m \"$(cat <<{delimiter}\n{text}\nEOF\n)\""));
    assert!(attempt(&scenario, &mut client, commit("'EOF'", "First")).1);
    client.0.permit(Permit::Refuse);
    assert!(!attempt(&scenario, &mut client, commit("'EOF'", "Second\n\nCosts $5; touch x")).1);
    assert_eq!(scenario.git(["log", "-1", "--format=%B"]).trim(), "Second\n\nCosts $5; touch x");
    assert!(attempt(&scenario, &mut client, commit("EOF", "$(touch x)")).1);
}
