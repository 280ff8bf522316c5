//! Answers that are not quite JSON, on every transport.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

/// The `result` that the server sends, and what the model then reads.
const CASES: [(&[u8], &str); 3] = [
    (br#"{"content":[{"type":"text","text":"cut \ud83d, whole \ud83d\ude00"}]}"#, "cut \u{fffd}, whole 😀"),
    (b"{\"content\":[{\"type\":\"text\",\"text\":\"caf\xe9\"}]}", "caf\u{fffd}"),
    (br#"{"content":[],"structuredContent":{"mean":NaN}}"#, "not JSON"),
];

#[test]
fn a_local_servers_broken_answer_is_delivered_or_refused_at_once() {
    let scenario = unrestricted();
    configure(&scenario, json!({ "own": canned(&scenario, "own", json!([tool("get")])) }));
    let mut user = User::patient(&scenario);
    for (result, expected) in CASES {
        scenario.write("../own/tools/call.json", result);
        assert_has(&user.call("mcp__own__get", json!({})), expected);
    }
}

#[test]
fn so_is_a_remote_servers() {
    for transport in [Transport::Json, Transport::Events, Transport::Legacy] {
        let scenario = unrestricted();
        let kind = if transport == Transport::Legacy { "sse" } else { "http" };
        configure(&scenario, json!({ "own": { "type": kind, "url": serve(transport) } }));
        let mut user = User::patient(&scenario);
        for (_, expected) in CASES {
            assert_has(&user.call("mcp__own__get", json!({})), expected);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    Json,
    Events,
    Legacy,
}

/// Answers each call with the next of the cases.
fn serve(transport: Transport) -> String {
    const STREAM: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n";
    const JSON: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n";
    const ACCEPTED: &[u8] = b"HTTP/1.1 202 Accepted\r\nConnection: close\r\n\r\n";
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut cases = CASES.into_iter();
        let mut legacy_stream = None;
        for mut stream in listener.incoming().map(Result::unwrap) {
            let Some(request) = posted(&stream) else {
                if transport == Transport::Legacy {
                    stream.write_all(&[STREAM, b"event: endpoint\ndata: /post\n\n"].concat()).unwrap();
                    legacy_stream = Some(stream);
                }
                continue;
            };
            let result = match request["method"].as_str().unwrap() {
                "initialize" => hello("own").to_string().into_bytes(),
                "tools/list" => json!({ "tools": [tool("get")] }).to_string().into_bytes(),
                "tools/call" => cases.next().unwrap().0.to_vec(),
                _ => {
                    stream.write_all(ACCEPTED).unwrap();
                    continue;
                }
            };
            let start = format!(r#"{{"jsonrpc":"2.0","id":{},"result":"#, request["id"]);
            let answer = [start.as_bytes(), &result, b"}"].concat();
            let event = [b"data: ", &answer[..], b"\n\n"].concat();
            let response = match transport {
                Transport::Json => [JSON, &answer].concat(),
                Transport::Events => [STREAM, &event].concat(),
                Transport::Legacy => ACCEPTED.to_vec(),
            };
            stream.write_all(&response).unwrap();
            if let Some(events) = &mut legacy_stream {
                events.write_all(&event).unwrap();
            }
        }
    });
    url
}

/// Returns `None` for a request without a body.
fn posted(stream: &TcpStream) -> Option<Value> {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> = (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?;
    serde_json::from_reader(stream.take(length)).ok()
}
