//! The tool that ends Plan mode: it puts the plan before the user.

use std::sync::Arc;

use async_trait::async_trait;
use mcode_agent::{Action, CallContext, Intent, Tool, ToolFailure, ToolKind, ToolOutput, parse_arguments, tool_spec};
use mcode_model::ToolSpec;
use mcode_session::{Approval, Choice, ChoiceKind, Decision};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::question::quote_guidance;
use crate::{Mode, Permissions};

const REVISE: &str = "revise";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    plan: String,
}

/// Offered in every mode, because a change of tools would cost the provider's cache.
pub(crate) struct ExitPlanMode(pub Arc<Permissions>);

#[async_trait]
impl Tool for ExitPlanMode {
    fn spec(&self) -> ToolSpec {
        tool_spec::<Arguments>("ExitPlanMode", "Only in Plan mode: give the user your finished plan to approve.")
    }

    async fn prepare(&self, arguments: Value, call: CallContext) -> Result<Action, ToolFailure> {
        let Arguments { plan } = parse_arguments(arguments)?;
        let permissions = self.0.clone();
        if permissions.mode() != Mode::Plan {
            return Err("This session is not in Plan mode. Go on with the work.".into());
        } else if plan.trim().is_empty() {
            return Err("The plan is empty. Put all of it in `plan`.".into());
        }
        let intent = Intent::new(ToolKind::SwitchMode, "Review the plan", []);
        let approval = Approval {
            request: (*call.request).clone(),
            intent: intent.clone(),
            reason: "Carry out this plan?".to_owned(),
            body: Some(plan.clone()),
            choices: choices(permissions.mode_after_plan()),
        };
        Ok(Action::new(intent, async move |_| {
            let Decision { choice, guidance } = permissions.session.approve(&approval).await;
            let said = quote_guidance(guidance.as_deref());
            match choice {
                Some(Choice { id, kind: ChoiceKind::AllowOnce, .. }) => {
                    permissions.session.change_setting("mode", &id)?;
                    // The plan vanishes with the question, so it is put in the transcript for the user to follow.
                    permissions.session.say(&format!("{plan}\n\n"));
                    Ok(ToolOutput::text(format!(
                        "The user approved the plan, and Plan mode is over. Carry it out.{said}"
                    )))
                }
                _ if guidance.is_some() => Ok(ToolOutput::text(format!("Revise the plan and present it again.{said}"))),
                Some(choice) if choice.id == REVISE => {
                    Ok(ToolOutput::text("The user wants the plan changed. Ask what should change, and end your turn."))
                }
                _ => Err(ToolFailure::Refused("The user rejected the plan. Do none of it, and end your turn.".into())),
            }
        }))
    }
}

/// The answers to "Carry out this plan?". The id of each approving one is the mode that it switches to.
fn choices(after_plan: Mode) -> Vec<Choice> {
    let approve =
        |mode: Mode| Choice::new(mode.id(), format!("Approve, in {} mode", mode.name()), ChoiceKind::AllowOnce);
    vec![
        approve(after_plan),
        approve(if after_plan == Mode::Auto { Mode::Ask } else { Mode::Auto }),
        Choice::new(REVISE, "Revise it", ChoiceKind::RejectOnce),
        Choice::new("reject", "Reject it", ChoiceKind::RejectAlways),
    ]
}
