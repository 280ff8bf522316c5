//! A program gets whole data, or an error.

use serde_json::{Value, json};

use super::{outcome, with_programs};

fn value(scenario: &mcode_conformance::Scenario, expression: &str) -> Value {
    let text = outcome(scenario, &format!("return [{expression}]"));
    serde_json::from_str::<Value>(&text).unwrap_or_else(|_| panic!("{text}"))[0].take()
}

#[test]
fn a_file_that_is_read_and_written_back_changes_only_where_it_was_changed() {
    let long = format!("{}\n{}old", "x".repeat(100_000), "line\n".repeat(5000));
    let utf16: Vec<u8> = "\u{feff}中 old\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [&[u8]; 5] =
        [long.as_bytes(), b"\xef\xbb\xbfa\r\nold\r\n", b"a\r\nb\nold\n\n", &utf16, b"caf\xe9 d\xe9j\xe0 old\n"];
    let scenario = files.iter().enumerate().fold(with_programs(), |it, (n, bytes)| it.file(n.to_string(), bytes));
    let code = "for (const path of '01234') await tools.write({path, content: (await tools.read({path})).replace('old', 'olt')})";
    assert!(outcome(&scenario, code).starts_with("[It made 10 calls"));
    for (n, before) in files.iter().enumerate() {
        let mut wanted = before.to_vec();
        wanted[before.iter().rposition(|byte| *byte == b'd').unwrap()] = b't';
        assert!(scenario.read_bytes(n.to_string()) == wanted, "file {n}");
    }
    assert_eq!(value(&scenario, "await tools.read({path: '2', offset: 2, limit: 2})"), "b\nolt\n");
}

#[test]
fn searches_give_every_result() {
    let scenario = with_programs().file("a.txt", "no\r\nyes 1\r\n").file("sub/b.txt", "yes\n".repeat(6000));
    let grep = |more: &str| value(&scenario, &format!("await tools.grep({{pattern: 'yes', {more}}})"));
    let first = json!([{"path": "a.txt", "line": 2, "text": "yes 1"}, {"path": "sub/b.txt", "line": 1, "text": "yes"}]);
    assert_eq!(grep("limit: 2"), first);
    assert_eq!(grep("context: 1, limit: 1"), json!([{"path": "a.txt", "line": 1, "text": "no", "isMatch": false}]));
    assert_eq!(grep("offset: 1, limit: 1"), json!([first[1]]));
    assert_eq!(grep("output_mode: 'files_with_matches'"), json!(["a.txt", "sub/b.txt"]));
    assert_eq!(
        grep("output_mode: 'count'"),
        json!([{"path": "a.txt", "count": 1}, {"path": "sub/b.txt", "count": 6000}])
    );
    assert_eq!(value(&scenario, "(await tools.grep({pattern: 'yes'})).length"), 6001);
    assert_eq!(value(&scenario, "await tools.glob({pattern: '*.rs'})"), json!([]));
}

#[test]
fn a_command_gives_its_streams_and_its_code() {
    let scenario = with_programs();
    let failed = value(&scenario, r"await tools.bash({command: 'printf \'a\\0b\\r\\n\'; echo no >&2; exit 3'})");
    assert_eq!(failed, json!({"stdout": "a\0b\r\n", "stderr": "no\n", "exitCode": 3, "note": "[exit code 3]"}));
    assert_eq!(value(&scenario, "(await tools.bash({command: 'seq 200000'})).stdout.split('\\n').length"), 200_001);
    let hung = value(&scenario, "await tools.bash({command: 'sleep 600', timeout_ms: 1})");
    assert_eq!(
        hung,
        json!({"stdout": "", "stderr": "", "exitCode": null, "note": "[timed out after 1 ms and stopped]"})
    );
}

#[test]
fn what_cannot_be_given_whole_throws() {
    let scenario = with_programs().file("many", "y\n".repeat(100_001)).file("binary", [0, 1, 2, 0, 0, 0, 255]);
    for (call, cause) in [
        ("grep({pattern: 'y'})", "more than 100000 results"),
        ("read({path: 'binary'})", "binary file"),
        ("bash({command: 'head -c 17000000 /dev/zero | tr \"\\\\0\" x | tee huge'})", "wrote more than 8 MiB"),
        ("read({path: 'huge'})", "larger than 16 MiB"),
        ("todowrite({todos: []})", "a program cannot call `todowrite`"),
    ] {
        let result = outcome(&scenario, &format!("await tools.{call}"));
        assert!(result.split_once("[The program failed").is_some_and(|(_, end)| end.contains(cause)), "{result}");
    }
}
