//! gRPC reaches a clear-text origin over HTTP/2 with no setting, trailers and all.

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body::Frame;
use http_body_util::BodyExt;
use seawall::body::Body;

use super::peers::{Http2Client, Speaks, Upstream, data, pipe, request};
use crate::support::*;

fn call() -> http::request::Builder {
    request("POST", "/shop.Stock/Watch").header("content-type", "application/grpc+proto").header("te", "trailers")
}

/// Echoes each message, and ends with a status.
async fn echo() -> Upstream {
    Upstream::start(Speaks::Http2 { streams: 100 }, async |request| {
        assert_eq!(request.headers()["te"], "trailers");
        let (feed, body) = pipe();
        let mut messages = request.into_body();
        tokio::spawn(async move {
            while let Some(Ok(message)) = messages.frame().await {
                feed.send(Ok(message)).unwrap();
            }
            let status = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 5.into())]);
            feed.send(Ok(Frame::trailers(status))).ok();
        });
        Response::builder().header("content-type", "application/grpc").body(body).unwrap()
    })
    .await
}

#[tokio::test]
async fn a_unary_call_keeps_its_trailers_and_is_never_cached() {
    let node = echo().await.node("").await;
    let client = Http2Client::to(&node).await;
    for message in ["first", "second"] {
        let reply = client.open(call(), Body::whole(message)).await.into_body().collect().await.unwrap();
        assert_eq!(reply.trailers().unwrap()["grpc-status"], "5");
        assert_eq!(reply.to_bytes(), message);
    }
}

#[tokio::test]
async fn two_way_streams_may_fall_silent_and_hold_no_place() {
    let impatient =
        "origin = { timeout = '1s', max_concurrency = 1 }\nserver = { idle_timeout = '1s', stall_timeout = '1s' }";
    let node = echo().await.node(impatient).await;
    let client = Http2Client::to(&node).await;
    let mut streams = Vec::new();
    for _ in 0..2 {
        let (feed, body) = pipe();
        streams.push((feed, client.open(call(), body).await.into_body()));
    }
    sleep_ms(3500).await;
    for (feed, mut reply) in streams {
        feed.send(data("ping")).unwrap();
        assert_eq!(in_time("the echo", reply.frame()).await.unwrap().unwrap().data_ref(), Some(&Bytes::from("ping")));
        drop(feed);
        assert_eq!(in_time("the end", reply.collect()).await.unwrap().trailers().unwrap()["grpc-status"], "5");
    }
}

#[tokio::test]
async fn grpc_web_stays_on_http1_and_stray_grpc_opens_no_breaker() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    for _ in 0..30 {
        assert_eq!(node.ask("POST", "/a").header("content-type", "application/grpc").await.status, 502);
        sleep_ms(50).await;
    }
    assert_eq!(node.ask("POST", "/a").header("content-type", "application/grpc-web+proto").await.text(), "v1");
}
