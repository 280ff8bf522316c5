//! Refusals in the words of the services that send them, and what mcode does about each.

use mcode_conformance::*;
use serde_json::{Value, json};

use super::{PNG, assert_fails_with, notices, prompt, with_preset};

fn refusal(status: u16, error: Value) -> Step {
    raw_body(status, "application/json", json!({"error": error}).to_string())
}

/// Runs a turn of two steps, and then another in a new process, against a provider that sends `refusal` for each
/// request that `is_refused`. Checks that only one request is refused, and returns the notices of the first turn.
#[track_caller]
fn assert_costs_one_request(scenario: &Scenario, refusal: Step, is_refused: fn(&Request) -> bool) -> String {
    scenario.write("a.png", PNG);
    scenario.server().respond_with(move |request| match request.results().len() {
        _ if is_refused(request) => refusal.clone(),
        0 => read("a.png"),
        1 => read("missing"),
        _ => say("Done."),
    });
    let mut acp = scenario.acp(Version::V2);
    let session = acp.new_session();
    let turn = acp.prompt(&session, "Look.");
    assert_eq!(turn.text(), "Done.", "{:?}", turn.end);
    acp.close();

    let mut acp = scenario.acp(Version::V2);
    acp.resume(&session);
    assert_eq!(acp.prompt(&session, "Again.").text(), "Done.");
    assert_eq!(scenario.requests().iter().filter(|request| is_refused(request)).count(), 1);
    notices(&turn)
}

#[test]
fn an_image_that_minimax_refuses_is_left_out_and_the_session_goes_on() {
    let sensitive = "input new_sensitive, messages[2]'s content[0] image is sensitive, please check your input (1026)";
    for (status, message) in [(500, sensitive), (422, sensitive), (400, "invalid params, 400 (2013)")] {
        let scenario = with_preset("minimax", "MiniMax-M4", Format::Messages);
        let refusal = refusal(status, json!({"type": "api_error", "message": message}));
        let notices = assert_costs_one_request(&scenario, refusal, |request| !request.images().is_empty());
        assert!(notices.contains("images are left out"), "{notices}");
    }
}

#[test]
fn text_that_minimax_refuses_points_at_rewind() {
    let scenario = with_preset("minimax", "MiniMax-M4", Format::Messages);
    scenario.server().push([http_error(500, "input new_sensitive (1026)")]);
    assert_fails_with(&prompt(&scenario, "hi"), &["new_sensitive", "/rewind"]);
    assert_eq!(scenario.requests().len(), 1);
}

#[test]
fn claude_behind_a_gateway_gets_cache_markers_unless_the_gateway_refuses_them() {
    let scenario = with_preset("gateway", "anthropic.claude-sonnet-5-6", Format::Chat);
    let refusal = http_error(400, "messages.0.content.0.cache_control: Extra inputs are not permitted");
    let notices = assert_costs_one_request(&scenario, refusal, |request| request.raw.contains("cache_control"));
    assert!(notices.contains("cache markers are left out"), "{notices}");
}

#[test]
fn a_gateway_that_takes_no_images_gets_none() {
    let refusal = http_error(404, "No endpoints found that support image input");
    let notices = assert_costs_one_request(&Scenario::new(), refusal, |request| !request.images().is_empty());
    assert!(notices.contains("all images are left out"), "{notices}");
}

#[test]
fn an_output_limit_is_lowered_to_the_one_that_the_refusal_names() {
    let messages = [
        "max_tokens: 128000 > 8192, which is the maximum allowed number of output tokens for claude-3-20240307",
        "max_tokens is too large: 128000. This model supports at most 8192 completion tokens",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        "it has a maxOutputTokens value of 128000 but the supported range is from 1 (inclusive) to 8193 (exclusive)",
    ];
    for message in messages {
        let scenario = Scenario::new().model_settings("limit: {output: 128000}");
        assert_costs_one_request(&scenario, http_error(400, message), |request| request.body["max_tokens"] != 8192);
    }
    let rename =
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.";
    assert_costs_one_request(&Scenario::new(), http_error(400, rename), |request| request.body["max_tokens"].is_u64());
}

#[test]
fn a_request_is_sent_again_within_what_the_credit_covers() {
    let cannot_afford = |tokens: u64| {
        let start = "This request requires more credits, or fewer max_tokens. You requested up to 128000 tokens";
        refusal(402, json!({"code": 402, "message": format!("{start}, but can only afford {tokens}.")}))
    };
    let scenario = with_preset("openrouter", "openai/gpt-6-sol", Format::Chat);
    scenario.server().push([cannot_afford(10_000), read("a"), say("Done."), cannot_afford(300)]);
    assert_eq!(scenario.exec(["hi"]).success(), "Done.\n");
    assert_eq!([1, 2].map(|index| scenario.request(index).body["max_tokens"].clone()), [9000, 9000]);
    assert_fails_with(&prompt(&scenario, "hi"), &["add credit"]);
}

#[test]
fn a_connection_test_sends_the_output_limit_that_a_session_would() {
    let scenario = Scenario::new().model_settings("limit: {output: 100000}").model_fn(|_| say("OK"));
    scenario.run(["provider", "test", "custom_provider:work"]).success();
    assert_eq!(scenario.last_request().body["max_tokens"], 100_000);
}

