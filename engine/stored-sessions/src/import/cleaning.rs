//! Makes imported entries safe to store and to send: their images are checked, and their secrets are masked.
//!
//! In mcode's own sessions, what the model wrote needs no masking, because it never saw a secret. The other agent's
//! model did, and a key that the user typed there was not meant for the provider that gets the session now. So every
//! text is masked.

use std::path::Path;
use std::sync::Arc;

use mcode_agent::{Entry, Failure, KeptMessage, ToolKind};
use mcode_config::ImageLimits;
use mcode_model::{Block, Content, Message, Reply};
use mcode_secrets::Secrets;
use mcode_session::{Engine, blocking};
use serde_json::Value;

use super::transcript::Transcript;

pub(super) struct Cleaner {
    engine: Arc<Engine>,
    limits: ImageLimits,
    /// The folder of the last session, and its filter.
    filter: Option<(String, Secrets)>,
}

impl Cleaner {
    pub fn new(engine: &Arc<Engine>) -> Result<Self, Failure> {
        Ok(Self { engine: engine.clone(), limits: engine.config()?.request_media.image, filter: None })
    }

    pub async fn clean(&mut self, mut transcript: Transcript, cwd: &str) -> Transcript {
        for entry in &mut transcript.entries {
            for content in contents_of(entry) {
                check_images(content, self.limits).await;
            }
        }
        self.filter.take_if(|(folder, _)| folder != cwd);
        let new_filter = || (cwd.to_owned(), self.engine.secrets(cwd.as_ref()));
        let (cwd, secrets) = self.filter.get_or_insert_with(new_filter).clone();
        blocking(move || {
            // A secret may be used bare before the output that shows what it is.
            transcript.entries.iter_mut().for_each(|entry| learn(entry, &secrets, cwd.as_ref()));
            transcript.entries.iter_mut().for_each(|entry| mask(entry, &secrets));
            transcript.title.iter_mut().for_each(|title| secrets.mask_in_place(title));
            transcript
        })
        .await
    }
}

async fn check_images(content: &mut Vec<Content>, limits: ImageLimits) {
    for part in std::mem::take(content) {
        let Content::Image(image) = &part else {
            content.push(part);
            continue;
        };
        match mcode_media::prepare_base64_image(&image.base64, None, limits).await {
            Ok(prepared) => content.extend(prepared),
            Err(cause) => content.push(Content::Text(format!("[An image is left out: {cause}]"))),
        }
    }
}

fn learn(entry: &mut Entry, secrets: &Secrets, cwd: &Path) {
    if let Entry::Result(record) = entry {
        record.locations.iter().for_each(|path| secrets.learn_file(path));
        if record.kind == ToolKind::Execute {
            secrets.learn_for_command(&record.title, cwd);
        }
    }
    for content in contents_of(entry) {
        content.iter().filter_map(Content::as_text).for_each(|text| secrets.learn_text(text));
    }
}

fn mask(entry: &mut Entry, secrets: &Secrets) {
    match entry {
        Entry::Prompt(_) => {}
        Entry::Reply { reply, .. } => mask_reply(reply, secrets),
        Entry::Compaction(compaction) => {
            compaction.summary.iter_mut().for_each(|summary| secrets.mask_in_place(summary));
            for kept in &mut compaction.context {
                if let KeptMessage::New(Message::Assistant(reply)) = kept {
                    mask_reply(reply, secrets);
                }
            }
        }
        _ => return mcode_session::mask_entry(entry, secrets, &|_| false),
    }
    for part in contents_of(entry).into_iter().flatten() {
        if let Content::Text(text) = part {
            secrets.mask_in_place(text);
        }
    }
}

fn mask_reply(reply: &mut Reply, secrets: &Secrets) {
    for block in &mut reply.blocks {
        match block {
            Block::Text { text, .. } | Block::Reasoning { text, .. } => secrets.mask_in_place(text),
            Block::Call(call) => match serde_json::from_str::<Value>(&call.arguments) {
                Ok(mut arguments) => {
                    secrets.mask_json(&mut arguments);
                    call.arguments = arguments.to_string();
                }
                Err(_) => secrets.mask_in_place(&mut call.arguments),
            },
        }
    }
}

/// The lists of text and images in `entry`.
fn contents_of(entry: &mut Entry) -> Vec<&mut Vec<Content>> {
    match entry {
        Entry::Prompt(prompt) => vec![&mut prompt.content, &mut prompt.context],
        Entry::Result(record) => vec![&mut record.result.content],
        Entry::Compaction(compaction) => {
            let contents = compaction.context.iter_mut().filter_map(|kept| match kept {
                KeptMessage::New(Message::User(content)) => Some(content),
                KeptMessage::New(Message::Result(result)) => Some(&mut result.content),
                _ => None,
            });
            contents.collect()
        }
        _ => Vec::new(),
    }
}
