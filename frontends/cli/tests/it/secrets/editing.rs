//! A file keeps its secrets, and a placeholder is never written.

use mcode_conformance::{Scenario, bash, call, edit, read, write};
use serde_json::json;

use super::{assert_kept, placeholders, run, secret, sent_and_stored};

#[test]
fn every_kind_of_change_keeps_a_files_secrets_byte_for_byte() {
    let [token, password] = [secret("ghp_<A36>", 1), secret("<A8>80<A8>", 2)];
    let text = |port: &str, token: &str, password: &str| format!("PORT={port}\nGH={token}\nDB_PASSWORD='{password}'\n");
    let on_disk = |port| format!("\u{feff}{}", text(port, &token.text, &password.text).replace('\n', "\r\n"));
    let scenario = Scenario::new().file(".env", on_disk("80"));
    run(&scenario, [read(".env")]);
    let shown = scenario.results().remove(0);
    let [masked_token, masked_password] = placeholders(&shown)[..] else { panic!("{shown}") };

    // Each run is a new process, which knows the placeholders only by the key of this install.
    let patch =
        format!("*** Begin Patch\n*** Update File: .env\n@@\n-PORT=82\n+PORT=83\n GH={masked_token}\n*** End Patch");
    let mut seen = String::new();
    for (step, port) in [
        (edit(".env", &format!("PORT=80\nGH={masked_token}"), &format!("PORT=81\nGH={masked_token}")), "81"),
        (write(".env", &text("82", masked_token, masked_password)), "82"),
        (call("apply_patch", json!({"input": patch})), "83"),
        (edit(".env", "DB_PASSWORD=other", "x"), "83"),
        (edit(".env", &masked_token[..12], "x"), "83"),
        (edit(".env", &masked_token[9..18], "x"), "83"),
    ] {
        seen += &run(&scenario, [read(".env"), step]);
        assert_eq!(scenario.read(".env"), on_disk(port), "{:?}", scenario.results());
    }
    assert!(scenario.last_request().last_result().contains("reaches into"));
    assert_kept(&[&token, &password], &(seen + &sent_and_stored(&scenario)));
}

#[test]
fn a_replacement_does_not_reach_into_a_secret() {
    let password = secret("<A8>_port_<A8>", 1);
    let scenario = Scenario::new().file(".env", format!("db_port_a=1\nDB_PASSWORD={}\n", password.text));
    run(
        &scenario,
        [call("edit", json!({"path": ".env", "old_string": "_port_", "new_string": "_", "replace_all": true}))],
    );
    assert_eq!(scenario.read(".env"), format!("db_a=1\nDB_PASSWORD={}\n", password.text));
}

#[test]
fn text_that_a_placeholder_happens_to_hold_is_no_match() {
    let password = secret("<A16>", 1);
    for is_all in [false, true] {
        let scenario = Scenario::new().file(".env", format!("MODE=ask\nDB_PASSWORD={}\n", password.text));
        let arguments = json!({"path": ".env", "old_string": "ask", "new_string": "auto", "replace_all": is_all});
        run(&scenario, [call("edit", arguments)]);
        assert_eq!(scenario.read(".env"), format!("MODE=auto\nDB_PASSWORD={}\n", password.text));
    }
}

#[test]
fn a_placeholder_is_refused_anywhere_else() {
    let token = secret("ghp_<A36>", 1);
    let scenario = Scenario::new().file(".env", format!("GH={}\n", token.text)).file("a.txt", "old");
    run(&scenario, [read(".env")]);
    let placeholder = placeholders(&scenario.results()[0])[0].to_owned();
    let steps = [
        bash(format!("echo '{placeholder}' > b.txt")),
        bash(format!("echo {} > b.txt", placeholder.trim_matches(['[', ']']))),
        write("b.txt", &placeholder),
        edit("a.txt", "old", &placeholder),
        call("remember", json!({"note": placeholder})),
    ];
    run(&scenario, steps);
    for result in scenario.results() {
        assert!(result.contains("stands for a secret") && result.contains(".env"), "{result}");
    }
    assert!(!scenario.exists("b.txt") && scenario.read("a.txt") == "old");

    // A file that has one as its own text can still be changed.
    scenario.write("log.txt", format!("old {placeholder}"));
    run(&scenario, [edit("log.txt", "old", "new"), bash(". ./.env; echo $GH > b.txt")]);
    assert_eq!(scenario.read("log.txt"), format!("new {placeholder}"));
    assert_eq!(scenario.read("b.txt").trim(), token.text);
}

#[test]
fn a_secret_that_the_model_wrote_itself_can_be_replaced() {
    let [old, new] = [1, 2].map(|seed| secret("ghp_<A36>", seed).text);
    let scenario = Scenario::new();
    run(&scenario, [write(".env", &format!("GH={old}\n")), edit(".env", &old, &new)]);
    assert_eq!(scenario.read(".env"), format!("GH={new}\n"));

    run(&scenario, [read(".env")]);
    let placeholder = placeholders(&scenario.results()[0])[0].to_owned();
    run(&scenario, [edit(".env", &new, &format!("'{placeholder}'"))]);
    assert_eq!(scenario.read(".env"), format!("GH='{new}'\n"));
}
