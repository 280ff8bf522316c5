//! Decides the connections of one command, or of the web tools, and asks the user about those that no rule covers.

mod question;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use mcode_agent::{Failure, Severity};
use mcode_net::{Connection, Destination, Site};
use mcode_session::{Decision, Session};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::question::ANY_HOST;
use crate::Permissions;
use crate::policy::Verdict;
use crate::question::{Question, quote_guidance, scope_of};
use crate::rules::rule_for_destination;

/// The most questions that one command may raise. After that, whatever no rule allows is refused.
const MAX_QUESTIONS: usize = 32;
const MAX_NOTES: usize = 20;

/// Who connects.
pub(crate) enum Client {
    Command {
        line: String,
    },
    /// The browser or `web_fetch`.
    Web,
}

/// The gateway's policy for one command, or for a session's web tools.
pub struct Connections {
    permissions: Arc<Permissions>,
    client: Client,
    answers: Mutex<UnsavedAnswers>,
    /// Held while a question is open, so that there is one at a time and none is asked twice.
    question_lock: tokio::sync::Mutex<()>,
    open_questions: watch::Sender<usize>,
    /// Is cancelled when the command has ended, which withdraws its open question.
    ended: CancellationToken,
    /// Sentences about refused and failed connections, which the model has not been given yet.
    notes: Mutex<Vec<String>>,
}

/// The answers that count only for this client, and are not saved as rules.
#[derive(Default)]
struct UnsavedAnswers {
    /// Each answer, keyed by the rule that would have covered its connection. An error holds the reason for a refusal.
    given: HashMap<String, Result<(), String>>,
    allows_any_host: bool,
}

impl Connections {
    pub fn of_command(session: &Session, line: &str) -> Result<Self, Failure> {
        Self::new(session, Client::Command { line: line.to_owned() })
    }

    pub fn of_web_tools(session: &Session) -> Result<Self, Failure> {
        Self::new(session, Client::Web)
    }

    fn new(session: &Session, client: Client) -> Result<Self, Failure> {
        Ok(Self {
            permissions: Permissions::of(session)?,
            client,
            answers: Mutex::default(),
            question_lock: tokio::sync::Mutex::default(),
            open_questions: watch::Sender::default(),
            ended: CancellationToken::new(),
            notes: Mutex::default(),
        })
    }

    /// How many questions about this client are open, now and as it changes.
    pub fn open_questions(&self) -> watch::Receiver<usize> {
        self.open_questions.subscribe()
    }

    /// Awaits `question`, and counts it among [`Self::open_questions`] meanwhile.
    pub async fn while_open<T>(&self, question: impl Future<Output = T>) -> T {
        self.open_questions.send_modify(|count| *count += 1);
        let _closed = scopeguard::guard((), |()| self.open_questions.send_modify(|count| *count -= 1));
        question.await
    }

    /// Withdraws the open question and asks no more. What has been allowed stays so.
    pub async fn stop_asking(&self) {
        self.ended.cancel();
        // The lock is free once the open question has been withdrawn.
        let _no_open_question = self.question_lock.lock().await;
    }

