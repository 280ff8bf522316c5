//! What the engine does for a sandboxed job while it runs: the parts of the sandbox that the kernel cannot do.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, io};

use mcode_agent::{Intent, Request, Severity, ToolKind};
use mcode_host::path::name_from;
use mcode_sandbox::{Confinement, Sandbox, Vacancy};
use mcode_session::{Approval, Choice, ChoiceKind, Session};
use parking_lot::Mutex;

/// Protected paths that appeared beside a sandboxed command, and that the user said are theirs.
#[derive(Default)]
struct Claimed(Mutex<HashSet<PathBuf>>);

pub(crate) struct Confined {
    pub sandbox: Arc<Sandbox>,
    pub confinement: Arc<Confinement>,
    in_background: AtomicBool,
    session: Arc<Session>,
    vacancies: Vec<Vacancy>,
    cleared: Mutex<HashSet<PathBuf>>,
    untold: Mutex<Vec<String>>,
}

impl Confined {
    /// Call this before the job starts.
    pub fn new(session: Arc<Session>, sandbox: Arc<Sandbox>, confinement: Arc<Confinement>) -> Self {
        let vacancies = confinement.vacancies();
        let (in_background, cleared, untold) = Default::default();
        Self { sandbox, confinement, in_background, session, vacancies, cleared, untold }
    }

    /// Sets aside each protected file that has appeared. False if the job must stop, because that does not hold it.
    pub fn clear_vacancies(&self) -> bool {
        let claimed = self.session.root().parts.get_or_insert_with(Claimed::default);
        let mut holds = true;
        for vacancy in self.vacancies.iter().filter(|vacancy| !claimed.0.lock().contains(vacancy.path())) {
            let Some(outcome) = vacancy.set_aside().transpose() else { continue };
            holds &= self.cleared.lock().insert(vacancy.path().to_owned()) && outcome.is_ok();
            self.report(vacancy.path(), outcome);
        }
        holds
    }

    /// Its call has returned. From here on, a new file is as likely to be the user's as the job's.
    pub fn move_to_background(&self) {
        self.clear_vacancies();
        self.in_background.store(true, Relaxed);
    }

    /// What the model has not yet been told of the files set aside.
    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.untold.lock())
    }

    fn report(&self, path: &Path, outcome: io::Result<PathBuf>) {
        let name = |path| name_from(&self.session.cwd, path);
        let fate = match &outcome {
            Ok(aside) => format!("It was renamed to {}", name(aside)),
            Err(error) => format!("It could not be renamed ({error}), so check it"),
        };
        let news = format!("{} appeared while a sandboxed command ran, which may not create it. {fate}.", name(path));
        self.untold.lock().push(format!("[{news} To create it, use `write` or leave_sandbox, and the user is asked.]"));
        self.session.notify(Severity::Warning, &news);
        if let Ok(aside) = outcome
            && self.in_background.load(Relaxed)
            && !self.session.root().options.unattended
        {
            tokio::spawn(offer_to_restore(self.session.clone(), path.to_owned(), aside, news));
        }
    }
}

async fn offer_to_restore(session: Arc<Session>, path: PathBuf, aside: PathBuf, reason: String) {
    let name = name_from(&session.cwd, &path);
    let id = format!("restore:{}", name_from(&session.cwd, &aside));
    let approval = Approval {
        request: Request::new(id, "bash", serde_json::json!({})),
        intent: Intent::new(ToolKind::Edit, format!("Put {name} back"), []),
        reason,
        body: None,
        choices: vec![
            Choice::new("restore", "It is mine: put it back", ChoiceKind::AllowOnce),
            Choice::new("leave", "Leave it renamed", ChoiceKind::RejectOnce),
        ],
    };
    let decision = session.closing.run_until_cancelled(session.approve(&approval)).await;
    if decision.and_then(|decision| decision.choice).is_none_or(|choice| choice.kind != ChoiceKind::AllowOnce) {
        return;
    }
    let is_free = path.symlink_metadata().is_err();
    match if is_free { fs::rename(&aside, &path) } else { Err(io::ErrorKind::AlreadyExists.into()) } {
        Ok(()) => {
            session.root().parts.get_or_insert_with(Claimed::default).0.lock().insert(path);
            session.remind(format!("The user put {name} back."));
        }
        Err(error) => session.notify(Severity::Warning, format!("{name} could not be put back: {error}.")),
    }
}
