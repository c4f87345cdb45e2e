//! `serve --http`, through real sockets.

mod client;
mod context;

use std::io::Write;
use std::net::Shutdown;
use std::thread;

use serde_json::{Value, json};

use crate::support::{Client, Folder, Process, Rng, eventually};
use client::{HttpClient, PREDICT, post_text};

/// One column's name needs escapes in JSON and in Prometheus's labels.
const NET: &str = r#"data(format=csv)
y = label(label)
slots = embedding([ids([user, item, "a\\b\"c"]), ids(tags, split="|"), cross_ids(ids(user), ids(item))], dim=3)
hidden = fc([slots, numbers(price, transform=log1p)], size=2, act=tanh)
p = fc(hidden, size=1, act=sigmoid)
output(p)
minimize(log_loss(p, y), adagrad())
"#;
const ROWS: usize = 1500;

/// Row `row` of the data. Rows with the same `row / 500` have the same user and tags.
fn instance(row: usize) -> Value {
    let tags: Vec<_> = (0..row / 500).map(|tag| format!("t{tag}")).collect();
    let price = (!row.is_multiple_of(9)).then_some(row as f64 / 8.0);
    json!({"user": format!("é, {}", row / 500), "item": row % 50, "a\\b\"c": "x", "tags": tags, "price": price})
}

fn instances(rows: std::ops::Range<usize>) -> Value {
    json!({"instances": rows.map(instance).collect::<Vec<_>>()})
}

struct Served {
    folder: Folder,
    server: Process,
    endpoint: String,
    /// What `predict` prints.
    scores: String,
}

fn trained() -> Folder {
    let folder = Folder::new();
    let line = |row: usize| {
        let (user, price) = (row / 500, instance(row)["price"].to_string().replace("null", ""));
        format!("{},\"é, {user}\",{},x,{},{price}\n", row % 2, row % 50, ["", "t0", "t0|t1"][user])
    };
    let rows: String = (0..ROWS).map(line).collect();
    folder.write("rows.csv", format!("label,user,item,\"a\\b\"\"c\",tags,price\n{rows}"));
    folder.write("net", NET);
    folder.run("train --net net --train-data rows.csv --batch-size 100 --passes 1 --out first").ok();
    folder
}

fn serve(folder: &Folder, flags: &str) -> (Process, String) {
    let server = folder.start(&format!("serve {flags} --http 127.0.0.1:0 --threads 2"));
    let endpoint = server.wait_for_log("HTTP is listening on").rsplit(' ').next().unwrap().to_owned();
    (server, endpoint)
}

impl Served {
    fn new(flags: &str) -> Self {
        let folder = trained();
        folder.write("token", "open sesame\n");
        let (server, endpoint) = serve(&folder, &format!("--model first {flags}"));
        let scores = folder.run("predict --model first --data rows.csv").ok().stdout;
        Self { folder, server, endpoint, scores }
    }

    fn client(&self) -> HttpClient {
        HttpClient::connect(&self.endpoint)
    }

    fn lines(&self, rows: std::ops::Range<usize>) -> String {
        self.scores.split_inclusive('\n').take(rows.end).skip(rows.start).collect()
    }
}

#[test]
fn clients_at_once_get_the_digits_of_predict_with_or_without_a_context() {
    let served = &Served::new("");
    thread::scope(|scope| {
        scope.spawn(|| assert!(served.client().predict(instances(0..ROWS)).lines() == served.scores));
        for first in [0, 500, 1000] {
            scope.spawn(move || {
                let (mut client, shared) = (served.client(), instance(first));
                for rows in (first..first + 500).step_by(50).map(|row| row..row + 50) {
                    let own = rows
                        .clone()
                        .map(instance)
                        .map(|it| json!({"Item": it["item"], "price": it["price"]}));
                    let context = json!({"user": shared["user"], "tags": shared["tags"], "a\\b\"c": "x"});
                    let request = json!({"instances": own.collect::<Vec<_>>(), "context": context});
                    assert_eq!(client.predict(request).lines(), served.lines(rows.clone()));
                    assert_eq!(client.predict(instances(rows.clone())).lines(), served.lines(rows));
                }
            });
        }
    });
    assert_eq!(served.client().predict(instances(0..0)).json(), json!({"predictions": []}));
}

