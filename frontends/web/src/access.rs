//! Who is let in. Whoever is can run commands as the user.
//!
//! A link's secret is traded once for a credential. That is no cookie, since a browser sends a cookie to every port of
//! its host, and the agent's own servers run there. The page keeps it in the storage of its origin.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use hyper::HeaderMap;
use hyper::header::{HOST, ORIGIN};
use hyper::http::uri::Authority;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use uuid::Uuid;

/// Past this, the browser that came first needs a new link.
const MAX_CREDENTIALS: usize = 64;
/// An address that has guessed wrong this often within [`GUESS_WINDOW`] can use no link for the rest of that time.
const MAX_WRONG_GUESSES: u32 = 20;
const GUESS_WINDOW: Duration = Duration::from_secs(60);
/// While this many addresses are guessing, no further one is heard.
const MAX_GUESSING_ADDRESSES: usize = 10_000;

#[derive(Debug, PartialEq)]
pub(crate) enum Refusal {
    Wrong,
    TooManyGuesses,
}

pub(crate) struct Access {
    /// The host name that the user gave, without its port.
    host_name: Option<String>,
    link_secret: watch::Sender<String>,
    credentials: Mutex<VecDeque<String>>,
    /// When each address first guessed wrong, and how often it has since.
    wrong_guesses: Mutex<HashMap<IpAddr, (Instant, u32)>>,
}

impl Access {
    pub(crate) fn new(host: Option<&str>) -> Self {
        Self {
            host_name: host.and_then(|host| Some(host.parse::<Authority>().ok()?.host().to_owned())),
            link_secret: watch::Sender::new(new_secret()),
            credentials: Mutex::default(),
            wrong_guesses: Mutex::default(),
        }
    }

    pub(crate) fn link_secrets(&self) -> watch::Receiver<String> {
        self.link_secret.subscribe()
    }

    /// Whether `Host` is an address, `localhost` or the user's own name. Any other name could be a stranger's, pointed
    /// at this machine so that their page counts as ours. The port is free, since a tunnel may change it.
    pub(crate) fn is_for_this_server(&self, headers: &HeaderMap) -> bool {
        let Some(Ok(authority)) = headers.get(HOST).map(|host| Authority::try_from(host.as_bytes())) else {
            return false;
        };
        let name = authority.host();
        let is_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        let is_given = self.host_name.as_ref().is_some_and(|given| given.eq_ignore_ascii_case(name));
        is_address || is_given || name == "localhost"
    }

    /// Whether the request comes from this server's own page. Either scheme counts, since a proxy may add TLS.
    pub(crate) fn is_from_own_page(headers: &HeaderMap) -> bool {
        let text = |name| headers.get(name)?.to_str().ok();
        let page = text(ORIGIN).and_then(|origin| origin.strip_prefix("http://").or(origin.strip_prefix("https://")));
        page.is_some() && page == text(HOST)
    }

    /// Trades the link's secret for a new credential, and replaces the link. A credential is returned as it is.
    pub(crate) fn trade(&self, secret: &str, peer: IpAddr) -> Result<String, Refusal> {
        if self.is_credential(secret) {
            return Ok(secret.to_owned());
        }
        self.count_guess(peer, || {
            if !is_same(secret, &self.link_secret.borrow()) {
                return None;
            }
            self.link_secret.send_replace(new_secret());
            let credential = new_secret();
            let mut credentials = self.credentials.lock();
            credentials.push_front(credential.clone());
            credentials.truncate(MAX_CREDENTIALS);
            Some(credential)
        })
    }

    /// A right credential always passes. Behind a tunnel everyone has one address, and a stranger's guesses must not
    /// lock the user out.
    pub(crate) fn check(&self, credential: &str, peer: IpAddr) -> Result<(), Refusal> {
        if self.is_credential(credential) { Ok(()) } else { self.count_guess(peer, || None) }
    }

    fn is_credential(&self, text: &str) -> bool {
        self.credentials.lock().iter().any(|credential| is_same(text, credential))
    }

    /// Runs `guess` unless `peer` has been wrong too often. Only one runs at a time, so a link cannot be used twice.
    fn count_guess<T>(&self, peer: IpAddr, guess: impl FnOnce() -> Option<T>) -> Result<T, Refusal> {
        let mut wrong_guesses = self.wrong_guesses.lock();
        wrong_guesses.retain(|_, (first, _)| first.elapsed() < GUESS_WINDOW);
        let is_spent = wrong_guesses.get(&peer).is_some_and(|(_, count)| *count >= MAX_WRONG_GUESSES);
        if is_spent || wrong_guesses.len() >= MAX_GUESSING_ADDRESSES {
            return Err(Refusal::TooManyGuesses);
        }
        guess().ok_or_else(|| {
            wrong_guesses.entry(peer).or_insert((Instant::now(), 0)).1 += 1;
            Refusal::Wrong
        })
    }
}

/// 122 random bits from the system.
fn new_secret() -> String {
    Uuid::new_v4().simple().to_string()
}

/// Hashes are compared, so that the time taken says nothing about how much of a guess was right.
fn is_same(guess: &str, secret: &str) -> bool {
    Sha256::digest(guess) == Sha256::digest(secret)
}
