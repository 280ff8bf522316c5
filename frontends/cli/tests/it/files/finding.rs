//! The engine's methods for a client's file picker and diff view.

use mcode_conformance::{Scenario, Version, eventually, have_program};
use serde_json::json;

use super::assert_has;

#[test]
fn paths_are_found_by_fuzzy_name_or_by_folder() {
    let names = ["src/main.rs", "src/domain/index.rs", "docs/说明.md", "target/main.o", "README.md"];
    let scenario =
        names.iter().fold(Scenario::new(), |scenario, name| scenario.file(name, "")).file(".ignore", "target");
    let mut acp = scenario.acp(Version::V2);
    let session = acp.new_session();
    let mut search = |query: &str, limit: usize| {
        let mut found = json!(null);
        eventually("the walk to end", || {
            found = acp.call("_mcode/files/search", json!({"sessionId": session, "query": query, "limit": limit}));
            found["partial"] == false
        });
        found["paths"].take()
    };
    assert_eq!(search("main", 9), json!(["src/main.rs", "src/domain/", "src/domain/index.rs"]));
    assert_eq!(search("sdi", 1), json!(["src/domain/index.rs"]));
    assert_eq!(search("说", 9), json!(["docs/说明.md"]));
    assert_eq!(search("", 4), json!(["README.md", "docs/", "src/", ".ignore"]));
    assert_eq!(search("src/", 9), json!(["src/domain/", "src/main.rs"]));
    assert_eq!(search("../wor", 9), json!(["../workspace/"]));
    scenario.write("fresh.txt", "");
    eventually("a new file to be found", || search("fresh", 9) == json!(["fresh.txt"]));
}

#[test]
fn an_added_folder_is_searched_too_and_no_path_comes_twice() {
    let scenario = Scenario::new().file("qzx-own", "").home_file("lib/deep/qzx-库", "");
    let mut acp = scenario.acp(Version::V2);
    let session = acp.new_session();
    let added = scenario.home().join("lib/deep/qzx-库");
    let both = json!(["qzx-own", added]);
    for (folder, expected) in [(".", &json!(["qzx-own"])), ("~/lib", &both), ("~/lib/deep", &both), ("..", &both)] {
        acp.prompt(&session, &format!("/add-dir {folder}"));
        let mut found = json!(null);
        eventually("the walk to end", || {
            found = acp.call("_mcode/files/search", json!({"sessionId": session, "query": "qzx-", "limit": 9}));
            found["partial"] == false
        });
        // The letters may also be scattered over the random name of the test's folder.
        found["paths"].as_array_mut().unwrap().retain(|path| path.as_str().unwrap().contains("qzx-"));
        assert_eq!(&found["paths"], expected, "{folder}");
    }
}

#[test]
fn the_diff_has_changed_and_new_files() {
    if !have_program("git") {
        return;
    }
    let scenario = Scenario::new().file("a", "old\n").committed().file("a", "new\n").file("b", "added\n");
    let mut acp = scenario.acp(Version::V2);
    let session = acp.new_session();
    let diff = acp.call("_mcode/files/diff", json!({"sessionId": session}));
    ["-old\n+new\n", "+++ b/b\n@@ -0,0 +1 @@\n+added\n"]
        .iter()
        .for_each(|part| assert_has(diff["patch"].as_str().unwrap(), part));

    let scenario = Scenario::without_git();
    let mut acp = scenario.acp(Version::V2);
    let session = acp.new_session();
    let error = acp.try_call("_mcode/files/diff", json!({"sessionId": session})).unwrap_err();
    assert_has(error["message"].as_str().unwrap(), "is not in a git repository");
}