#[test]
fn several_targets_give_objects_and_a_sole_column_needs_no_name() {
    let folder = trained();
    let (_server, endpoint) = serve(&folder, "--model first --target p,hidden");
    let reply = HttpClient::connect(&endpoint).predict(instances(0..ROWS));
    assert!(
        reply.lines() == folder.run("predict --model first --data rows.csv --target p,hidden").ok().stdout
    );
    let first = &reply.json()["predictions"][0];
    assert!(first["p"].is_number() && first["hidden"].as_array().unwrap().len() == 2);

    let (_server, endpoint) = serve(&folder, "--model first --target hidden.numbers");
    let reply = HttpClient::connect(&endpoint).predict(r#"{"instances": [0, {"price": 1}, 1]}"#);
    assert_eq!(reply.lines(), format!("0\n{0}\n{0}\n", 2f32.ln()));
}

#[test]
fn an_instance_scores_as_its_line_in_the_models_own_format() {
    let formats = [
        (
            "libsvm",
            "features",
            "1 3:0.5 7:2",
            "0 4:1",
            json!([{"features": {"3": 0.5, "7": 2}}, {"features": [4]}]),
        ),
        ("vw", "a", "1 |a x y:2", "-1 |a z", json!([{"a": "x y:2"}, {"a": ["z"]}])),
        ("slot", "a", "label:1 a:7 a:8", "label:0", json!([{"a": [7, "8"]}, {}])),
    ];
    for (format, column, first, second, instances) in formats {
        let folder = Folder::new();
        folder.write("rows", format!("{first}\n{second}\n"));
        let layers =
            format!("p = sigmoid(linear(ids({column})))\nminimize(log_loss(p, label(label)), sgd())");
        folder.write("net", format!("data(format={format})\n{layers}\noutput(p)"));
        folder.run("train --net net --train-data rows --passes 3").ok();
        let (server, endpoint) = serve(&folder, "--model sculler-out --listen 127.0.0.1:0");
        let scores = folder.run("predict --model sculler-out --data rows").ok().stdout;
        assert_eq!(HttpClient::connect(&endpoint).predict(json!({"instances": instances})).lines(), scores);
        let lines = server.wait_for_log("listening on");
        assert_eq!(
            Client::connect(lines.rsplit(' ').next().unwrap()).ask(first),
            scores.lines().next().unwrap()
        );
    }
}

#[test]
fn the_routes_describe_the_model() {
    let served = Served::new("--name ranker");
    let mut client = served.client();
    let status = client.get("/v1/models/ranker").json();
    assert!(status["name"] == "ranker" && status["ready"] == true);
    let version = &status["model_version_status"][0];
    assert!(version["version"] == "15" && version["state"] == "AVAILABLE");
    assert_eq!(client.get("http://test/v1/models/ranker/versions/15?x=1").json(), status);
    let metadata = client.get("/v1/models/ranker/metadata").json();
    assert_eq!(metadata["columns"], json!(["price", "user", "item", "a\\b\"c", "tags"]));
    assert_eq!((&metadata["targets"], &metadata["sizes"]), (&json!(["p"]), &json!([1])));
    assert_eq!(client.get("/v1/models").json(), json!({"models": ["ranker"]}));
    assert_eq!(client.send("HEAD /healthz HTTP/1.1\r\n\r\n").head().unwrap().status, 200);
    client.predict(instances(0..1)).refused(404, "this server has \"ranker\"");
    client.get("/v1/models/ranker/versions/14").refused(404, "version 15");
    client.get("/v1/models/ranker:predict").refused(405, "POST");
    client.get("/predict").refused(404, "/v1/models/ranker:predict");
    let request = post_text("/v1/models/ranker/versions/15%3Apredict", "", &instances(0..1).to_string());
    assert_eq!(client.send(request).reply().lines(), served.lines(0..1));
    served.folder.run("serve --model first").refused("--http");
    served.folder.run("serve --model first --http 127.0.0.1:0 --name a/b").refused("--name");
}

#[test]
fn requests_may_be_pipelined_chunked_or_sent_after_continue() {
    let served = Served::new("");
    let (mut client, body) = (served.client(), instances(7..9).to_string());
    let (start, rest) = body.split_at(11);
    let chunked = format!(
        "POST {PREDICT} HTTP/1.1\r\ntransfer-encoding: Chunked\r\n\r\n\
         B;a=b\r\n{start}\r\n{:x}\r\n{rest}\r\n0\r\nTrailer: x\r\n\r\n",
        rest.len()
    );
    let all = post_text(PREDICT, "", &body) + "\r\nGET /nothing HTTP/1.1\r\n\r\n" + &chunked;
    for piece in [all.len(), 1, 7] {
        all.as_bytes().chunks(piece).for_each(|bytes| _ = client.send(bytes));
        assert_eq!(client.reply().lines(), served.lines(7..9));
        assert_eq!(client.reply().status, 404);
        assert_eq!(client.reply().lines(), served.lines(7..9));
    }
    let waiting = post_text(PREDICT, "Expect: 100-continue\r\n", &body);
    assert_eq!(client.send(waiting.strip_suffix(&body).unwrap()).reply().status, 100);
    assert_eq!(client.send(&body).reply().lines(), served.lines(7..9));

    for last in [post_text(PREDICT, "Connection: close\r\n", &body), "GET /healthz HTTP/1.0\r\n\r\n".into()] {
        let mut client = served.client();
        assert!(client.send(last + &all).reply().head.contains("connection: close"));
        assert!(client.next().is_none());
    }
}

#[test]
fn a_bad_request_names_its_fault_and_the_connection_lives() {
    let served = Served::new("");
    let (mut client, good) = (served.client(), instance(0));
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let long = json!({"user": "u".repeat(1 << 20)});
    for (body, status, reason) in [
        (
            json!({"instances": [good, {"price": "<b>\""}]}).to_string(),
            400,
            r#"instances[1]: column "price": "<b>"#,
        ),
        (json!({"instances": [{"user": ["a", "b"]}]}).to_string(), 400, r#"instances[0]: column "user""#),
        (json!({"instances": [good], "context": {"user": 1}}).to_string(), 400, "the context has it too"),
        (json!({"instances": [{"other": 1}]}).to_string(), 400, "none of the columns"),
        (json!({"instances": [good, [1, 2]]}).to_string(), 400, "instances[1]"),
        (json!({"instances": good}).to_string(), 400, "not a list"),
        (json!({"inputs": {}}).to_string(), 400, "column form"),
        (r#"{"instances": [{"price": NaN}]}"#.into(), 400, "write null"),
        (String::new(), 400, "not a JSON object"),
        (format!(r#"{{"instances": [{{"tags": {deep}}}]}}"#), 400, "nested deeper than the limit"),
        (json!({"instances": vec![json!({}); 10_001]}).to_string(), 413, "the limit is 10000"),
        (json!({"instances": [good, long]}).to_string(), 413, "instances[1] is longer than the limit"),
    ] {
        client.predict(body).refused(status, reason);
        assert_eq!(client.predict(instances(0..1)).lines(), served.lines(0..1));
    }
}

#[test]
fn a_request_that_cannot_be_framed_is_refused_at_once_and_ends_its_connection() {
    let served = Served::new("");
    let chunked = "Transfer-Encoding: chunked\r\n\r\n";
    for (rest, status, reason) in [
        ("Content-Length: 16777217\r\nExpect: 100-continue\r\n\r\n".into(), 413, "16777216 bytes"),
        ("Content-Length: 99999999999999999999999\r\n\r\n".into(), 413, "limit"),
        (format!("{chunked}ffffffffffffffff\r\n"), 413, "limit"),
        (format!("{chunked}\r\n"), 400, "size"),
        (format!("{chunked}1\r\nab\r\n"), 400, "longer than its size"),
        (format!("Content-Length: 1\r\n{chunked}"), 400, "either"),
        ("Content-Length: 1\r\nContent-Length: 2\r\n\r\n".into(), 400, "either"),
        ("Content-Length: +1\r\n\r\n".into(), 400, "either"),
        ("Content-Encoding: gzip\r\n\r\n".into(), 415, "compressed"),
        ("a: b\r\n".repeat(101), 431, "100 headers"),
        (format!("a: {}", "b".repeat(33_000)), 431, "32768 bytes"),
        ("no colon\r\n\r\n".into(), 400, "not an HTTP/1.1 request"),
    ] {
        let mut client = served.client();
        client.send(format!("POST {PREDICT} HTTP/1.1\r\n{rest}")).reply().refused(status, reason);
        assert!(client.next().is_none());
    }
}

#[test]
fn damaged_requests_get_whole_replies_and_stop_nothing() {
    let (served, mut rng) = (Served::new(""), Rng::new(1));
    let body = instances(600..602).to_string();
    let chunked =
        format!("POST {PREDICT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n", body.len());
    let sound = post_text(PREDICT, "", &body) + &chunked + &body + "\r\n0\r\n\r\n";
    let mut statuses = std::collections::BTreeSet::new();
    for _ in 0..400 {
        let mut bytes = sound.clone().into_bytes();
        for _ in 0..=rng.below(3) {
            let [to, from] = [(); 2].map(|()| rng.below(bytes.len() as u64) as usize);
            match rng.below(3) {
                0 => bytes[to] = rng.below(256) as u8,
                1 => bytes[to] = bytes[from],
                _ => _ = bytes.remove(to),
            }
        }
        let mut client = served.client();
        client.send(bytes).0.get_mut().shutdown(Shutdown::Write).unwrap();
        statuses.extend(std::iter::from_fn(|| client.next()).map(|reply| reply.status));
    }
    assert!(
        statuses.contains(&200) && statuses.contains(&400) && statuses.last() < Some(&500),
        "{statuses:?}"
    );
    assert_eq!(served.client().predict(body).lines(), served.lines(600..602));
}

#[test]
fn slow_clients_hold_up_nobody() {
    let served = Served::new("");
    let request = post_text(PREDICT, "", &instances(0..1).to_string());
    let (mut halting, mut deaf) = (served.client(), served.client());
    halting.send(&request[..request.len() - 1]);
    deaf.0.get_mut().set_write_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
    let flood = "GET /metrics HTTP/1.1\r\n\r\n".repeat(2000);
    assert!((0..5000).any(|_| deaf.0.get_mut().write_all(flood.as_bytes()).is_err()), "its replies pile up");
    assert!(served.client().predict(instances(0..ROWS)).lines() == served.scores);
    assert_eq!(halting.send("}").reply().lines(), served.lines(0..1));
}

#[test]
fn with_a_token_each_request_but_a_probe_needs_it() {
    let served = Served::new("--token-file token");
    let request = |headers| post_text(PREDICT, headers, &instances(0..1).to_string());
    let mut client = served.client();
    assert_eq!(client.get("/healthz").status, 200);
    let reply = client.send(request("authorization: bearer open sesame\r\n")).reply();
    assert_eq!(reply.lines(), served.lines(0..1));
    client.send(request("")).reply().refused(401, "Bearer");
    served.client().send(request("Authorization: Bearer open\r\n")).reply().refused(401, "token");
    assert!(served.client().get("/metrics").head.contains("www-authenticate: bearer"));
}

#[test]
fn metrics_count_requests_rows_and_unknown_ids_and_the_log_names_a_column_that_never_comes() {
    let served = Served::new("");
    let mut client = served.client();
    let rows: Vec<_> =
        (0..120).map(|item| json!({"item": item, "a\\b\"c": "y", "tags": [], "price": 1})).collect();
    client.predict(json!({"instances": rows})).json();
    assert_eq!(client.predict("{}").status, 400);
    let page = client.get("/metrics").body;
    for line in [
        r#"sculler_requests_total{code="200"} 1"#,
        r#"sculler_rows_total{protocol="http"} 120"#,
        r#"sculler_errors_total{protocol="http"} 1"#,
        r#"sculler_request_duration_seconds_bucket{le="+Inf"} 1"#,
        r#"sculler_ids_total{column="item"} 120"#,
        r#"sculler_unknown_ids_total{column="item"} 70"#,
        r#"sculler_unknown_ids_total{column="a\\b\"c"} 120"#,
        "sculler_model_step 15",
        "sculler_connections 1",
    ] {
        assert!(page.lines().any(|found| found == line), "{line} is not in {page}");
    }
    assert!(served.server.wait_for_log("no JSON row has had").contains("had column \"user\", which"));
}

#[test]
fn a_reload_fails_no_request_and_mixes_no_models() {
    let folder = trained();
    folder.run("train --init-from first --train-data rows.csv --out second").ok();
    let [old, new] = ["first", "second"]
        .map(|run| folder.run(&format!("predict --model {run} --data rows.csv")).ok().stdout);
    folder.write("live/base-1.sculler", folder.read("first/model.sculler"));
    let (_server, endpoint) = serve(&folder, "--model live --reload live");
    let (mut client, request) = (HttpClient::connect(&endpoint), instances(0..ROWS).to_string());
    assert!(client.predict(&request).lines() == old && old != new);
    let mut requests = 1;
    thread::scope(|scope| {
        scope.spawn(|| folder.run("export --from second --since first --out live/delta-2.sculler").ok());
        assert!(eventually(|| {
            let lines = client.predict(&request).lines();
            requests += 1;
            assert!(lines == old || lines == new);
            lines == new
        }));
    });
    let counted = format!("sculler_ids_total{{column=\"item\"}} {}\n", requests * ROWS);
    assert!(client.get("/metrics").body.contains(&counted));
}

#[cfg(unix)]
#[test]
fn a_stop_answers_the_request_that_is_arriving() {
    let served = Served::new("");
    let (mut client, mut idle) = (served.client(), served.client());
    assert_eq!(idle.get("/healthz").status, 200);
    let body = instances(0..2).to_string();
    let request = post_text(PREDICT, "Expect: 100-continue\r\n", &body);
    assert_eq!(client.send(request.strip_suffix(&body).unwrap()).reply().status, 100);
    served.server.signal(libc::SIGTERM);
    assert!(eventually(|| std::net::TcpStream::connect(&served.endpoint).is_err()));
    let reply = client.send(body).reply();
    assert!(reply.lines() == served.lines(0..2) && reply.head.contains("connection: close"));
    assert!(idle.next().is_none());
    served.server.wait().ok().logged("2 requests");
}
