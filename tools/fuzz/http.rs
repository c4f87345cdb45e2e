//! Any bytes are cut into HTTP requests without a panic, and into the same ones however they arrive.

#![no_main]

#[path = "../../src/score/serve/http/mod.rs"]
mod http;

use http::{HttpEvent, Instances, RequestParser, Route};

// The first byte says how many of the others arrive at a time.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [piece, bytes @ ..] = input else { return };
    let all = events(bytes, usize::MAX);
    assert_eq!(all, events(bytes, 1 + usize::from(*piece)));
    for event in all {
        let HttpEvent::Request(head, body) = event else { continue };
        let outcome = Route::of(&head, "default", 1).and_then(|_| Instances::parse(&body, 1));
        if let Err(response) = outcome {
            assert!(
                serde_json::from_slice::<serde_json::Value>(&response.body).unwrap()["error"].is_string()
            );
        }
    }
});

fn events(bytes: &[u8], piece: usize) -> Vec<HttpEvent> {
    let (mut parser, mut unread, mut events) = (RequestParser::default(), Vec::new(), Vec::new());
    for piece in bytes.chunks(piece) {
        unread.extend_from_slice(piece);
        loop {
            let (used, event) = parser.next(&unread);
            unread.drain(..used);
            let Some(event) = event else { break };
            events.push(event);
            if let Some(HttpEvent::Malformed(_)) = events.last() {
                return events;
            }
        }
    }
    events
}
