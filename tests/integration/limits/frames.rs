//! Raw HTTP/2 frames: a real client would cost the test more than the node, and would not send broken ones.

use std::ops::Range;

use tokio::io::AsyncReadExt;

use super::*;

pub async fn http2(node: &Node) -> Wire {
    let mut client = Wire::to(node.address).await;
    client.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").await;
    client
}

/// An upload is begun and never continued.
pub fn streams(numbers: Range<u32>, head: &[u8]) -> Vec<u8> {
    let flags = if head.starts_with(POST_ROOT) { END_HEADERS } else { END_HEADERS | END_STREAM };
    numbers.flat_map(|nth| frame(HEADERS, flags, nth, head)).collect()
}

/// On a client's `nth` stream, counted from 0.
pub fn frame(kind: u8, flags: u8, nth: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &(2 * nth + 1).to_be_bytes(), payload].concat()
}

pub async fn next_refusal(client: &mut Wire) -> u8 {
    loop {
        let mut head = [0; 9];
        in_time("a frame", client.0.read_exact(&mut head)).await.unwrap();
        client.0.read_exact(&mut vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize]).await.unwrap();
        if [RST_STREAM, GOAWAY].contains(&head[3]) {
            return head[3];
        }
    }
}

/// `GET http://a/`, in HPACK.
pub const GET_ROOT: &[u8] = b"\x82\x86\x84\x01\x01a";
pub const GET_WITHOUT_PATH: &[u8] = b"\x82\x86\x01\x01a";
pub const POST_ROOT: &[u8] = b"\x83\x86\x84\x01\x01a";
/// With `content-length: 32000`.
pub const POST_SMALL: &[u8] = b"\x83\x86\x84\x01\x01a\x0f\x0d\x0532000";
pub const END_STREAM: u8 = 1;
pub const END_HEADERS: u8 = 4;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const GOAWAY: u8 = 7;
pub const CONTINUATION: u8 = 9;
pub const DATA: u8 = 0;