    /// A sentence for each connection that was refused or failed since the last call.
    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.notes.lock())
    }

    /// Why `connection` cannot be made whatever anyone answers, if that is so.
    pub fn why_denied(&self, connection: &Connection) -> Option<String> {
        if let Verdict::Deny(reason) = self.judge(connection) { Some(reason) } else { None }
    }

    fn judge(&self, connection: &Connection) -> Verdict {
        self.permissions.policy().judge_connection(self.permissions.mode(), &self.client, connection)
    }

    /// Decides by the rules and by this client's earlier answers. Returns `None` if the user has to be asked.
    pub fn decide(&self, connection: &Connection) -> Option<Result<(), String>> {
        match self.judge(connection) {
            Verdict::Allow => Some(Ok(())),
            Verdict::Deny(reason) => Some(Err(reason)),
            Verdict::Ask(question) => self.earlier_answer(&question, connection),
        }
    }

    /// Returns `None` if no answer that the user gave for this client covers `connection`.
    fn earlier_answer(&self, question: &Question, connection: &Connection) -> Option<Result<(), String>> {
        let answers = self.answers.lock();
        if let Some(answer) = answers.given.get(&rule_for_destination(&connection.destination)) {
            return Some(answer.clone());
        }
        // A question that comes from an ask rule offers no rule, and is still asked after "any public host".
        let comes_from_ask_rule = question.rules().is_empty();
        let is_covered = answers.allows_any_host && is_public(connection) && !comes_from_ask_rule;
        is_covered.then_some(Ok(()))
    }

    async fn decide_or_ask(&self, connection: &Connection) -> Result<(), String> {
        if let Some(decision) = self.decide(connection) {
            return decision;
        }
        let _only_question = self.question_lock.lock().await;
        loop {
            let mut changes = self.permissions.changes();
            let question = match self.judge(connection) {
                Verdict::Allow => return Ok(()),
                Verdict::Deny(reason) => return Err(reason),
                Verdict::Ask(question) => question,
            };
            if let Some(decision) = self.earlier_answer(&question, connection) {
                return decision;
            }
            // A switch of mode, or the answer to another command's question, may settle this one.
            let settled = async { while changes.changed().await.is_ok() && self.decide(connection).is_none() {} };
            tokio::select! {
                biased;
                () = self.ended.cancelled() => return Err("The command ended before the user had answered.".to_owned()),
                () = settled => {}
                answer = self.ask(&question, connection) => return answer,
            }
        }
    }

    /// Asks the user, and remembers the answer: as a rule if they chose that, and otherwise for this client.
    async fn ask(&self, question: &Question, connection: &Connection) -> Result<(), String> {
        let session = &self.permissions.session;
        if self.answers.lock().given.len() >= MAX_QUESTIONS {
            return Err(format!("One command may ask about {MAX_QUESTIONS} sites at most."));
        }
        let answer = if session.root().options.unattended {
            let remedy = question.flags().map(|flags| format!(" To allow it, pass {flags}.")).unwrap_or_default();
            let warning = format!("A connection to {} was refused.{remedy}", connection.destination);
            self.permissions.warn_once(warning);
            Err(question.refusal_when_unattended())
        } else {
            let decision = self.while_open(session.approve(&self.approval(question, connection))).await;
            if let Some(scope) = decision.choice.as_ref().and_then(scope_of) {
                // From here on the saved rule decides, so that taking it back has effect.
                match self.permissions.remember(question, scope).await {
                    Ok(()) => return Ok(()),
                    Err(failure) => {
                        session.notify(Severity::Warning, format!("Your answer holds for this command only: {failure}"))
                    }
                }
            }
            self.apply_decision(decision)
        };
        self.answers.lock().given.insert(rule_for_destination(&connection.destination), answer.clone());
        answer
    }

    /// Turns the user's decision into the connection's result, and notes a choice of "any public host".
    fn apply_decision(&self, decision: Decision) -> Result<(), String> {
        match decision.choice {
            Some(choice) if choice.kind.allows() => {
                self.answers.lock().allows_any_host |= choice.id == ANY_HOST;
                Ok(())
            }
            _ => {
                let said = quote_guidance(decision.guidance.as_deref());
                Err(format!("The user refused it.{said}"))
            }
        }
    }

    /// Queues a sentence for the model, unless it is a repeat or the queue is full.
    fn note(&self, note: String) {
        let mut notes = self.notes.lock();
        if notes.len() < MAX_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }
}

fn is_public(connection: &Connection) -> bool {
    matches!(&connection.destination, Destination::Site(site) if site.is_public())
}

#[async_trait]
impl mcode_net::Policy for Connections {
    async fn permit(&self, connection: &Connection) -> Result<(), String> {
        let decision = self.decide_or_ask(connection).await;
        if let Err(reason) = &decision
            && !reason.is_empty()
        {
            self.note(format!("The connection to {} was refused. {reason}", connection.destination));
        }
        decision
    }

    async fn revoked(&self, connection: &Connection) {
        let mut changes = self.permissions.changes();
        while self.why_denied(connection).is_none() {
            // The permissions outlive us, so this cannot fail.
            let _ = changes.changed().await;
        }
    }

    async fn own_server(&self, port: u16) -> Option<TcpStream> {
        self.permissions.session.sandbox().connect_to_own(port).await
    }

    fn unreachable(&self, site: &Site, error: &io::Error) {
        self.note(format!("Cannot reach {site}: {error}."));
    }
}
