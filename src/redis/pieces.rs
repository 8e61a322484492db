//! Moves a large value a piece at a time. Whole, it would hold up Redis, the commands behind it and our own thread,
//! and on a slow network it would look like an outage.
//!
//! The value may be replaced or evicted between two pieces, so it must carry a checksum.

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

/// The whole value, in an allocation of its own. `first` is its first piece, if that has been read.
pub async fn download(
    connection: &Connection,
    from: Server,
    key: &Key,
    first: Option<Bytes>,
) -> Result<Bytes, RedisError> {
    let mut pieces = Vec::from_iter(first);
    while pieces.last().is_none_or(|piece| piece.len() == PIECE) {
        pieces.push(read(connection, from, key, pieces.len() * PIECE).await?);
    }
    let mut whole = Vec::with_capacity(pieces.iter().map(Bytes::len).sum());
    for piece in pieces {
        whole.extend_from_slice(&piece);
        tokio::task::yield_now().await;
    }
    Ok(whole.into())
}

/// One piece. It is empty past the value's end, and where there is no value.
pub async fn read(connection: &Connection, from: Server, key: &Key, start: usize) -> Result<Bytes, RedisError> {
    let command = |redis: WithOptions<Client>| async move { redis.getrange(key, start, start + PIECE - 1).await };
    match from {
        Server::Master => connection.run_on(key.as_bytes(), connection.timeout(), command).await,
        Server::Replica => Box::pin(connection.run_on_replica(key.as_bytes(), command)).await,
    }
}

/// From its latest piece.
const DRAFT_LIFE: Millis = 10_000;
