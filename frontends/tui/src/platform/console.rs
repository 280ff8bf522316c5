//! Reads the Windows console.
//!
//! crossterm's own reader loses characters outside the basic plane, such as emoji, and those typed as Alt codes. It
//! also takes AltGr for Ctrl and Alt, which leaves many keyboards without `@` or `\`.

use std::io;
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use parking_lot::Mutex;
use windows_sys::Win32::Foundation::{HANDLE, WAIT_OBJECT_0, WAIT_TIMEOUT};
use windows_sys::Win32::System::Console::*;
use windows_sys::Win32::System::Threading::WaitForSingleObject;

const ALT_KEY: u16 = 0x12;

static READER: Mutex<Reader> = Mutex::new(Reader { next: None, high_surrogate: None, is_button_down: false });

struct Reader {
    next: Option<Event>,
    high_surrogate: Option<u16>,
    is_button_down: bool,
}

fn input() -> HANDLE {
    // SAFETY: the call only reads a number.
    unsafe { GetStdHandle(STD_INPUT_HANDLE) }
}

pub fn read_event() -> io::Result<Event> {
    loop {
        poll_event(Duration::from_secs(3600))?;
        if let Some(event) = READER.lock().next.take() {
            return Ok(event);
        }
    }
}

/// Returns whether an event has come within `timeout`.
pub fn poll_event(timeout: Duration) -> io::Result<bool> {
    let deadline = Instant::now() + timeout;
    let mut reader = READER.lock();
    while reader.next.is_none() {
        let left = deadline.saturating_duration_since(Instant::now()).as_millis() as u32;
        let mut record = INPUT_RECORD::default();
        let mut count = 0;
        // SAFETY: there is room for the one record that is asked for.
        unsafe {
            match WaitForSingleObject(input(), left) {
                WAIT_TIMEOUT => return Ok(false),
                WAIT_OBJECT_0 if ReadConsoleInputW(input(), &mut record, 1, &mut count) != 0 => {}
                _ => return Err(io::Error::last_os_error()),
            }
        }
        reader.next = reader.translate(&record);
    }
    Ok(true)
}

/// Unblocks the thread that waits for a key, by making up a resize.
pub fn wake_reader() {
    let record = INPUT_RECORD { EventType: WINDOW_BUFFER_SIZE_EVENT as u16, ..INPUT_RECORD::default() };
    // SAFETY: one record is given, as the call is told.
    unsafe { WriteConsoleInputW(input(), &record, 1, &mut 0) };
}

/// Takes the mouse from the console's own selection, or gives it back.
pub fn report_mouse(is_on: bool) {
    static MODE_BEFORE: Mutex<Option<CONSOLE_MODE>> = Mutex::new(None);
    let mut before = MODE_BEFORE.lock();
    let mut mode = 0;
    // SAFETY: the calls take only numbers, and fail if there is no console.
    unsafe {
        if is_on && GetConsoleMode(input(), &mut mode) != 0 {
            before.get_or_insert(mode);
            SetConsoleMode(input(), (mode | ENABLE_MOUSE_INPUT | ENABLE_EXTENDED_FLAGS) & !ENABLE_QUICK_EDIT_MODE);
        } else if let Some(mode) = before.take() {
            SetConsoleMode(input(), mode);
        }
    }
}

impl Reader {
    fn translate(&mut self, record: &INPUT_RECORD) -> Option<Event> {
        // SAFETY: the type says which field is set, and each holds only numbers.
        unsafe {
            match u32::from(record.EventType) {
                KEY_EVENT => self.key(&record.Event.KeyEvent, record.Event.KeyEvent.uChar.UnicodeChar).map(Event::Key),
                MOUSE_EVENT => self.mouse(&record.Event.MouseEvent).map(Event::Mouse),
                FOCUS_EVENT if record.Event.FocusEvent.bSetFocus != 0 => Some(Event::FocusGained),
                FOCUS_EVENT => Some(Event::FocusLost),
                // Each frame asks for the size.
                WINDOW_BUFFER_SIZE_EVENT => Some(Event::Resize(0, 0)),
                _ => None,
            }
        }
    }

