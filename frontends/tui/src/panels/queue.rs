//! The engine's queue: adding to it, `/queue`, and sending while it is paused.

use mcode_protocol::ext::queue::{self, QueueItem};
use mcode_protocol::ext::session::Delivery;
use mcode_protocol::v2::{ContentBlock, MessageId};

use crate::app::App;
use crate::composer::plain_text;
use crate::widgets::{Choice, Item, List, Menu, Picked};
use crate::{Outcome, Ui, format, text};

pub fn add(app: &App, prompt: Vec<ContentBlock>) {
    app.spawn(async move |ui| {
        let request = queue::Add { session_id: ui.session().await, prompt: prompt.clone(), delivery: Delivery::Queue };
        ui.call(queue::ADD, request).await.inspect_err(|_| restore(&ui, &prompt))?;
        Ok(())
    });
}

/// Moves a queued message into the composer.
pub async fn take_back(ui: &Ui, id: MessageId) -> Outcome {
    restore(ui, &remove(ui, id).await?.prompt);
    Ok(())
}

pub async fn manage(ui: Ui, _: String) -> Outcome {
    let session_id = ui.session().await;
    let list = List::new("Queue", []).when_empty("Nothing is queued").enter("take back");
    let list = ui.open(list.key("c", "continue").key("e", "edit").key("s", "steer").key("d", "delete"));
    loop {
        let shown = ui.with(|app| app.chat.queue.clone());
        let item = |item: &QueueItem| Item::new(text::first_line(&plain_text(&item.prompt)), item.clone());
        list.update(|list| list.set_items(shown.iter().map(item)));
        let picked = tokio::select! {
            picked = list.next() => picked,
            () = ui.until(|app| (app.chat.queue != shown).then_some(())) => continue,
        };
        let edit = |id, prompt, delivery| {
            ui.call(queue::EDIT, queue::Edit { session_id: session_id.clone(), id, prompt, delivery })
        };
        match picked {
            None => return Ok(()),
            Some(Picked::Item(item)) => return take_back(&ui, item.id).await,
            Some(Picked::Key("c", _)) => return go_on(&ui).await,
            Some(Picked::Key("d", Some(item))) => _ = remove(&ui, item.id).await?,
            Some(Picked::Key("s", Some(item))) => {
                edit(item.id, None, Some(Delivery::Steer)).await?;
                return go_on(&ui).await;
            }
            Some(Picked::Key("e", Some(QueueItem { id, mut prompt, .. }))) => {
                let text = ui.edit(plain_text(&prompt)).await?;
                prompt.retain(|block| !matches!(block, ContentBlock::Text(_)));
                prompt.insert(0, text.trim_end().into());
                edit(id, Some(prompt.clone()), None).await.inspect_err(|_| restore(&ui, &prompt))?;
            }
            Some(_) => {}
        }
    }
}

pub async fn send_past_pause(ui: Ui, prompt: Vec<ContentBlock>) -> Outcome {
    let queued = ui.with(|app| app.chat.queue.clone());
    let title = format!("The queue is paused, with {}", format::plural(queued.len(), "message"));
    let choices = ["Send this, then continue the queue", "Clear the queue, and send this", "Keep my draft"];
    match ui.choose(Menu::new(title, "", choices.map(Choice::new))).await {
        Some(0) => {}
        Some(1) => {
            for item in queued {
                remove(&ui, item.id).await.inspect_err(|_| restore(&ui, &prompt))?;
            }
        }
        _ => {
            restore(&ui, &prompt);
            return Ok(());
        }
    }
    ui.with(|app| app.begin_sending(prompt))(ui.clone()).await?;
    go_on(&ui).await
}

async fn go_on(ui: &Ui) -> Outcome {
    ui.call(queue::CONTINUE, ui.in_session().await).await?;
    Ok(())
}

async fn remove(ui: &Ui, id: MessageId) -> Outcome<QueueItem> {
    Ok(ui.call(queue::REMOVE, queue::Remove { session_id: ui.session().await, id }).await?)
}

fn restore(ui: &Ui, prompt: &[ContentBlock]) {
    ui.with(|app| app.restore_draft(prompt));
}
