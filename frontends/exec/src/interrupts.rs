//! What stops a run from outside: a signal, or its deadline.

use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::ending::Ending;

/// How long the last output may wait for its reader once the deadline has passed.
const GRACE: Duration = Duration::from_secs(1);

pub struct Interrupts {
    pub deadline: Option<Instant>,
    signals: Option<Signals>,
}

impl Interrupts {
    pub fn listen(timeout: Option<Duration>) -> Self {
        Self { deadline: timeout.map(|timeout| Instant::now() + timeout), signals: Signals::listen().ok() }
    }

    pub async fn unless<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Ending> {
        self.unless_by(self.deadline, work).await
    }

    /// The same, but `work` gets a moment even after the deadline.
    pub async fn unless_overdue<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Ending> {
        let deadline = self.deadline.map(|deadline| deadline.max(Instant::now() + GRACE));
        self.unless_by(deadline, work).await
    }

    /// The same, with another deadline.
    pub async fn unless_by<T>(
        &mut self,
        deadline: Option<Instant>,
        work: impl Future<Output = T>,
    ) -> Result<T, Ending> {
        let signal = async {
            match &mut self.signals {
                Some(signals) => signals.next().await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            () = signal => Err(Ending::Cancelled),
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => Err(Ending::Timeout),
            done = work => Ok(done),
        }
    }
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
