//! Moves a large value a piece at a time. Whole, it would hold up Redis, the commands behind it and our own thread,
//! and on a slow network it would look like an outage.
//!
//! The value may be replaced or evicted between two pieces, so it must carry a checksum.

use std::time::Instant;

use bytes::{Buf, Bytes};
use fred::clients::{Client, WithOptions};
use fred::interfaces::KeysInterface;
use fred::types::Key;
use fred::types::scripts::Script;

use super::connection::{Connection, RedisError};
use crate::clock::Millis;

pub const PIECE: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum Server {
    Master,
    Replica,
}

/// Writes `value` under a key that nobody reads. That soon expires, unless the caller renames it.
pub async fn upload(connection: &Connection, draft: &Key, mut value: impl Buf) -> Result<(), RedisError> {
    let (script, size) = (Script::from_lua(include_str!("lua/piece.lua")), value.remaining());
    for start in (0..size).step_by(PIECE) {
        let piece = value.copy_to_bytes(PIECE.min(size - start));
        let args = vec![(start as i64).into(), piece.into(), (size as i64).into(), DRAFT_LIFE.into()];
        connection.eval::<()>(&script, vec![draft.clone()], args).await?;
    }
    Ok(())
}

/// Empty where there is no value.
pub async fn download(connection: &Connection, from: Server, key: &Key) -> Result<Bytes, RedisError> {
    complete(connection, from, key, read(connection, from, key, 0).await?).await
}

/// The value that begins with the piece `first`. One of `PIECE` bytes or more has an allocation of its own.
pub async fn complete(connection: &Connection, from: Server, key: &Key, first: Bytes) -> Result<Bytes, RedisError> {
    if first.len() < PIECE {
        return Ok(first);
    }
    Box::pin(read_on(connection, from, key, first)).await
}

async fn read_on(connection: &Connection, from: Server, key: &Key, first: Bytes) -> Result<Bytes, RedisError> {
    let (mut pieces, started) = (vec![first], Instant::now());
    while pieces.last().is_some_and(|piece| piece.len() == PIECE) {
        // A Redis that is only just in time for each piece must not hold a client for many time-outs.
        let allowed = connection.timeout() * (1 + pieces.len() as u32 / PIECES_PER_TIMEOUT);
        if started.elapsed() > allowed {
            return Err(RedisError::Timeout);
        }
        pieces.push(read(connection, from, key, pieces.len() * PIECE).await?);
    }
    let mut whole = Vec::with_capacity(pieces.iter().map(Bytes::len).sum());
    for piece in pieces {
        whole.extend_from_slice(&piece);
        tokio::task::yield_now().await;
    }
    Ok(whole.into())
}

/// Empty past the value's end, and where there is no value.
async fn read(connection: &Connection, from: Server, key: &Key, start: usize) -> Result<Bytes, RedisError> {
    let command = |redis: WithOptions<Client>| async move { redis.getrange(key, start, start + PIECE - 1).await };
    match from {
        Server::Master => connection.run_on(key.as_bytes(), connection.timeout(), command).await,
        Server::Replica => Box::pin(connection.run_on_replica(key.as_bytes(), command)).await,
    }
}

const PIECES_PER_TIMEOUT: u32 = 8;
/// From its latest piece.
const DRAFT_LIFE: Millis = 10_000;
