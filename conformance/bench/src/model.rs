//! A model that only copies bytes. The strict one parses each request, which would cost more than what is measured.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use mcode_conformance::{Format, Step, say};
use memchr::memmem;
use parking_lot::Mutex;

use crate::platform;

pub const LAST_WORDS: &str = "QZXJVKWQ";
const SUBAGENT: &str = "You are a subagent";

pub struct Model {
    pub url: String,
    play: Arc<Mutex<Play>>,
}

/// How slow the model is. By default it takes no time.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// How long a new connection carries nothing, as during a look-up and the handshakes with a distant server.
    pub connecting: Duration,
    /// How long each reply takes. It then comes all at once, which leaves an agent no warning of its call.
    pub thinking: Duration,
}

#[derive(Default)]
struct Play {
    pace: Pace,
    /// When each reply of the script was sent.
    reply_times: Vec<SystemTime>,
    /// The shell tool's name in quotes. Only a request that has it belongs to the script.
    tool: String,
    replies: VecDeque<Arc<str>>,
    /// The reply to requests for titles, summaries and subagents, and to any request after the script.
    aside: Arc<str>,
    /// Text that the last request has only if the agent really did the work.
    proof: String,
    /// Whether the last request had the proof, and the memory in use when it came.
    end: Option<(bool, u64)>,
    /// When each request of the script came.
    arrivals: Vec<Instant>,
    /// How long the next reply stops before the last piece of its call's arguments.
    pause: Duration,
    /// Set if many sessions play the script at once: how many have come to its end. Those get no reply.
    sessions_at_end: Option<usize>,
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { url: format!("http://{}", listener.local_addr().unwrap()), play: Arc::default() };
        let play = model.play.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let play = play.clone();
                std::thread::spawn(move || serve(&stream, &play));
            }
        });
        model
    }

    /// Sets the script to `steps` followed by the final answer. The request for that answer has to contain `proof`.
    pub fn load(&self, format: Format, tool: &str, steps: Vec<Step>, proof: String) {
        let steps = steps.into_iter().chain([say(LAST_WORDS)]).enumerate();
        let replies = steps.map(|(number, step)| step.rendered(format, number).into()).collect();
        let aside = say("An aside of a few words.").rendered(format, 0).into();
        let mut play = self.play.lock();
        *play = Play { pace: play.pace, tool: format!("\"{tool}\""), replies, aside, proof, ..Play::default() };
    }

    pub fn set_pace(&self, pace: Pace) {
        self.play.lock().pace = pace;
    }

    pub fn reply_times(&self) -> Vec<SystemTime> {
        self.play.lock().reply_times.clone()
    }

    pub fn first_arrival(&self) -> Instant {
        self.play.lock().arrivals[0]
    }

    /// Lets any number of sessions play the loaded script, whose step N must print `ran-N`. Each is left waiting for
    /// the final answer, so that all are in the middle of a turn together.
    pub fn share_script(&self) {
        self.play.lock().sessions_at_end = Some(0);
    }

    pub fn sessions_at_end(&self) -> usize {
        self.play.lock().sessions_at_end.unwrap_or(0)
    }

    /// How long the agent took over each step, from the request that the step answered to the next request.
    pub fn step_times(&self) -> Vec<Duration> {
        self.play.lock().arrivals.windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    /// Has the first reply take this long between its call's name and the end of the call, as a real model does. That
    /// step is then timed from the end of the pause. It works for the Chat format.
    pub fn pause_in_first_call(&self, pause: Duration) {
        self.play.lock().pause = pause;
    }

    pub fn has_ended(&self) -> bool {
        self.play.lock().end.is_some()
    }

    /// Panics unless the agent did all the work. Returns its memory in KiB at its last request.
    pub fn verdict(&self) -> u64 {
        let play = self.play.lock();
        assert!(
            matches!(play.end, Some((true, _))),
            "{} replies are left, or `{}` is missing",
            play.replies.len(),
            play.proof
        );
        play.end.unwrap_or_default().1
    }
}

fn serve(mut stream: &TcpStream, play: &Mutex<Play>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let pace = play.lock().pace;
    std::thread::sleep(pace.connecting);
    let mut input = BufReader::new(stream);
    let mut body = Vec::new();
    while !input.fill_buf()?.is_empty() {
        let head = input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let lengths: Vec<usize> =
            head.filter_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()).collect();
        body.resize(lengths.first().copied().unwrap_or(0), 0);
        input.read_exact(&mut body)?;
        let Some(reply) = play.lock().answer(&body) else { continue };
        let head =
            format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {}\r\n\r\n", reply.len());
        let response = head + &reply;
        let mut rest = response.as_str();
        let pause = std::mem::take(&mut play.lock().pause);
        if !pause.is_zero() {
            let last_arguments = response.rfind("\"arguments\"").expect("the first reply has a call");
            stream.write_all(&response.as_bytes()[..last_arguments])?;
            rest = &response[last_arguments..];
            std::thread::sleep(pause);
            play.lock().arrivals = vec![Instant::now()];
        }
        if !Arc::ptr_eq(&reply, &play.lock().aside) {
            std::thread::sleep(pace.thinking);
            play.lock().reply_times.push(SystemTime::now());
        }
        stream.write_all(rest.as_bytes())?;
    }
    Ok(())
}

impl Play {
    fn answer(&mut self, body: &[u8]) -> Option<Arc<str>> {
        let has = |text: &str| memmem::find(body, text.as_bytes()).is_some();
        let belongs_to_script = has(&self.tool) && !has(SUBAGENT);
        if belongs_to_script && let Some(sessions_at_end) = &mut self.sessions_at_end {
            let steps_done = (1..).take_while(|step| has(&format!("ran-{step}"))).count();
            if steps_done + 1 < self.replies.len() {
                return Some(self.replies[steps_done].clone());
            }
            *sessions_at_end += 1;
            return None;
        }
        let next_reply = if belongs_to_script { self.replies.pop_front() } else { None };
        let Some(reply) = next_reply else { return Some(self.aside.clone()) };
        self.arrivals.push(Instant::now());
        if self.replies.is_empty() {
            self.end = Some((has(&self.proof), platform::memory_kib()));
        }
        Some(reply)
    }
}
