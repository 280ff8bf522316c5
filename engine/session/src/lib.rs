//! Live sessions: each takes prompts, runs their turns, stores what happens and tells its clients.
//!
//! An [`Engine`] opens a [`Session`], and each feature adds its share to that session's [`Kit`]. A session works in
//! a [`Workspace`], which is one checkout of a [`Project`].
//!
//! Invariant: nothing here knows ACP. A client is whatever implements [`Client`].
//! Invariant: a client hears of an entry only once it is stored.

mod ask_user;
mod audience;
mod briefing;
mod budget;
mod client;
mod command;
mod engine;
mod event;
mod inbox;
pub mod instructions;
mod intake;
mod journal;
mod kit;
mod live;
mod masking;
mod moving;
mod options;
mod parts;
mod project;
mod runner;
mod selection;
mod session;
mod storage;
mod todos;
mod workspace;
mod writer;

pub use budget::{Tally, TurnOptions};
pub use client::{Answer, Approval, Choice, ChoiceKind, Client, ClientId, Decision, Editor, Form};
pub use command::{Command, Next, Work};
pub use engine::{Engine, Equip, Open, workspace_name};
pub use event::{Background, CompactionStatus, Event, State, TurnEnd};
pub use inbox::{Delivery, Queue, Submission, Ticket};
pub use kit::{Kit, Setting, SettingCategory, SettingState, SettingValue};
pub use masking::mask_entry;
pub use mcode_host::blocking;
pub use mcode_store::Kind;
pub use options::{McpServer, SessionOptions, SystemPrompt};
pub use parts::Parts;
pub use project::Project;
pub use session::{Session, SessionId};
pub use storage::storage_failure;
pub use todos::{Priority, Todo, TodoStatus};
pub use workspace::Workspace;
