//! Heads that are too large, and clients that are too slow or too many.

use futures_util::future::join_all;

use super::*;
use crate::transport::peers::Http2Client;

#[tokio::test]
async fn heads_that_are_too_long_have_too_many_lines_or_too_long_a_url_are_refused() {
    let pressed = Pressed::start("", |call| call.versioned()).await;
    let heads = [
        (format!("GET / HTTP/1.1\r\nx: {}", "y".repeat(MIB)), 431),
        (format!("GET / HTTP/1.1\r\n{}", "x: y\r\n".repeat(MIB / 6)), 431),
        (format!("GET /{} HTTP/1.1\r\nhost: a\r\n\r\n", "y".repeat(32 << 10)), 414),
    ];
    let clients = heads.iter().cycle().take(300).map(async |(head, status)| {
        let mut client = Wire::to(pressed.node.address).await;
        send_until_refused(&mut client, head.as_bytes()).await;
        assert_eq!(client.status().await, *status);
    });
    tokio::join!(join_all(clients), pressed.assert_serves_others());
    pressed.node.until("seawall_rejected_total", 300).await;
    assert_eq!(pressed.origin.total(), 2);
    pressed.assert_grew_less_than(128);
}

#[tokio::test]
async fn a_thousand_clients_that_stop_in_a_head_or_a_body_are_cut_off() {
    let toml = "server = { head_timeout = '2s', stall_timeout = '2s' }";
    let pressed = Pressed::start(toml, |call| call.versioned()).await;
    let starts = [
        (format!("GET / HTTP/1.1\r\nhost: a\r\nx: {}", "y".repeat(60_000)), ""),
        (format!("PUT / HTTP/1.1\r\nhost: a\r\ncontent-length: 32000\r\n\r\n{}", "y".repeat(31_999)), "408"),
    ];
    let clients = starts.iter().cycle().take(1000).map(async |(start, status)| {
        let mut client = Wire::to(pressed.node.address).await;
        client.send(start).await;
        assert_eq!(client.rest().await.get(9..12).unwrap_or_default(), *status);
    });
    tokio::join!(join_all(clients), pressed.assert_serves_others());
    assert_eq!(pressed.origin.total(), 2);
    pressed.assert_grew_less_than(256);
}

#[tokio::test]
async fn clients_that_read_nothing_of_endless_replies_are_cut_off() {
    let toml = "server.stall_timeout = '1s'\nroute = [{ path = '/endless', enabled = false }]";
    let pressed = Pressed::start(toml, |_| long_reply(usize::MAX, &open_gate())).await;
    let _clients = join_all((0..32).map(|_| Wire::asking(&pressed.node, "GET /endless", ""))).await;
    pressed.origin.reached(1 + 32).await;
    pressed.assert_serves_others().await;
    pressed.node.until(r#"seawall_rejected_total{cause="slow-reader"}"#, 32).await;
    pressed.assert_grew_less_than(64);
}

#[tokio::test]
async fn connections_past_the_limit_get_a_503_while_those_within_it_are_served() {
    let pressed = Pressed::start("server.max_connections = 2001", |call| call.versioned()).await;
    let (node, origin) = (&pressed.node, &pressed.origin);
    node.until("seawall_connections", 0).await;
    // Each waits for the origin, since an idle connection would be closed to make room.
    origin.hold();
    let bystander = Http2Client::to(node).await;
    let crowd = async {
        let mut admitted = Vec::new();
        for _ in 0..2000 {
            admitted.push(Wire::asking(node, "GET /", "").await);
        }
        node.until("seawall_waiters", 2000).await;
        for _ in 0..1000 {
            assert_eq!(Wire::to(node.address).await.status().await, 503);
        }
        assert_eq!(bystander.get("/bystander").await.seen(), ("HIT", "v1"));
        origin.release();
        for client in &mut admitted {
            assert_eq!(client.status().await, 200);
        }
    };
    assert_eq!(tokio::join!(bystander.get("/"), crowd).0.status, 200);
    pressed.assert_grew_less_than(192);
}
