//! The purge log and the fleet's membership.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use fred::clients::{Client, WithOptions};
use fred::interfaces::{HashesInterface, StreamsInterface};
use fred::types::scripts::Script;
use fred::types::{Key, Value};

use super::connection::{Connection, RedisError};
use crate::clock::{Millis, millis};
use crate::ledger::{CAPACITY, Position, Record};

pub struct Log {
    connection: Connection,
    node: Token,
    namespace: String,
    state: Key,
    stream: Key,
    report: Script,
    append: Script,
}

/// A random name: of a node, an epoch or a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Token(pub u64);

/// The last batch that a node has applied.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub position: Position,
    /// When the epoch began, on Redis's clock. It leads each stream id, so a new epoch wakes blocked readers.
    pub born: Millis,
    pub token: Token,
}

/// The log as a script left it. Times are on Redis's clock.
#[derive(Debug)]
pub struct Snapshot {
    pub now: Millis,
    pub born: Millis,
    pub head: Position,
    /// False where `INFO` is refused: a failover then shows only if a node misses its last record.
    pub sees_failovers: bool,
    pub members: Vec<Member>,
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub node: Token,
    pub number: u64,
    pub heard: Millis,
}

pub struct Batch {
    pub born: Millis,
    pub number: u64,
    pub count: u64,
    /// The token of the batch before it.
    pub after: Option<Token>,
    pub token: Token,
    pub writer: Option<Token>,
    pub records: Vec<Record>,
}

/// A node's word that it has applied the log up to a position.
pub struct Ack {
    pub node: Token,
    pub position: Position,
}

