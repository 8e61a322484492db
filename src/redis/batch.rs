//! Runs a script once for all the calls that a worker makes together. fred pipelines plain commands, but writes each
//! script with a system call of its own.

use std::collections::VecDeque;
use std::sync::Arc;

use fred::error::{Error, ErrorKind};
use fred::types::scripts::Script;
use fred::types::{Key, Value};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::connection::{Connection, RedisError};

/// The script gets `settings`, then the keys and arguments of each call in turn. It returns a reply for each.
pub struct Batcher {
    connection: Connection,
    script: Script,
    settings: Vec<Value>,
    /// The last one still takes calls.
    unsent: Mutex<VecDeque<Batch>>,
}

struct Batch {
    keys: Vec<Key>,
    args: Vec<Value>,
    bytes: usize,
    callers: Vec<oneshot::Sender<Reply>>,
}

type Reply = Result<Value, RedisError>;

impl Batcher {
    pub fn new(connection: Connection, source: &str, settings: Vec<Value>) -> Arc<Self> {
        Arc::new(Self { connection, script: Script::from_lua(source), settings, unsent: Mutex::default() })
    }

    /// It waits for nothing but the tasks that are ready to run.
    pub async fn call(
        self: &Arc<Self>,
        keys: impl IntoIterator<Item = Key>,
        args: impl IntoIterator<Item = Value>,
    ) -> Reply {
        let (caller, reply) = oneshot::channel();
        self.add(keys, args, caller);
        reply.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Canceled, "the script gave no reply").into()))
    }

    fn add(
        self: &Arc<Self>,
        keys: impl IntoIterator<Item = Key>,
        args: impl IntoIterator<Item = Value>,
        caller: oneshot::Sender<Reply>,
    ) {
        let mut unsent = self.unsent.lock();
        // In a cluster, a script's keys must share a slot.
        let mut batch =
            unsent.pop_back_if(|last| !last.is_full() && !self.connection.is_cluster()).unwrap_or_else(|| {
                tokio::spawn(self.clone().send_one());
                Batch { keys: Vec::new(), args: self.settings.clone(), bytes: 0, callers: Vec::new() }
            });
        batch.keys.extend(keys);
        batch.args.extend(args.into_iter().inspect(|arg| batch.bytes += arg.as_bytes().map_or(0, <[u8]>::len)));
        batch.callers.push(caller);
        unsent.push_back(batch);
    }

    async fn send_one(self: Arc<Self>) {
        let Some(Batch { keys, args, callers, .. }) = self.unsent.lock().pop_front() else { return };
        match self.connection.eval::<Value>(&self.script, keys, args).await {
            Ok(replies) => callers.into_iter().zip(replies.into_array()).for_each(|(to, reply)| _ = to.send(Ok(reply))),
            Err(error) => callers.into_iter().for_each(|to| _ = to.send(Err(error.clone()))),
        }
    }
}

impl Batch {
    fn is_full(&self) -> bool {
        self.callers.len() >= MAX_CALLS || self.bytes >= MAX_BYTES
    }
}

/// Redis serves nobody else while a script runs.
const MAX_CALLS: usize = 32;
const MAX_BYTES: usize = 256 << 10;
