//! HTTP/2 streams that are too many, reset, broken, or whose head never ends.

use futures_util::future::join_all;

use super::frames::*;
use super::*;

#[tokio::test]
async fn streams_past_256_are_refused_and_those_before_them_answered() {
    let pressed = Pressed::start("server.idle_timeout = '10m'", |call| call.versioned()).await;
    let (node, origin) = (&pressed.node, &pressed.origin);
    origin.hold();
    let mut client = http2(node).await;
    client.send(streams(0..1256, GET_ROOT)).await;
    for nth in 0..1000 {
        assert_eq!(next_refusal(&mut client).await, RST_STREAM, "refusal {nth}");
    }
    node.until("seawall_waiters", 255).await;
    pressed.assert_serves_hits().await;
    origin.release();
    node.until("seawall_requests_total", 256 + 2).await;
    pressed.assert_serves_others().await;
    pressed.assert_grew_less_than(32);
}

#[tokio::test]
async fn connections_that_reset_each_stream_or_never_end_a_head_are_closed() {
    let pressed = Pressed::start("server.idle_timeout = '10m'", |call| call.versioned()).await;
    let cancel = |nth| [streams(nth..nth + 1, GET_ROOT), frame(RST_STREAM, 0, nth, &[0, 0, 0, 8])].concat();
    let resets: Vec<_> = (0..20_000).flat_map(cancel).collect();
    let more_headers = frame(CONTINUATION, 0, 0, &b"\0\x01x\x01y".repeat(3000));
    let endless_head = [frame(HEADERS, END_STREAM, 0, GET_ROOT), more_headers.repeat(200)].concat();
    let floods = [&resets, &endless_head].repeat(16).into_iter().map(async |flood| {
        let mut client = http2(&pressed.node).await;
        send_until_refused(&mut client, flood).await;
        client.rest().await;
    });
    tokio::join!(join_all(floods), pressed.assert_serves_others());
    pressed.assert_grew_less_than(64);
}

#[tokio::test]
async fn a_connection_is_closed_after_1024_broken_streams_and_not_before() {
    let pressed = Pressed::start("", |call| call.versioned()).await;
    let mut client = http2(&pressed.node).await;
    for nth in 0..1024 {
        client.send(streams(nth..nth + 1, GET_WITHOUT_PATH)).await;
        assert_eq!(next_refusal(&mut client).await, RST_STREAM, "stream {nth}");
    }
    client.send(streams(1024..1025, GET_WITHOUT_PATH)).await;
    assert_eq!(next_refusal(&mut client).await, GOAWAY);
    client.rest().await;
    assert_eq!(pressed.origin.total(), 1);
    pressed.assert_serves_others().await;
    pressed.assert_grew_less_than(32);
}
