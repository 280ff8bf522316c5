//! `run_code`: programs that call the session's tools.

mod guards;
mod values;
mod watching;

use mcode_conformance::{Scenario, Step, call, say};
use serde_json::json;

fn program(code: &str) -> Step {
    call("run_code", json!({"code": code, "description": "at work"}))
}

fn with_programs() -> Scenario {
    Scenario::new().config("beta: {ptc: true}")
}

/// What the model learns of `code`, in Full access.
fn outcome(scenario: &Scenario, code: &str) -> String {
    scenario.server().push([program(code), say("Done.")]);
    scenario.exec(["--permission", "full", "go"]).success();
    scenario.last_request().last_result().to_owned()
}

#[test]
fn the_flags_outweigh_the_config_and_it_is_off_by_default() {
    for (config, args, is_offered) in [
        ("", "exec hi", false),
        ("", "exec --ptc hi", true),
        ("", "--ptc exec hi", true),
        ("beta: {ptc: true}", "exec hi", true),
        ("beta: {ptc: true}", "exec --no-ptc hi", false),
    ] {
        let scenario = Scenario::new().config(config).model([say("OK")]);
        scenario.run(args.split(' ')).success();
        assert_eq!(scenario.last_request().tool_names().contains(&"run_code"), is_offered, "{config} {args}");
    }
}

#[test]
fn the_model_gets_only_what_the_program_prints() {
    let scenario = (0..300).fold(with_programs(), |it, n| it.file(format!("src/{n}.txt"), format!("private {n}\n")));
    let code =
        "const texts = await Promise.all((await tools.glob({pattern: '*.txt'})).map((path) => tools.read({path})));
                console.log('files', texts.length);
                return {sum: texts.reduce((sum, text) => sum + Number(text.split(' ')[1]), 0)}";
    assert_eq!(outcome(&scenario, code), "files 300\n{\"sum\":44850}");
    assert!(!scenario.last_request().mentions("private 1"));
    scenario.server().push([say("Again.")]);
    scenario.exec(["--continue", "--permission", "full", "more"]).success();
    scenario.assert_each_request_extends_the_last();
}

#[test]
fn inputs_arrive_as_they_are() {
    let text = "`${x}` \\n \"中\"\n";
    let arguments = json!({"code": "await tools.write({path: 'a', content: inputs.text})", "inputs": {"text": text}});
    let scenario = with_programs().model([call("run_code", arguments), say("Done.")]);
    scenario.exec(["go"]).success();
    assert_eq!(scenario.read("a"), text);
}

#[test]
fn changes_run_in_the_programs_order_even_if_it_never_waits() {
    let scenario = with_programs();
    outcome(
        &scenario,
        "const call = {}; for (let n = 0; n < 40; n++) { call.command = `echo ${n} >> log`; tools.bash(call) }",
    );
    assert_eq!(scenario.read("log"), (0..40).map(|n| format!("{n}\n")).collect::<String>());
}

#[test]
fn a_failure_tells_its_line_and_what_was_done() {
    let code = "await tools.write({path: 'a', content: 'x'}); console.log('half');\nawait tools.read({path: 'gone'})";
    let result = outcome(&with_programs(), code);
    assert!(result.starts_with("half\n[The program failed: Error: "), "{result}");
    let end = "\nAt line 2: await tools.read({path: 'gone'})]\n[These calls were made, and are not undone:]\n- Write a";
    assert!(result.ends_with(end), "{result}");
}

#[test]
fn the_slips_that_models_make_are_forgiven_or_explained() {
    let scenario = with_programs().file("a", "alpha");
    for (code, wanted) in [
        ("```js\nreturn 1 + 1\n```", "2"),
        (
            "async function main() { for (const n of [1, 2]) console.log(await (async () => tools.read({path: 'a'}))()) } main()",
            "alpha\nalpha",
        ),
        (
            "['a'].forEach(async (path) => { await tools.read({path}); null.x })",
            "TypeError: cannot read property 'x' of null",
        ),
        ("return {out: tools.bash({command: 'true'}).stdout}", "`await` is missing before tools.bash"),
        ("console.log([tools.read({path: 'a'})])", "`await` is missing before tools.read"),
        ("for (const path of tools.glob({pattern: '*'})) {}", "`await` is missing before tools.glob"),
        ("async () => tools.read({path: 'a'})", "It made 0 calls, and printed nothing. The code is the body"),
        ("require('fs')", "there are only tools.NAME"),
        ("const n: number = 1", "Write plain JavaScript"),
        ("await tools.read('a')", "takes one object"),
    ] {
        let result = outcome(&scenario, code);
        assert!(result.contains(wanted), "{code}: {result}");
    }
    let bad_data = outcome(&scenario, "JSON.parse(await tools.read({path: 'a'}))");
    assert!(bad_data.contains("SyntaxError") && !bad_data.contains("Write plain"), "{bad_data}");
}

#[test]
fn its_output_its_calls_and_its_computing_are_bounded() {
    let scenario = with_programs();
    let result = outcome(&scenario, "for (let n = 0; n < 50000; n++) console.log('行', n); return 'end'");
    assert!(result.len() < 31_000 && result.starts_with("行 0\n") && result.ends_with("行 49999\nend"));
    assert!(result.contains("bytes are left out"));
    let result = outcome(&scenario, "for (;;) await tools.run_code({code: ''}).catch(() => {})");
    assert_eq!(result, "[The program failed: a program may make 5000 calls]");

    let code = "await tools.bash({command: 'sleep 1.1'}); console.log('waiting is free'); for (;;) {}";
    scenario.server().push([call("run_code", json!({"code": code, "timeout_ms": 1000})), say("Done.")]);
    scenario.exec(["--permission", "full", "go"]).success();
    let result = scenario.last_request().last_result().to_owned();
    assert!(result.starts_with("waiting is free\n[The program failed: it computed for more than 1000 ms"), "{result}");
}
