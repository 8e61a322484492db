//! Has one node of the fleet do a task while the others wait for it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fred::types::scripts::Script;
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use crate::clock;

#[derive(Clone)]
pub struct Once {
    pub(super) connection: Connection,
    pub(super) namespace: Arc<str>,
    script: Script,
}

impl Once {
    pub fn new(connection: Connection, namespace: &str) -> Self {
        Self { connection, namespace: namespace.into(), script: Script::from_lua(include_str!("once.lua")) }
    }

    /// Gives a node that has just started a moment to reach Redis, before it takes itself for alone.
    pub async fn connected(&self) {
        let _still_down = timeout(CONNECT_WAIT, self.connection.up()).await;
    }

    /// Does `work` here, or returns `None` once another node has done it. It counts as done for `remember`.
    ///
    /// A node that dies loses the task to one that waits. Without Redis, every node does it.
    pub async fn run<T>(&self, task: &str, remember: Duration, work: impl Future<Output = T>) -> Option<T> {
        let key = format!("{}:once:{VERSION}:{task}", self.namespace);
        let token = uuid::Uuid::new_v4().simple().to_string();
        while let Some(holder) = self.set(&key, &token, &token, LEASE).await.filter(|holder| *holder != token) {
            if holder == DONE {
                return None;
            }
            sleep(POLL).await;
        }
        let renewal = pin!(async {
            loop {
                sleep(LEASE / 5).await;
                self.set(&key, &token, &token, LEASE).await;
            }
        });
        let result = tokio::select! { result = work => result, never = renewal => never };
        self.set(&key, &token, DONE, remember).await;
        Some(result)
    }

    async fn set(&self, key: &str, token: &str, value: &str, life: Duration) -> Option<String> {
        let args = vec![token.into(), value.into(), clock::millis(life).max(1).into()];
        self.connection.eval(&self.script, vec![key.into()], args).await.ok()
    }
}

const VERSION: u8 = 1;
const DONE: &str = "done";
const LEASE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(200);
const CONNECT_WAIT: Duration = Duration::from_secs(2);
