//! Going back: [`checkpoint`] records what each turn does to the files, and [`rewind`] takes turns back.

pub mod checkpoint;
pub mod rewind;
mod undo;
