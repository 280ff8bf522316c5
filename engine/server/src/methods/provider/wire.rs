//! Conversions between the engine's types for providers and the protocol's.

use mcode_model::{Format, ModelError, Price, PriceTier, Secret};
use mcode_protocol::ext::provider::*;
use mcode_protocol::ext::setup_failure::{SetupFailure, SetupProblem};
use mcode_protocol::{Error, ErrorKind};
use mcode_providers::catalog::Service;
use mcode_providers::{ConnectionDraft, ModelEntry, ResolveError, SetupError, SignInMethod, TestRecord};

pub(crate) fn to_protocol_error(error: impl Into<SetupError>) -> Error {
    let error = error.into();
    let kind = match &error {
        SetupError::Invalid(_) | SetupError::Resolve(ResolveError::UnsupportedEffort(_)) => ErrorKind::Invalid,
        SetupError::Stale(_) => ErrorKind::Busy,
        SetupError::Resolve(ResolveError::NoCredentials(_)) => ErrorKind::NoCredentials,
        SetupError::Resolve(ResolveError::UnknownModel(_)) => ErrorKind::UnknownModel,
        SetupError::Resolve(_) | SetupError::Config(_) => ErrorKind::Config,
        SetupError::Model(error) if error.kind() != mcode_model::ErrorKind::Auth => ErrorKind::Provider,
        SetupError::SignedInButTestFailed(_) => ErrorKind::Provider,
        SetupError::Model(_) | SetupError::Auth(_) => ErrorKind::Auth,
    };
    let wire_error = Error::new(kind, crate::link::wire_message(&error.to_string()));
    match &error {
        SetupError::Model(error) => to_setup_failure(error).attach_to(wire_error),
        _ => wire_error,
    }
}

fn to_setup_failure(error: &ModelError) -> SetupFailure {
    use mcode_model::ErrorKind::*;
    let problem = match (error.kind(), error.status()) {
        (Auth, _) => SetupProblem::Key,
        (Quota, _) => SetupProblem::Quota,
        (_, Some(300..400 | 404 | 405)) => SetupProblem::NotFound,
        (Server, None) if error.reason().is_none() => SetupProblem::NotFound,
        (Network | Timeout | Config, _) => SetupProblem::Unreachable,
        _ => SetupProblem::Request,
    };
    let working_base_url = error.working_base_url().map(str::to_owned);
    let reason = error.reason().filter(|reason| !reason.is_empty()).map(str::to_owned);
    SetupFailure { problem, reason, working_base_url }
}

fn parse_format(name: String) -> Result<Format, Error> {
    let known = Format::ALL.into_iter().find(|format| format.as_str() == name);
    known.ok_or_else(|| Error::invalid(format!("`apiFormat` must be one of {}", API_FORMATS.join(", "))))
}

pub(super) fn to_engine_draft(draft: ProviderDraft) -> Result<ConnectionDraft, Error> {
    Ok(ConnectionDraft {
        provider: draft.provider_id,
        revision: draft.config_revision,
        name: draft.name,
        preset: draft.preset,
        base_url: draft.base_url,
        format: draft.api_format.map(parse_format).transpose()?,
        key: draft.api_key.map(|key| Secret::new(key.0)),
        headers: draft.headers.into_iter().map(|(name, value)| (name, value.0)).collect(),
        models: draft.models.into_iter().map(to_model_entry).collect::<Result<_, _>>()?,
        remove_models: draft.remove_models,
    })
}

fn to_model_entry(model: ModelFacts) -> Result<ModelEntry, Error> {
    Ok(ModelEntry {
        id: model.id,
        name: model.name,
        context_window: model.context_limit,
        max_output: model.max_output_tokens,
        images: model.support_image,
        efforts: model.effort_options,
        price: model.price.map(to_engine_price),
        format: model.api_format.map(parse_format).transpose()?,
        base_path: model.base_path,
    })
}

pub(super) fn to_model_facts(model: ModelEntry) -> ModelFacts {
    ModelFacts {
        id: model.id,
        name: model.name,
        context_limit: model.context_window,
        max_output_tokens: model.max_output,
        support_image: model.images,
        effort_options: model.efforts,
        price: model.price.map(to_model_price),
        api_format: model.format.map(|format| format.as_str().to_owned()),
        base_path: model.base_path,
    }
}

fn to_engine_price(ModelPrice { input, output, cache_read, cache_write, tiers }: ModelPrice) -> Price {
    let convert = |ModelPriceTier { above, input, output, cache_read, cache_write }| PriceTier {
        above,
        input,
        output,
        cache_read,
        cache_write,
    };
    Price { input, output, cache_read, cache_write, tiers: tiers.into_iter().map(convert).collect() }
}

fn to_model_price(Price { input, output, cache_read, cache_write, tiers }: Price) -> ModelPrice {
    let convert = |PriceTier { above, input, output, cache_read, cache_write }| ModelPriceTier {
        above,
        input,
        output,
        cache_read,
        cache_write,
    };
    ModelPrice { input, output, cache_read, cache_write, tiers: tiers.into_iter().map(convert).collect() }
}

pub(super) fn to_catalog_service(Service { id, name, base_url, format, models }: Service) -> CatalogService {
    let api_format = format.as_str().to_owned();
    let models = models.into_iter().map(to_model_facts).collect();
    CatalogService { id, name, base_url, api_format, models }
}

pub(super) fn to_test_status(record: TestRecord, error: Option<ModelError>) -> TestStatus {
    TestStatus {
        state: if record.passed { TestState::Available } else { TestState::Failed },
        last_tested_at: record.time,
        last_error_code: error.as_ref().map(|error| format!("{:?}", error.kind()).to_lowercase()),
        last_error_message: error.map(|error| error.to_string()),
    }
}

pub(super) fn to_sign_in_method(method: LoginMethod) -> SignInMethod {
    match method {
        LoginMethod::Browser => SignInMethod::Browser,
        LoginMethod::Device => SignInMethod::Device,
    }
}

pub(super) fn to_login_method(method: SignInMethod) -> LoginMethod {
    match method {
        SignInMethod::Browser => LoginMethod::Browser,
        SignInMethod::Device => LoginMethod::Device,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_protocol_names_every_format() {
        assert_eq!(Format::ALL.map(Format::as_str), API_FORMATS);
    }
}
