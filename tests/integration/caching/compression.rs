//! Every client gets an encoding that it accepts, from as few fetches as possible.

use std::io::Read;

use super::*;

#[tokio::test]
async fn one_gzip_fetch_serves_every_client() {
    let origin = Origin::answering(|call| gzip_if_accepted(&call)).await;
    let node = Node::start(&origin, "").await;
    for (row, first) in CLIENTS.into_iter().enumerate() {
        let target = format!("/{row}");
        for accepts in [first].into_iter().chain(CLIENTS) {
            assert_eq!(decoded(&ask(&node, &target, accepts).await, accepts), text(), "{first:?}, then {accepts:?}");
        }
        // A first client that lacks gzip must not leave all the others with the uncompressed reply.
        assert_eq!(ask(&node, &target, "gzip").await.header("content-encoding"), "gzip");
        assert_eq!(origin.count(&target), if row < 2 { 1 } else { 2 }, "{first:?} came first");
    }
}

#[tokio::test]
async fn one_fetch_serves_every_client_of_an_origin_that_never_compresses() {
    let origin = Origin::answering(|_| Reply::ok(text())).await;
    let node = Node::start(&origin, "").await;
    for accepts in CLIENTS.into_iter().rev() {
        assert_eq!(ask(&node, "/a", accepts).await.text(), text());
    }
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn waiters_and_other_nodes_each_get_an_encoding_they_accept() {
    let origin = Origin::answering(|call| gzip_if_accepted(&call)).await;
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), "").await;
    origin.hold();
    let first = ask(&a, "/a", "gzip").spawn();
    origin.reached(1).await;
    let replies = stampede(&a, &origin, CLIENTS.len(), |row| ask(&a, "/a", CLIENTS[row])).await;
    assert_eq!(first.await.unwrap().header("content-encoding"), "gzip");
    in_redis(&redis, 1).await;
    for (got, accepts) in replies.iter().zip(CLIENTS) {
        assert_eq!(decoded(got, accepts), text(), "{accepts:?}");
        assert_eq!(decoded(&ask(&b, "/a", accepts).await, accepts), text(), "{accepts:?}");
    }
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn a_client_never_gets_an_encoding_that_only_another_asked_for() {
    let origin = Origin::answering(|call| match call.header("accept-encoding") {
        accepted if accepted.contains("br") => {
            encoded("br", brotli::CompressorReader::new(text().as_bytes(), 4096, 4, 20))
        }
        accepted if accepted.contains("zstd") => {
            encoded("zstd", zstd::stream::read::Encoder::new(text().as_bytes(), 1).unwrap())
        }
        _ => Reply::ok(text()),
    })
    .await;
    let node = Node::start(&origin, "").await;
    for first in ["br", "zstd"] {
        for accepts in [first].into_iter().chain(CLIENTS) {
            assert_eq!(decoded(&ask(&node, &format!("/{first}"), accepts).await, accepts), text());
        }
    }
}

