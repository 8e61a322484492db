//! Any bytes at the public port: the reply is HTTP and no failure of ours, and the origin's own checks hold.

use std::time::Duration;

use crate::input::texts;
use crate::stage::{STAGE, exchange};

pub fn check(input: &[u8]) {
    let last = b"\r\n\r\nGET /last HTTP/1.1\r\nhost: shop.test\r\nconnection: close\r\n\r\n";
    // A request may announce more body than it has, so silence is an answer too.
    let replies = exchange(STAGE.node.address(), &[input, last].concat(), Duration::from_millis(50));
    if let Some(status) = replies.get(..12).filter(|_| !input.starts_with(b"PRI ")) {
        assert!(status.starts_with("HTTP/1.") && !status[9..].starts_with('5'), "{replies}");
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "GET /shops/1?page=2 HTTP/1.1\r\nhost: Shop.test:80\r\nrange: bytes=1-2\r\nif-none-match: \"b\"",
        "HEAD http://[::1]:8/a/%2e%2e/b HTTP/1.1\r\nhost: [::1]:8\r\ncookie: _ga=1\r\ncookie: a=b",
        "GET /a HTTP/1.0\r\nconnection: keep-alive, x-forwarded-for, host\r\nkeep-alive: 5\r\nx-forwarded-for: ::1",
        "PUT /shops/2 HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\nexpect: 100-continue\r\n\r\n{}",
        "POST /a HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\nte: trailers\r\n\r\n1\r\nx\r\n0\r\nx: y",
        "POST /a HTTP/1.1\r\nhost: a\r\ncontent-length: 1\r\ntransfer-encoding: chunked\r\n\r\n0",
        "GET /a HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\nproxy-authorization: NTLM x",
        "PURGE /shops.* HTTP/1.1\r\nhost: a\r\nsoft-purge: 1\r\n\r\nPURGE / HTTP/1.1\r\nhost: a\r\ncache-tag: a,b",
        "OPTIONS * HTTP/1.1\r\nhost: a\r\nvia: 1.1 other\r\nauthorization: Negotiate x",
    ])
}
