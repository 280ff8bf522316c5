//! Asking the user for a yes, a choice or a key in the shell. Questions go to stderr, so that stdout stays the result.

use std::io::{self, IsTerminal, Read, Write};

use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal;
use mcode_protocol::Error;
use mcode_protocol::ext::provider::Confidential;

use crate::output::prompt;

pub(crate) const KEY_VARIABLE: &str = "MCODE_PROVIDER_API_KEY";
/// More than any key, so that the engine can say what is wrong with what was piped in.
const MAX_PIPED_BYTES: u64 = 64 << 10;

pub(crate) fn has_terminal() -> bool {
    io::stdin().is_terminal()
}

pub(crate) fn line(question: &str) -> Result<String, Error> {
    prompt(&format!("{question} "));
    let mut answer = String::new();
    match io::stdin().read_line(&mut answer).map_err(unreadable)? {
        0 => Err(Error::cancelled()),
        _ => Ok(answer.trim().to_owned()),
    }
}

/// Fails unless the user says yes, or has with `--yes`.
pub(crate) fn confirm(question: &str, yes: bool) -> Result<(), Error> {
    if yes {
        return Ok(());
    } else if !has_terminal() {
        return Err(Error::invalid("nothing was changed: there is no terminal to ask on, so add --yes"));
    }
    match line(&format!("{question} [y/N]"))?.to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::invalid("nothing was changed")),
    }
}

/// The index of the option that the user numbers or names.
pub(crate) fn choice<'a>(what: &str, options: impl Iterator<Item = &'a str>) -> Result<usize, Error> {
    let options: Vec<_> = options.collect();
    prompt(&options.iter().zip(1..).map(|(name, number)| format!("{number:>3}. {name}\n")).collect::<String>());
    loop {
        let answer = line(&format!("{what} (1 to {}, or its name):", options.len()))?;
        let numbered = answer.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        let named = options.iter().position(|name| name.eq_ignore_ascii_case(&answer));
        if let Some(index) = numbered.filter(|index| *index < options.len()).or(named) {
            return Ok(index);
        }
    }
}

/// The key in the variable `name`, which must then be set, else in the usual one.
pub(crate) fn key_from_variable(name: Option<&str>) -> Result<Option<Confidential>, Error> {
    let key = std::env::var(name.unwrap_or(KEY_VARIABLE)).ok().filter(|key| !key.trim().is_empty());
    match name {
        // A key that was given here by mistake must not be repeated.
        Some(name)
            if !name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_') && key.is_none() =>
        {
            Err(Error::invalid("--api-key-env takes the name of a variable that is set, not the key itself"))
        }
        Some(name) if key.is_none() => Err(Error::invalid(format!("{name} is not set; export the key in it"))),
        _ => Ok(key.map(Confidential)),
    }
}

/// A key from the usual variable, else typed unseen, else piped in. It may be empty.
pub(crate) fn key(question: &str) -> Result<Confidential, Error> {
    if let Some(key) = key_from_variable(None)? {
        prompt(&format!("Taking the key from {KEY_VARIABLE}.\n"));
        return Ok(key);
    }
    if !has_terminal() {
        return io::read_to_string(io::stdin().take(MAX_PIPED_BYTES)).map(Confidential).map_err(unreadable);
    }
    // Echo goes off before the question shows, or a quick paste would be seen.
    terminal::enable_raw_mode().map_err(unreadable)?;
    prompt(&format!("{question}: "));
    let typed = read_unseen();
    terminal::disable_raw_mode().map_err(unreadable)?;
    prompt("\n");
    typed.map(Confidential)
}

fn read_unseen() -> Result<String, Error> {
    let mut typed = String::new();
    loop {
        let Event::Key(key) = event::read().map_err(unreadable)? else { continue };
        match (key.code, key.modifiers == KeyModifiers::CONTROL) {
            _ if key.is_release() => {}
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => return Ok(typed),
            (KeyCode::Esc, _) | (KeyCode::Char('c' | 'd'), true) => return Err(Error::cancelled()),
            (KeyCode::Backspace, _) if typed.pop().is_some() => _ = write!(io::stderr(), "\u{8} \u{8}"),
            (KeyCode::Char(character), false) => {
                typed.push(character);
                prompt("•");
            }
            _ => {}
        }
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::invalid(format!("cannot read the answer: {error}"))
}