    /// `unit` is the UTF-16 that the key types, or zero.
    fn key(&mut self, key: &KEY_EVENT_RECORD, unit: u16) -> Option<KeyEvent> {
        // What is typed or pasted as an Alt code comes with the release of Alt.
        let is_alt_code = key.bKeyDown == 0 && key.wVirtualKeyCode == ALT_KEY && unit != 0;
        if key.bKeyDown == 0 && !is_alt_code {
            return None;
        }
        let modifiers = if is_alt_code { KeyModifiers::NONE } else { modifiers(key.dwControlKeyState) };
        if unit == u16::from(b'\n') {
            return Some(KeyEvent::new(KeyCode::Char('j'), KeyModifiers::CONTROL));
        }
        if let Some(code) = named_key(key.wVirtualKeyCode, modifiers) {
            return Some(KeyEvent::new(code, modifiers));
        }
        if unit < 0x20 {
            return control_key(key.wVirtualKeyCode, unit, modifiers);
        }
        if (0xd800..0xdc00).contains(&unit) {
            self.high_surrogate = Some(unit);
            return None;
        }
        let units = self.high_surrogate.take().into_iter().chain([unit]);
        let character = char::decode_utf16(units).last()?.ok()?;
        // Ctrl and Alt together type a character only as AltGr.
        let alt_gr = KeyModifiers::CONTROL | KeyModifiers::ALT;
        let modifiers = if modifiers.contains(alt_gr) { modifiers - alt_gr } else { modifiers };
        Some(KeyEvent::new(KeyCode::Char(character), modifiers))
    }

    fn mouse(&mut self, mouse: &MOUSE_EVENT_RECORD) -> Option<MouseEvent> {
        let is_down = mouse.dwButtonState & FROM_LEFT_1ST_BUTTON_PRESSED != 0;
        let was_down = std::mem::replace(&mut self.is_button_down, is_down);
        let kind = match mouse.dwEventFlags {
            // The upper half of the buttons' state is the signed distance.
            MOUSE_WHEELED if mouse.dwButtonState.cast_signed() < 0 => MouseEventKind::ScrollDown,
            MOUSE_WHEELED => MouseEventKind::ScrollUp,
            MOUSE_MOVED if is_down => MouseEventKind::Drag(MouseButton::Left),
            _ if is_down && !was_down => MouseEventKind::Down(MouseButton::Left),
            _ if was_down && !is_down => MouseEventKind::Up(MouseButton::Left),
            _ => return None,
        };
        // The mouse is reported only on the alternate screen, whose buffer is the window.
        let column = mouse.dwMousePosition.X.try_into().ok()?;
        let row = mouse.dwMousePosition.Y.try_into().ok()?;
        Some(MouseEvent { kind, column, row, modifiers: modifiers(mouse.dwControlKeyState) })
    }
}

fn modifiers(state: u32) -> KeyModifiers {
    let mut modifiers = KeyModifiers::NONE;
    modifiers.set(KeyModifiers::SHIFT, state & SHIFT_PRESSED != 0);
    modifiers.set(KeyModifiers::CONTROL, state & (LEFT_CTRL_PRESSED | RIGHT_CTRL_PRESSED) != 0);
    modifiers.set(KeyModifiers::ALT, state & (LEFT_ALT_PRESSED | RIGHT_ALT_PRESSED) != 0);
    modifiers
}

fn named_key(virtual_key: u16, modifiers: KeyModifiers) -> Option<KeyCode> {
    Some(match virtual_key {
        0x08 => KeyCode::Backspace,
        0x09 if modifiers.contains(KeyModifiers::SHIFT) => KeyCode::BackTab,
        0x09 => KeyCode::Tab,
        0x0d => KeyCode::Enter,
        0x1b => KeyCode::Esc,
        0x21 => KeyCode::PageUp,
        0x22 => KeyCode::PageDown,
        0x23 => KeyCode::End,
        0x24 => KeyCode::Home,
        0x25 => KeyCode::Left,
        0x26 => KeyCode::Up,
        0x27 => KeyCode::Right,
        0x28 => KeyCode::Down,
        0x2d => KeyCode::Insert,
        0x2e => KeyCode::Delete,
        0x70..=0x87 => KeyCode::F((virtual_key - 0x6f) as u8),
        _ => return None,
    })
}

/// A key that types a control character or nothing. The code of a letter's or a digit's key is its ASCII.
fn control_key(virtual_key: u16, unit: u16, modifiers: KeyModifiers) -> Option<KeyEvent> {
    let is_control = modifiers.contains(KeyModifiers::CONTROL);
    let character = match u8::try_from(virtual_key) {
        _ if unit == 0 && !is_control => return None,
        Ok(key) if key.is_ascii_uppercase() || key.is_ascii_digit() => key,
        _ if unit == 0 => return None,
        _ => unit as u8 + b'@',
    };
    Some(KeyEvent::new(KeyCode::Char(character.to_ascii_lowercase().into()), modifiers | KeyModifiers::CONTROL))
}
