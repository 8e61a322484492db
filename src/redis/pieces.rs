//! Moves a large value a piece at a time. Whole, it would hold up Redis, the commands behind it and our own thread,
//! and on a slow network it would look like an outage.
//!
//! The value may be replaced or evicted between two pieces, so it must carry a checksum.

use bytes::Bytes;
use fred::clients::{Client, WithOptions};
use fred::interfaces::KeysInterface;
use fred::types::Key;
use fred::types::scripts::Script;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, TryStreamExt};
use tokio::task::yield_now;

use super::connection::{Connection, RedisError};
use crate::clock::Millis;

pub const PIECE: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum Server {
    Master,
    Replica,
}

/// Writes a value of `size` bytes under a key that nobody reads. That soon expires, unless the caller renames it.
/// `take` gives about as many more of them as it is asked for.
pub async fn upload(
    connection: &Connection,
    draft: &Key,
    size: usize,
    mut take: impl FnMut(usize) -> Bytes,
) -> Result<(), RedisError> {
    let script = Script::from_lua(include_str!("lua/piece.lua"));
    let (mut writes, mut start) = (FuturesUnordered::new(), 0);
    while start < size {
        let part = take(PART.min(size - start));
        // The first makes the draft, so no other may overtake it.
        let is_full = start == 0 || writes.len() + 1 == PIECE / PART;
        let args = vec![(start as i64).into(), part.clone().into(), (size as i64).into(), DRAFT_LIFE.into()];
        writes.push(connection.eval::<()>(&script, vec![draft.clone()], args));
        start += part.len();
        if is_full {
            writes.try_next().await?;
        } else {
            writes.try_next().now_or_never().transpose()?;
        }
        yield_now().await;
    }
    writes.try_collect().await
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
        yield_now().await;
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

/// A piece is written in parts, which share its round trip but each take a turn of our thread.
const PART: usize = 64 << 10;
/// From its latest piece.
const DRAFT_LIFE: Millis = 10_000;
