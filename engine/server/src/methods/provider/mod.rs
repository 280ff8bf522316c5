//! The methods `_mcode/provider/*`, which list, add, change and sign in to providers.

mod listing;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;

use mcode_config::Config;
use mcode_protocol::ext::provider::*;
use mcode_protocol::{Empty, Error, Router};
use mcode_providers::{DefaultModelChange, SaveOptions, SavedConnection, SignIn, catalog, minimax};
use parking_lot::Mutex;

pub(super) use self::listing::providers;
pub(super) use self::wire::to_protocol_error;
use crate::link::Link;

/// The sign-ins that a client has started but has not yet asked to finish, by provider id.
#[derive(Default)]
struct PendingSignIns(Mutex<HashMap<String, SignIn>>);

pub(super) fn register(router: &mut Router<Link>) {
    router.on(LIST, async |link, _| providers(&link.engine().paths));
    router.on(PRESETS, async |link, _| listing::presets(&link.engine().paths));
    router.on(SEARCH, async |link, request| {
        let config = Config::load(&link.engine().paths).map_err(to_protocol_error)?;
        let found = catalog::search(&config, &link.engine().paths, &request.query).await.map_err(to_protocol_error)?;
        Ok(Catalog { services: found.into_iter().map(wire::to_catalog_service).collect() })
    });
    router.on(DISCOVER, async |link, draft| {
        let models =
            wire::to_engine_draft(draft)?.list_models(&link.engine().paths).await.map_err(to_protocol_error)?;
        Ok(Discovered { models: models.into_iter().map(wire::to_model_facts).collect() })
    });
    router.on(SAVE, async |link, SaveProvider { draft, model, test, make_default }| {
        let make_default = match make_default {
            MakeDefault::Never => DefaultModelChange::Never,
            MakeDefault::IfNeeded => DefaultModelChange::IfUnusable,
            MakeDefault::Always => DefaultModelChange::Always,
        };
        let saved =
            wire::to_engine_draft(draft)?.save(&link.engine().paths, SaveOptions { model, test, make_default }).await;
        Ok(to_saved_provider(saved.map_err(to_protocol_error)?))
    });
    router.on(TEST, async |link, request| {
        let test = mcode_providers::test(&link.engine().paths, &request.provider_id, request.model.as_deref());
        let (record, error) = test.await.map_err(to_protocol_error)?;
        Ok(TestResult { success: record.passed, status: wire::to_test_status(record, error) })
    });
    router.on(REFRESH, async |link, request| {
        let added =
            mcode_providers::refresh(&link.engine().paths, &request.provider_id).await.map_err(to_protocol_error)?;
        Ok(Refreshed { added })
    });
    router.on(REMOVE, async |link, request| {
        mcode_providers::remove(&link.engine().paths, &request.provider_id).await.map_err(to_protocol_error)?;
        Ok(Empty {})
    });
    router.on(SET_DEFAULT, async |link, choice| {
        let paths = &link.engine().paths;
        let effort = choice.effort.as_deref();
        let model = mcode_providers::set_default(paths, &choice.model, effort, choice.context_window).await;
        Ok(ModelChoice { model: model.map_err(to_protocol_error)?, ..choice })
    });
    router.on(USE_SOURCE, async |link, request| {
        minimax::use_source(&link.engine().paths, crate::acp::reshape(request.source)?)
            .await
            .map_err(to_protocol_error)?;
        Ok(Empty {})
    });
    router.on(START_LOGIN, start_login);
    router.on(FINISH_LOGIN, finish_login);
    router.on(LOGOUT, async |link, request| {
        let logged_out = mcode_providers::logout(&link.engine().paths, request.provider_id.as_deref()).await;
        Ok(LoggedOut { provider_ids: logged_out.map_err(to_protocol_error)? })
    });
}

fn to_saved_provider(saved: SavedConnection) -> SavedProvider {
    let model = saved.model.map(|model| format!("{}/{model}", saved.id));
    SavedProvider { provider_id: saved.id, model, notice: None }
}

/// Starts a sign-in, and keeps it until the client calls [`finish_login`].
async fn start_login(link: Arc<Link>, request: StartLogin) -> Result<LoginInstructions, Error> {
    let pending = link.engine().feature_state.get_or_insert_with(PendingSignIns::default);
    // An earlier attempt may hold the very port that this one needs.
    pending.0.lock().remove(&request.provider_id);
    let method = request.method.map(wire::to_sign_in_method);
    let sign_in = SignIn::start(&link.engine().paths, &request.provider_id, method).await.map_err(to_protocol_error)?;
    let instructions = LoginInstructions {
        url: sign_in.url().to_string(),
        user_code: sign_in.user_code().map(str::to_owned),
        title: sign_in.title().map(str::to_owned),
    };
    pending.0.lock().insert(request.provider_id, sign_in);
    Ok(instructions)
}

/// Waits for the user to complete the sign-in that [`start_login`] began, and saves it.
async fn finish_login(link: Arc<Link>, request: ProviderRef) -> Result<SavedProvider, Error> {
    let pending = link.engine().feature_state.get_or_insert_with(PendingSignIns::default);
    let sign_in = pending.0.lock().remove(&request.provider_id);
    let sign_in =
        sign_in.ok_or_else(|| Error::invalid(format!("no sign-in is waiting; call {} first", START_LOGIN.name)))?;
    let notice = sign_in.success_notice().map(str::to_owned);
    let saved = sign_in.finish(&link.engine().paths).await.map_err(to_protocol_error)?;
    Ok(SavedProvider { notice, ..to_saved_provider(saved) })
}
