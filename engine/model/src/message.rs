//! The messages of a conversation, in a form that is independent of any provider.
//!
//! These types are stored, so a change to how one is serialised is a change of storage format.

use std::ops::AddAssign;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User(Vec<Content>),
    Assistant(Reply),
    Result(ToolResult),
}

impl Message {
    pub fn has_image(&self) -> bool {
        let (Self::User(content) | Self::Result(ToolResult { content, .. })) = self else { return false };
        content.iter().any(|part| matches!(part, Content::Image(_)))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Image(Image),
}

impl Content {
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Image(_) => None,
        }
    }

    /// Joins the text parts of `content` with newlines, and skips its images.
    pub fn text_of(content: &[Self]) -> String {
        content.iter().filter_map(Self::as_text).collect::<Vec<_>>().join("\n")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: Arc<str>,
    /// The file that the image came from, so that it can be named when it is left out of a request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
}

impl Image {
    /// The line of text that replaces the image when it is left out of a request for `reason`.
    pub fn placeholder(&self, reason: &str) -> String {
        match &self.path {
            Some(path) => format!("[The image {} is left out: {reason}.]", path.display()),
            None => format!("[An image is left out: {reason}.]"),
        }
    }
}

/// What a model answered to one request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// `provider/model`. Reasoning and `opaque` fields are replayed only to the model that made them.
    pub model: String,
    pub blocks: Vec<Block>,
    pub finish: Finish,
    /// `None` if the provider reported no usage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

impl Reply {
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        })
    }
}

/// A part of a reply. `opaque` is whatever its API wants back verbatim: a signature, an item id, encrypted reasoning.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<Value>,
    },
    Reasoning {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<Value>,
    },
    Call(ToolCall),
}

impl Block {
    pub(crate) fn opaque(&self) -> &Option<Value> {
        let (Self::Text { opaque, .. } | Self::Reasoning { opaque, .. } | Self::Call(ToolCall { opaque, .. })) = self;
        opaque
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Never empty, and unique within its conversation.
    pub id: String,
    pub name: String,
    /// Exactly what arrived, which may not be JSON. It is never repaired: half a command must not run.
    pub arguments: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub content: Vec<Content>,
    pub is_error: bool,
}

/// The definition of a tool, as it is sent to the model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    Complete,
    /// The output limit cut the reply short, so none of its calls may run.
    OutputLimit,
    Refusal,
    /// The user stopped the reply. Only the text that they had seen is kept.
    Interrupted,
}

/// The tokens that a request used. The four counts do not overlap: `input` excludes what the cache read or wrote.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of `cache_write` that was cached for an hour, at a higher price.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write_1h: u64,
    /// What the provider says that this one request cost, in billionths of a dollar. Adding usage does not add it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub billed_nanodollars: Option<u64>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    pub fn total(&self) -> u64 {
        [self.input, self.output, self.cache_read, self.cache_write].into_iter().fold(0, u64::saturating_add)
    }

    /// The size of the prompt, cached or not.
    pub fn prompt_tokens(&self) -> u64 {
        self.total().saturating_sub(self.output)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.cache_write_1h = self.cache_write_1h.saturating_add(other.cache_write_1h);
    }
}
