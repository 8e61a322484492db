//! TLS on the listener and to origins.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::peers::{Http2Client, Identity, Upstream, describe};
use super::wire::Wire;
use crate::support::*;

async fn serving(identity: &Identity, origin: &Origin) -> Node {
    let setup = Setup::new("server = { head_timeout = '3s', tls = { cert = 'cert.pem', key = 'key.pem' } }");
    // As Notepad would save them.
    let saved = |pem: &str| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    setup.file("cert.pem", saved(&identity.cert)).file("key.pem", saved(&identity.key)).origin(origin).start().await
}

async fn calling(origin: &Upstream, trusted: &Identity, settings: &str) -> Node {
    let setup = Setup::new(&format!("cache.enabled = false\norigin.ca = 'ca.pem'\n{settings}"));
    setup.file("ca.pem", &trusted.cert).origin_url(format!("https://localhost:{}", origin.address.port())).start().await
}

#[tokio::test]
async fn alpn_picks_the_protocol_and_the_origin_hears_of_https() {
    let (identity, origin) = (Identity::of(SITE), Origin::answering(|_| Reply::ok(vec![b'x'; 3_000_000])).await);
    let node = serving(&identity, &origin).await;
    let client = Http2Client::over(identity.connect(&node, &["h2", "http/1.1"]).await.unwrap()).await;
    assert_eq!(client.get("/").await.body.len(), 3_000_000);
    assert_eq!(origin.last_call().header("x-forwarded-proto"), "https");
    for offered in [&["http/1.1"][..], &[]] {
        let (mut socket, mut reply) = (identity.connect(&node, offered).await.unwrap(), String::new());
        socket.write_all(b"GET / HTTP/1.1\r\nhost: shop.test\r\nconnection: close\r\n\r\n").await.unwrap();
        in_time("the reply", socket.read_to_string(&mut reply)).await.unwrap();
        assert_eq!(reply.split_once("\r\n\r\n").unwrap().1.len(), 3_000_000);
    }
}

#[tokio::test]
async fn a_renewed_certificate_is_used_once_its_key_is_there_too() {
    let (old, new, origin) = (Identity::of(SITE), Identity::of(SITE), Origin::counting().await);
    let node = serving(&old, &origin).await;
    let earlier = Http2Client::over(old.connect(&node, &["h2"]).await.unwrap()).await;
    std::fs::write(node.path("cert.pem"), &new.cert).unwrap();
    node.logged("keeping the TLS certificate in use").await;
    old.connect(&node, &[]).await.unwrap();
    std::fs::write(node.path("key.pem"), &new.key).unwrap();
    eventually("the new certificate is served", async || new.connect(&node, &[]).await.is_ok()).await;
    assert_eq!(earlier.get("/").await.status, 200);
}

#[tokio::test]
async fn clear_text_and_a_stalled_handshake_are_closed() {
    let origin = Origin::counting().await;
    let node = serving(&Identity::of(SITE), &origin).await;
    for start in ["GET / HTTP/1.1\r\nhost: a\r\n\r\n", "\x16\x03"] {
        let mut client = Wire::to(node.address).await;
        client.send(start).await;
        assert!(!client.rest().await.contains("200"));
    }
    node.until(r#"seawall_rejected_total{cause="tls"}"#, 2).await;
}

#[tokio::test]
async fn an_https_origin_is_spoken_to_in_the_protocol_agreed() {
    let identity = Identity::of("localhost");
    for (offered, settings, expected) in [
        (&["h2", "http/1.1"][..], "", "HTTP/2.0"),
        (&["h2", "http/1.1"], "origin.protocol = 'http1'", "HTTP/1.1"),
        (&["http/1.1"], "", "HTTP/1.1"),
        (&[], "", "HTTP/1.1"),
    ] {
        let origin = Upstream::start(identity.speaks(offered), describe).await;
        let node = calling(&origin, &identity, &format!("server.workers = 1\n{settings}")).await;
        for _ in 0..3 {
            assert_eq!(node.get("/a").await.text(), format!("{expected} shop.test /a"));
        }
        assert_eq!(origin.connections(), 1);
        let upgrade = node.get("/a").header("connection", "upgrade").header("upgrade", "websocket").await;
        assert_eq!(upgrade.text(), "HTTP/1.1 shop.test /a");
    }
}

#[tokio::test]
async fn an_origin_with_an_unknown_issuer_or_another_name_is_not_believed() {
    let (stranger, misnamed) = (Identity::of("localhost"), Identity::of("other.test"));
    for (shown, trusted) in [(&stranger, &Identity::of("localhost")), (&misnamed, &misnamed)] {
        let origin = Upstream::start(shown.speaks(&[]), describe).await;
        let node = calling(&origin, trusted, "").await;
        let got = node.get("/").await;
        assert!(got.status == 502 && got.header("cache-status").contains("origin-tls"), "{got:?}");
        node.logged("invalid peer certificate").await;
    }
}