#[test]
fn an_organisation_that_may_not_have_reasoning_summaries_goes_without() {
    let message = "Your organization must be verified to generate reasoning summaries.";
    let refusal = refusal(400, json!({"message": message, "param": "reasoning.summary", "code": "unsupported_value"}));
    let scenario = with_preset("openai", "gpt-6.2-sol", Format::Responses);
    let notices =
        assert_costs_one_request(&scenario, refusal, |request| request.body["reasoning"]["summary"].is_string());
    assert!(notices.contains("`reasoning.summary` is left out"), "{notices}");
    assert_eq!(scenario.last_request().body["reasoning"], json!({"effort": "medium"}));
}

#[test]
fn a_tool_whose_schema_is_refused_is_left_out_and_named() {
    let probe = Scenario::new().model([say("Hi.")]);
    prompt(&probe, "hi");
    let index = probe.last_request().tool_names().iter().position(|&name| name == "grep").unwrap();
    let cases = [
        (Format::Chat, "Invalid schema for function 'grep': 'uri' is not a valid format.".to_owned()),
        (Format::Messages, format!("tools.{index}.custom.input_schema: JSON schema is invalid.")),
        (Format::Google, format!("* GenerateContentRequest.tools[0].function_declarations[{index}].parameters: bad")),
    ];
    for (format, message) in cases {
        let scenario = Scenario::new().format(format);
        let offers_grep = |request: &Request| request.tool_names().contains(&"grep");
        let notices = assert_costs_one_request(&scenario, http_error(400, &message), offers_grep);
        assert!(notices.contains("the tool `grep` is left out"), "{notices}");
    }
}

#[test]
fn chat_completions_gets_tools_without_reasoning_where_it_refuses_both() {
    let message = "Function tools with reasoning_effort are not supported for gpt-5.6-sol in /v1/chat/completions. \
                   To use function tools, use /v1/responses or set reasoning_effort to 'none'.";
    let scenario = with_preset("gateway", "gpt-5.6-sol", Format::Chat);
    let notices = assert_costs_one_request(&scenario, http_error(400, message), |request| {
        request.body["reasoning_effort"] != "none"
    });
    assert!(notices.contains("openai-responses"), "{notices}");
}

#[test]
fn a_spent_plan_is_reported_at_once_with_its_true_cause() {
    let kimi =
        "You've reached your usage limit for this billing cycle. Your quota will be refreshed in the next cycle.";
    let mut cases = vec![
        ("MiniMax-M4", 429, json!({"type": "rate_limit_error", "message": "Token Plan exhausted (2067)"})),
        ("kimi-k3", 403, json!({"type": "permission_error", "message": kimi})),
    ];
    cases
        .extend(["1304", "1309", "1310", "1311"].map(|code| ("glm-5.4", 429, json!({"code": code, "message": "No."}))));
    for (model, status, error) in cases {
        let scenario = with_preset("gateway", model, Format::Chat).model([refusal(status, error)]);
        assert_fails_with(&prompt(&scenario, "hi"), &["has no quota left"]);
        assert_eq!(scenario.requests().len(), 1);
    }
}

#[test]
fn a_limit_is_waited_out_for_as_long_as_the_provider_says() {
    let limited = |message: &str| http_error(429, message);
    let dashscope = "You exceeded your current quota, please check your plan and billing details. For details, see: \
                     https://help.aliyun.com/zh/model-studio/error-code#token-limit";
    let cases = [
        (refusal(429, json!({"code": "insufficient_quota", "message": dashscope})), 375..=500),
        (limited("Rate limit reached on tokens per minute (TPM). Please try again in 1m23.45s."), 83_450..=83_450),
        (
            limited("Slow down.")
                .header("x-ratelimit-remaining-requests", "7")
                .header("x-ratelimit-reset-requests", "9m0s")
                .header("x-ratelimit-remaining-tokens", "0")
                .header("x-ratelimit-reset-tokens", "42s"),
            42_000..=42_000,
        ),
    ];
    for (step, delay_ms) in cases {
        let scenario = Scenario::new().model([step, silence()]);
        let mut acp = crate::acp::own_client(&scenario);
        let session = acp.new_session();
        let pending = acp.start_prompt(&session, "hi");
        let retry = acp.wait_for_method("_mcode/session/retry")["params"].clone();
        assert!(delay_ms.contains(&retry["delayMs"].as_u64().unwrap()), "{retry}");
        acp.cancel(&session);
        acp.finish(pending);
    }
}

#[test]
fn each_services_overflow_teaches_the_window_that_it_names() {
    let cases = [
        (
            400,
            "Trying to keep the first 9000 tokens. However, the model is loaded with context length of only 8192 tokens",
        ),
        (400, "This model's maximum prompt length is 8192 but the request contains 9000 tokens"),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
        (400, "prompt token count of 9000 exceeds the limit of 8192"),
        (
            400,
            "litellm.ContextWindowExceededError: Context Window exceeded for given call. Max Input Tokens=8192, Got=9000",
        ),
        (400, "Requested token count exceeds the model's maximum context length of 8,192 tokens"),
        (400, "Input length 9000 exceeds the maximum allowed input length of 8192 tokens."),
        (413, "Request too large for model `m` on tokens per minute (TPM): Limit 8192, Requested 9000"),
    ];
    let scenario = Scenario::new();
    let mut acp = scenario.acp(Version::V2);
    for (status, message) in cases {
        scenario.server().push([http_error(status, message), say("Fine.")]);
        let session = acp.new_session();
        let turn = acp.prompt(&session, "hi");
        assert!(notices(&turn).contains("a context of 8192 tokens") && turn.text() == "Fine.", "{message}");
    }
    scenario.server().push([http_error(400, "Input is too long for requested model."), say("Short."), say("Fine.")]);
    let session = acp.new_session();
    assert_fails_with(&acp.prompt(&session, "hi"), &["found the request too large"]);
}