impl Log {
    pub fn new(connection: Connection, namespace: &str, node: Token) -> Self {
        Self {
            connection,
            node,
            namespace: namespace.into(),
            state: format!("{namespace}:{{log}}:state").into(),
            stream: format!("{namespace}:{{log}}:stream").into(),
            report: Script::from_lua(concat!(include_str!("lua/log.lua"), include_str!("lua/report.lua"))),
            append: Script::from_lua(concat!(include_str!("lua/log.lua"), include_str!("lua/append.lua"))),
        }
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Where a writer hears [`Ack`]s.
    pub fn ack_channel(&self, writer: impl fmt::Display) -> String {
        format!("{}:acks:{writer}", self.namespace)
    }

    /// A `thorough` report also compares the server's replication id, and lists the members.
    /// `too_early` asks for an epoch that began after that moment.
    pub async fn report(
        &self,
        seen: Option<Cursor>,
        thorough: bool,
        too_early: Option<Millis>,
        writers: &[Token],
    ) -> Result<Snapshot, RedisError> {
        let own = [too_early.map_or("".into(), Value::from), self.ack_channel("").into()];
        self.run(&self.report, seen, thorough, own.into_iter().chain(writers.iter().map(Token::value))).await
    }

    pub async fn append(
        &self,
        seen: Option<Cursor>,
        thorough: bool,
        records: &[Record],
    ) -> Result<Snapshot, RedisError> {
        let numbers = [records.len() as i64, CAPACITY as i64].map(Value::from);
        self.run(&self.append, seen, thorough, [Bytes::from(Record::encode(records)).into()].into_iter().chain(numbers))
            .await
    }

    /// The next batches, or the first ones kept. It holds up the connection for as long as `block`.
    pub async fn read(&self, after: Option<Cursor>, block: Duration) -> Result<Vec<Batch>, RedisError> {
        let id = &after.map_or("0-0".into(), |cursor| format!("{}-{}", cursor.born, cursor.position.number));
        let read = |redis: WithOptions<Client>| async move {
            redis.xread::<Value, _, _>(Some(READ_BATCHES), Some(millis(block) as u64), &self.stream, id).await
        };
        let timeout = block + BLOCK_SLACK + self.connection.timeout();
        let streams = self.connection.run_on(self.stream.as_bytes(), timeout, read).await?;
        if streams.is_null() {
            return Ok(Vec::new());
        }
        let streams = streams.into_xread_response::<String, String, String, Bytes>().map_err(RedisError::from)?;
        Ok(streams.into_values().flatten().filter_map(|(id, fields)| Batch::parse(&id, &fields)).collect())
    }

    pub async fn leave(&self) -> Result<(), RedisError> {
        let field = &format!("n:{}", self.node);
        let leave = |redis: WithOptions<Client>| async move { redis.hdel(&self.state, field).await };
        self.connection.run_on(self.state.as_bytes(), self.connection.timeout(), leave).await
    }

    async fn run(
        &self,
        script: &Script,
        seen: Option<Cursor>,
        thorough: bool,
        own: impl Iterator<Item = Value>,
    ) -> Result<Snapshot, RedisError> {
        let mut args = vec![self.node.another().value(), self.node.value(), i64::from(thorough).into()];
        args.extend(seen.map_or(["".into(), 0.into(), "".into()], |Cursor { position, token, .. }| {
            [Token(position.epoch).value(), (position.number as i64).into(), token.value()]
        }));
        args.extend(own);
        let reply: Vec<Value> =
            self.connection.eval(script, vec![self.state.clone(), self.stream.clone()], args).await?;
        Snapshot::parse(&reply).ok_or_else(|| {
            fred::error::Error::new(fred::error::ErrorKind::Parse, "the purge log's state is damaged").into()
        })
    }
}

impl Snapshot {
    pub fn parse(reply: &[Value]) -> Option<Self> {
        let ([now, epoch, born, head, sees_failovers], members) = reply.split_first_chunk()?;
        let token = |value: &Value| Token::parse(value.as_bytes()?);
        let member = |[node, number, heard]: &[Value; 3]| {
            Some(Member { node: token(node)?, number: number.as_u64()?, heard: heard.as_i64()? })
        };
        Some(Self {
            now: now.as_i64()?,
            born: born.as_i64()?,
            head: Position { epoch: token(epoch)?.0, number: head.as_u64()? },
            sees_failovers: sees_failovers.as_i64()? == 1,
            members: members.as_chunks().0.iter().filter_map(member).collect(),
        })
    }
}

impl Batch {
    /// One that is damaged breaks the chain of tokens, which its reader takes for a gap.
    pub fn parse(id: &str, fields: &HashMap<String, Bytes>) -> Option<Self> {
        let token = |name| Token::parse(fields.get(name)?);
        let count = fields.get("count").and_then(|count| str::from_utf8(count).ok()?.parse().ok());
        let (born, last) = id.split_once('-')?;
        let records = fields.get("records").map(|records| Record::decode(records)).unwrap_or_default();
        Some(Self {
            born: born.parse().ok()?,
            number: last.parse().ok()?,
            count: count.unwrap_or(0),
            after: token("after"),
            token: token("token").unwrap_or(Token(0)),
            writer: token("writer"),
            records,
        })
    }
}

impl Ack {
    pub fn parse(message: &[u8]) -> Option<Self> {
        let mut words = message.split(|&byte| byte == b' ');
        let (epoch, node) = (Token::parse(words.next()?)?.0, Token::parse(words.next()?)?);
        Some(Self { node, position: Position { epoch, number: str::from_utf8(words.next()?).ok()?.parse().ok()? } })
    }
}

impl Token {
    /// From the system's generator: processes that start in the same instant must not agree.
    pub fn random() -> Self {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Self(high ^ low)
    }

    /// As unlikely to be another node's as this one is, and made with no system call.
    pub fn another(self) -> Self {
        Self(self.0 ^ fastrand::u64(..))
    }

    fn parse(hex: &[u8]) -> Option<Self> {
        u64::from_str_radix(str::from_utf8(hex).ok()?, 16).ok().map(Self)
    }

    fn value(&self) -> Value {
        self.to_string().into()
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

const READ_BATCHES: u64 = 500;
/// Redis looks at blocked clients' time-outs only ten times a second.
const BLOCK_SLACK: Duration = Duration::from_millis(300);
