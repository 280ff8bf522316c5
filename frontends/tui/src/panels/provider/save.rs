//! From a filled-in form to a model in use: choose one, test it, save it.

use mcode_protocol::ext::provider::*;

use crate::panels::model;
use crate::widgets::{Choice, Field, Form, Item, List, Menu};
use crate::{Outcome, Ui, format};

const BY_HAND: &str = "Enter a model id";

/// The models to choose from.
pub enum Offer {
    /// Those that the endpoint lists, which are all saved.
    Listed,
    Known(Vec<ModelFacts>),
    /// The user has chosen already.
    One(ModelFacts),
}

impl Offer {
    pub fn known_or_listed(models: Vec<ModelFacts>) -> Self {
        if models.is_empty() { Self::Listed } else { Self::Known(models) }
    }
}

/// Shows `form` until what it describes is saved and in use. After a failure it still holds what was typed.
pub async fn connect(
    ui: &Ui,
    form: Form,
    models: Offer,
    draft: impl Fn(Vec<String>) -> ProviderDraft,
) -> Outcome<bool> {
    let form = ui.open(form);
    while let Some(values) = form.next().await {
        match offer(ui, draft(values), &models).await {
            Ok(true) => return Ok(true),
            Ok(false) => {}
            Err(failure) => form.update(|form| form.set_error(failure.0)),
        }
    }
    Ok(false)
}

pub async fn offer(ui: &Ui, mut draft: ProviderDraft, models: &Offer) -> Outcome<bool> {
    let chosen = match models {
        Offer::One(model) => Some(model.clone()),
        Offer::Known(models) => pick(ui, models).await,
        Offer::Listed => import(ui, &mut draft).await?,
    };
    let Some(chosen) = chosen else { return Ok(false) };
    let id = chosen.id.clone();
    if !draft.models.contains(&chosen) {
        draft.models.push(chosen);
    }
    let request = SaveProvider { draft, model: Some(id.clone()), test: true, make_default: MakeDefault::Never };
    let Some(saved) = ui.busy(&format!("Testing {id}…"), ui.call(SAVE, request)).await else { return Ok(false) };
    let model = format!("{}/{id}", saved?.provider_id);
    // The provider is saved by now, so sending the form again would add it twice.
    if let Err(failure) = model::adopt(ui, ModelChoice { model, ..ModelChoice::default() }).await {
        ui.report(failure);
    }
    Ok(true)
}

/// Puts the endpoint's models into `draft`, and returns the one that the user takes.
async fn import(ui: &Ui, draft: &mut ProviderDraft) -> Outcome<Option<ModelFacts>> {
    loop {
        let Some(listed) = ui.busy("Asking for its models…", ui.call(DISCOVER, draft.clone())).await else {
            return Ok(None);
        };
        let cause = match listed {
            Ok(Discovered { models }) if models.is_empty() => "The endpoint lists no model.".to_owned(),
            Ok(Discovered { models }) => {
                draft.models = models;
                return Ok(pick(ui, &draft.models).await);
            }
            Err(error) if error.kind() == mcode_protocol::ErrorKind::Provider => error.message,
            Err(error) => return Err(error.into()),
        };
        let choices = ["Correct the form", "Try again", BY_HAND].map(Choice::new);
        match ui.choose(Menu::new("No list of models", cause, choices).escape("back")).await {
            Some(1) => {}
            Some(2) => return Ok(by_hand(ui).await),
            _ => return Ok(None),
        }
    }
}

async fn pick(ui: &Ui, models: &[ModelFacts]) -> Option<ModelFacts> {
    let item = |model: &ModelFacts| {
        Item::new(&model.id, Some(model.clone())).detail(model.context_limit.map(format::count).unwrap_or_default())
    };
    let items = models.iter().map(item).chain([Item::new(format!("{BY_HAND}…"), None)]);
    match ui.pick(List::new("Choose a model", items).enter("test and use")).await? {
        Some(model) => Some(model),
        None => by_hand(ui).await,
    }
}

async fn by_hand(ui: &Ui) -> Option<ModelFacts> {
    ui.input(BY_HAND, Field::text("Model id")).await.map(ModelFacts::named)
}
