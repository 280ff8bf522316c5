//! Launchers that have no program, kept so that the next program need not start one.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Child, Launcher};
use crate::Program;

/// Holds at most one launcher with a spare shell, and one without.
#[derive(Clone, Default)]
pub(crate) struct IdleLaunchers(Arc<Mutex<Slots>>);

#[derive(Default)]
struct Slots {
    with_spare_shell: Option<Launcher>,
    empty: Option<Launcher>,
}

impl IdleLaunchers {
    /// Starts `program` in an idle launcher, or else in one from `new_launcher`.
    pub async fn launch<Starting: Future<Output = io::Result<Launcher>>>(
        &self,
        program: Program,
        new_launcher: impl Fn() -> Starting,
    ) -> io::Result<Child> {
        let with_spare_shell = if program.expects_another { self.0.lock().with_spare_shell.take() } else { None };
        let launcher = match with_spare_shell.filter(Launcher::is_still_idle) {
            Some(launcher) => launcher,
            None => self.empty_launcher(&new_launcher).await?,
        };
        let (child, next_shell) = launcher.launch(program, self).await?;
        // If this fails, the next command starts its own shell.
        if let Some(start) = next_shell
            && let Ok(mut launcher) = self.empty_launcher(&new_launcher).await
            && launcher.start_spare_shell(start).await.is_ok()
        {
            self.put(launcher);
        }
        Ok(child)
    }

    async fn empty_launcher<Starting: Future<Output = io::Result<Launcher>>>(
        &self,
        new_launcher: impl Fn() -> Starting,
    ) -> io::Result<Launcher> {
        let idle = self.0.lock().empty.take();
        match idle.filter(Launcher::is_still_idle) {
            Some(launcher) => Ok(launcher),
            None => new_launcher().await,
        }
    }

    /// Keeps `launcher`. Any that it replaces is dropped, which ends that one.
    pub fn put(&self, launcher: Launcher) {
        let mut slots = self.0.lock();
        if launcher.has_spare_shell() {
            slots.with_spare_shell = Some(launcher);
        } else {
            slots.empty = Some(launcher);
        }
    }
}
