//! The connections of one command, or of the web tools: which may be made, and the asking that the rest lead to.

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
use crate::question::{Question, scope_of};
use crate::rules::rule_for_destination;

/// One command cannot bury the user in questions. Past this many, it is refused what no rule allows.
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

pub struct Connections {
    permissions: Arc<Permissions>,
    client: Client,
    answers: Mutex<Answers>,
    /// Held while a question is open, so that there is one at a time and none is asked twice.
    turn: tokio::sync::Mutex<()>,
    open_questions: watch::Sender<usize>,
    ended: CancellationToken,
    /// What the model has not yet been told.
    notes: Mutex<Vec<String>>,
}

/// What the user has said for this client alone.
#[derive(Default)]
struct Answers {
    /// By the rule that would have covered the connection.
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
            turn: tokio::sync::Mutex::default(),
            open_questions: watch::Sender::default(),
            ended: CancellationToken::new(),
            notes: Mutex::default(),
        })
    }

    /// How many questions about this client are open, now and as it changes.
    pub fn open_questions(&self) -> watch::Receiver<usize> {
        self.open_questions.subscribe()
    }

    /// Counts `question` as open for as long as it takes.
    pub async fn while_open<T>(&self, question: impl Future<Output = T>) -> T {
        self.open_questions.send_modify(|count| *count += 1);
        let _closed = scopeguard::guard((), |()| self.open_questions.send_modify(|count| *count -= 1));
        question.await
    }

    /// Withdraws the open question and asks no more. What has been allowed stays so.
    pub async fn stop_asking(&self) {
        self.ended.cancel();
        drop(self.turn.lock().await);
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

    /// Returns `None` if the user has to be asked.
    fn decide(&self, connection: &Connection) -> Option<Result<(), String>> {
        match self.judge(connection) {
            Verdict::Allow => Some(Ok(())),
            Verdict::Deny(reason) => Some(Err(reason)),
            Verdict::Ask(question) => {
                let answers = self.answers.lock();
                // An ask rule is heard even after "any host".
                let is_covered = answers.allows_any_host && is_public(connection) && !question.rules().is_empty();
                let given = answers.given.get(&rule_for_destination(&connection.destination)).cloned();
                given.or(is_covered.then_some(Ok(())))
            }
        }
    }

    async fn decide_or_ask(&self, connection: &Connection) -> Result<(), String> {
        if let Some(decision) = self.decide(connection) {
            return decision;
        }
        let _turn = self.turn.lock().await;
        loop {
            let mut changes = self.permissions.changes();
            let Verdict::Ask(question) = self.judge(connection) else {
                return self.decide(connection).unwrap_or(Ok(()));
            };
            if let Some(decision) = self.decide(connection) {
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

    async fn ask(&self, question: &Question, connection: &Connection) -> Result<(), String> {
        let session = &self.permissions.session;
        if self.answers.lock().given.len() >= MAX_QUESTIONS {
            return Err(format!("One command may ask about {MAX_QUESTIONS} sites at most."));
        }
        let answer = if session.root().options.unattended {
            let remedy = question.flags().map(|flags| format!(" To allow it, pass {flags}.")).unwrap_or_default();
            let warning = format!("A connection to {} was refused.{remedy}", connection.destination);
            self.permissions.warn_once(warning);
            Err(question.unanswerable())
        } else {
            let decision = self.while_open(session.approve(&self.approval(question, connection))).await;
            if let Some(scope) = decision.choice.as_ref().and_then(scope_of) {
                // From here on the saved rule decides, so that taking it back has effect.
                match self.permissions.keep(question, scope).await {
                    Ok(()) => return Ok(()),
                    Err(failure) => {
                        session.notify(Severity::Warning, format!("Your answer holds for this command only: {failure}"))
                    }
                }
            }
            self.take(decision)
        };
        self.answers.lock().given.insert(rule_for_destination(&connection.destination), answer.clone());
        answer
    }

    fn take(&self, decision: Decision) -> Result<(), String> {
        match decision.choice {
            Some(choice) if choice.kind.allows() => {
                self.answers.lock().allows_any_host |= choice.id == ANY_HOST;
                Ok(())
            }
            _ => {
                let said = decision.guidance.map(|said| format!(" They said: {said}")).unwrap_or_default();
                Err(format!("The user refused it.{said}"))
            }
        }
    }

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
