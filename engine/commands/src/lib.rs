//! The built-in slash commands: `/init`, and plain-text versions of the TUI's panels for clients such as editors.

mod init;

use std::sync::Arc;

use mcode_agent::{Failure, Stop, Turn, async_trait};
use mcode_assets::prompts;
use mcode_model::Usage;
use mcode_session::{AfterCommand, Command, ContextUsage, Registry, Session, SettingValue, TurnCommand};
use mcode_side_question::{Purpose, Question, Transcript};

const MODEL: &str = "model";
/// A side question cannot use the provider's cache, so it reads no more tokens of the transcript than this.
const MAX_SIDE_WINDOW: u64 = 64_000;

pub fn register(session: &Arc<Session>, registry: &mut Registry) {
    init::register(session, registry);
    // The model writes a subagent's prompts, and must not be able to run these commands.
    if session.parent.is_some() {
        return;
    }
    let report = |name, description, write: fn(&Session) -> String| {
        let session = session.clone();
        Command::reply(name, description, move |_| std::future::ready(Ok(write(&session))))
    };
    registry.command(report("help", "List the slash commands", help));
    registry.command(report("status", "Show the model, the context and what was spent", overview));
    registry.command(report("context", "Show what fills the context window", context));

    registry.command(report("new", "Say how to start afresh", |_| "Start a new thread in your editor.".to_owned()));

    let switching = session.clone();
    let switch = move |name: String| std::future::ready(list_or_switch_model(&switching, &name));
    registry
        .command(Command::reply(MODEL, "List the models, or use another in this session", switch).with_hint("[name]"));
    let side =
        Command::work("side", "Ask a question that stays out of the conversation", SideQuestion(session.clone()));
    registry.command(side.with_hint("<question>"));
}

fn help(session: &Session) -> String {
    let line = |it: Command| format!("- `/{} {}` {}\n", it.name, it.hint.unwrap_or_default(), it.description);
    session.commands().into_iter().map(line).collect::<String>().replace(" ` ", "` ")
}

fn overview(session: &Session) -> String {
    let model = session.model_in_use().map_or("none".to_owned(), |model| model.reference());
    format!("- Session: `{}`\n- Model: `{model}`\n{}{}", session.id, context(session), spending(session))
}

fn context(session: &Session) -> String {
    let window = session.model_in_use().map_or(0, |model| model.context_window);
    let used = ContextUsage::of(session);
    let parts: Vec<_> = used.parts.iter().map(|(name, tokens)| format!("{name} {tokens}")).collect();
    format!("- Context: {} of {window} tokens ({})\n", used.tokens, parts.join(", "))
}

/// Lists the session's tokens and cost, as Markdown.
pub fn spending(session: &Session) -> String {
    let spent = session.spending.total();
    let Usage { input, output, cache_read, cache_write, .. } = spent.usage;
    let cost = spent.cost().map_or("unknown".to_owned(), |cost| format!("${cost:.4}"));
    format!(
        "- Tokens: {input} in, {output} out, {cache_read} read from the cache, {cache_write} written to it\n\
         - Cost: {cost}\n"
    )
}

fn list_or_switch_model(session: &Session, name: &str) -> Result<String, Failure> {
    if !name.is_empty() {
        session.change_setting(MODEL, name)?;
        return Ok(format!("This session now uses `{}`.", session.model()?.reference()));
    }
    let current = session.model()?.reference();
    let line = |it: SettingValue| format!("- `{}`{}\n", it.id, if it.id == current { " (in use)" } else { "" });
    let models = session.settings().into_iter().filter(|(id, _)| *id == MODEL).flat_map(|(_, setting)| setting.values);
    Ok(models.map(line).collect::<String>() + "\n`/model NAME` switches.")
}

/// `/side` for editors. The TUI opens a fork instead, but an editor could not show what a fork does, so here the model
/// gets no tools.
struct SideQuestion(Arc<Session>);

#[async_trait]
impl TurnCommand for SideQuestion {
    async fn run(&self, ask: &str, turn: &mut Turn<'_>) -> Result<AfterCommand, Stop> {
        if ask.is_empty() {
            return Err(Failure::invalid("put your question after /side").into());
        }
        let window = turn.model.context_window.min(MAX_SIDE_WINDOW);
        let transcript = Transcript::of(turn.history);
        let question = Question {
            purpose: Purpose::SideQuestion,
            system: prompts::SIDE_QUESTION,
            ask,
            window,
            max_attempts: None,
        };
        let answer = turn.cancel.run_until_cancelled(transcript.ask(&self.0, &turn.model, question)).await;
        self.0.say(&answer.ok_or(Stop::Cancelled)?.map_err(Failure::from)?);
        Ok(AfterCommand::Done)
    }
}