#[tokio::test]
async fn a_decoded_reply_answers_conditions_and_every_range() {
    let origin = Origin::answering(|call| gzip_if_accepted(&call).header("etag", "W/\"one\"")).await;
    let node = Node::start(&origin, "").await;
    ask(&node, "/a", "gzip").await;
    let plain = node.get("/a").await;
    assert!(plain.header("vary").to_lowercase().contains("accept-encoding"));
    assert_eq!(node.get("/a").header("if-none-match", plain.header("etag")).await.status, 304);
    for accepts in ["", "gzip"] {
        let got = ask(&node, "/a", accepts).header("range", "bytes=4-9").await;
        assert_eq!((&*got.header("content-encoding"), &*got.body), ("", &text().as_bytes()[4..10]), "{accepts:?}");
    }
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn bytes_that_a_strong_tag_or_a_checksum_names_are_not_decoded() {
    const NAMES: [&str; 4] = ["etag", "x-amz-checksum-crc32", "x-goog-hash", "docker-content-digest"];
    let origin = Origin::answering(|call| {
        gzip_if_accepted(&call).header(NAMES[row(&call)], format!("\"of-{}\"", call.header("accept-encoding")))
    })
    .await;
    let node = Node::start(&origin, "").await;
    for (row, name) in NAMES.into_iter().enumerate() {
        assert_eq!(ask(&node, &format!("/{row}"), "gzip").await.header(name), "\"of-gzip\"");
        assert_eq!(node.get(&format!("/{row}")).await.header(name), "\"of-\"", "{name}");
        assert_eq!(node.get(&format!("/{row}")).await.cache(), "HIT");
    }
}

#[tokio::test]
async fn a_reply_that_cannot_be_decoded_is_fetched_again_without_an_encoding() {
    let origin = Origin::answering(|call| match (call.header("accept-encoding").contains("gzip"), call.path()) {
        (false, _) => Reply::ok("plain"),
        (true, "/corrupt") => Reply::ok("not gzip").header("content-encoding", "gzip"),
        (true, "/untouchable") => gzip(b"as it is").cache_control("no-transform"),
        (true, _) => gzip(&vec![0; 2 << 20]),
    })
    .await;
    let node = Node::start(&origin, "cache.max_object_size = '64KiB'").await;
    for target in ["/corrupt", "/untouchable", "/swells"] {
        assert_eq!(ask(&node, target, "gzip").await.header("content-encoding"), "gzip");
        let got = node.get(target).await;
        assert!(got.body == "plain", "{target}: {} {:?}", got.status, got.headers);
    }
}

#[tokio::test]
async fn compression_is_opt_in_and_leaves_alone_what_it_should() {
    let origin = Origin::answering(|call| {
        let kind = if call.path() == "/on/image" { "image/png" } else { "application/json" };
        let rule = if call.path() == "/on/untouchable" { "no-transform" } else { "public" };
        Reply::ok(text()).header("content-type", kind).cache_control(rule).header("etag", "\"one\"")
    })
    .await;
    let node = Node::start(&origin, "route = [{ path = '/on/{name}', compress = true }]").await;
    let untouched = ["/off", "/on/image", "/on/untouchable"];
    for target in untouched {
        ask(&node, target, "gzip, br, zstd").await;
        ask(&node, target, "gzip, br, zstd").await;
    }
    for coding in ["gzip", "br", "zstd"] {
        let compressed = async || ask(&node, "/on/text", coding).await.header("content-encoding") == coding;
        eventually(&format!("{coding} is served"), compressed).await;
        let got = ask(&node, "/on/text", coding).await;
        assert!(decoded(&got, coding) == text() && got.body.len() < text().len() / 2);
        assert!(got.header("vary").to_lowercase().contains("accept-encoding"));
        assert_eq!(got.header("etag"), "W/\"one\"", "a strong validator names exact bytes");
        assert_eq!(ask(&node, "/on/text", coding).header("if-none-match", got.header("etag")).await.status, 304);
    }
    let plain = node.get("/on/text").await;
    assert_eq!((plain.text(), &*plain.header("etag")), (&*text(), "\"one\""));
    assert!(plain.header("vary").to_lowercase().contains("accept-encoding"));
    assert_eq!(origin.count("/on/text"), 1);
    for target in untouched {
        assert_eq!(ask(&node, target, "gzip, br, zstd").await.header("content-encoding"), "", "{target}");
    }
}

fn ask(node: &Node, target: &str, accepts: &str) -> Ask {
    if accepts.is_empty() { node.get(target) } else { node.get(target).header("accept-encoding", accepts) }
}

/// The text of a reply, which must be in an encoding that the client accepts.
fn decoded(got: &Got, accepts: &str) -> String {
    let (coding, bytes) = (got.header("content-encoding"), &got.body[..]);
    assert!(coding.is_empty() || accepts.split(", ").any(|accepted| accepted == coding), "{coding} for {accepts:?}");
    let reader: Box<dyn Read> = match coding.as_str() {
        "gzip" => Box::new(flate2::read::GzDecoder::new(bytes)),
        "br" => Box::new(brotli::Decompressor::new(bytes, 4096)),
        "zstd" => Box::new(zstd::Decoder::new(bytes).unwrap()),
        _ => Box::new(bytes),
    };
    std::io::read_to_string(reader).unwrap()
}

fn gzip_if_accepted(call: &Call) -> Reply {
    let reply =
        if call.header("accept-encoding").contains("gzip") { gzip(text().as_bytes()) } else { Reply::ok(text()) };
    reply.header("vary", "Accept-Encoding")
}

fn gzip(bytes: &[u8]) -> Reply {
    encoded("gzip", flate2::read::GzEncoder::new(bytes, flate2::Compression::fast()))
}

fn encoded(coding: &str, mut encoder: impl Read) -> Reply {
    let mut body = Vec::new();
    encoder.read_to_end(&mut body).unwrap();
    Reply::ok(body).header("content-encoding", coding)
}

fn text() -> String {
    (0..400).map(|id| format!("{{\"id\":{id},\"name\":\"shop\"}}\n")).collect()
}

const CLIENTS: [&str; 7] = ["gzip, deflate, br, zstd", "gzip", "br", "zstd", "identity", "gzip;q=0, deflate", ""];
