//! A scriptable origin that records every call.

use std::collections::HashMap;
use std::io;
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{BoxFuture, FutureExt};
use http::{HeaderMap, Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

use super::reply::Payload;
use super::{Gate, Reply, eventually, joined_header};

pub struct Origin {
    pub address: SocketAddr,
    stage: Arc<Stage>,
    task: AbortHandle,
    /// Never listens. After `stop`, it keeps the port from another test's server.
    _port: TcpSocket,
}

impl Origin {
    pub async fn start<F>(script: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        rlimit::increase_nofile_limit(u64::MAX).unwrap();
        let _port = bound(([127, 0, 0, 1], 0).into());
        let address = _port.local_addr().unwrap();
        let listener = bound(address).listen(4096).unwrap();
        let script = Box::new(move |call| script(call).boxed());
        let stage = Arc::new(Stage { script, calls: Mutex::default(), counts: Mutex::default(), gate: Gate::closed() });
        stage.gate.open();
        let served = stage.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                connections.spawn(served.clone().serve(listener.accept().await.unwrap().0));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, stage, task: task.abort_handle(), _port }
    }

    /// For a script that never waits.
    pub async fn answering(script: impl Fn(Call) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(move |call| std::future::ready(script(call))).await
    }

    /// Answers `v1`, `v2` and so on, counted for each target, and states no lifetime.
    pub async fn counting() -> Self {
        Self::answering(|call| call.versioned()).await
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn calls(&self) -> Vec<Call> {
        self.stage.calls.lock().clone()
    }

    pub fn last_call(&self) -> Call {
        self.stage.calls.lock().last().expect("the origin was never called").clone()
    }

    pub fn total(&self) -> usize {
        self.stage.calls.lock().len()
    }

    /// Calls of any method to this path and query.
    pub fn count(&self, target: &str) -> usize {
        self.stage.calls.lock().iter().filter(|call| call.target == target).count()
    }

    /// Empties the record, and starts every `nth` again.
    pub fn forget_calls(&self) {
        self.stage.calls.lock().clear();
        self.stage.counts.lock().clear();
    }

    /// Waits until at least `total` calls have arrived.
    pub async fn reached(&self, total: usize) {
        eventually(&format!("the origin has had {total} calls"), async || self.total() >= total).await;
    }

    /// From now on calls are recorded and scripted, but their replies are kept back until `release`.
    pub fn hold(&self) {
        self.stage.gate.close();
    }

    pub fn release(&self) {
        self.stage.gate.open();
    }

    /// Closes the port and every connection.
    pub async fn stop(&self) {
        self.task.abort();
        eventually("the origin has stopped", async || Arc::strong_count(&self.stage) == 1).await;
        // Another test's new process may still have a copy of the listener.
        eventually("its port refuses", async || TcpStream::connect(self.address).await.is_err()).await;
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// One request as the origin received it.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    /// Path and query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// 1 for the first call with this method and target, 2 for the next.
    pub nth: usize,
}

impl Call {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    /// Every line of this header, joined; empty when it is absent.
    pub fn header(&self, name: &str) -> String {
        joined_header(&self.headers, name)
    }

    /// A 200 whose body is `v` and `nth`.
    pub fn versioned(&self) -> Reply {
        Reply::ok(format!("v{}", self.nth))
    }
}

struct Stage {
    script: Box<dyn Fn(Call) -> BoxFuture<'static, Reply> + Send + Sync>,
    calls: Mutex<Vec<Call>>,
    counts: Mutex<HashMap<(Method, String), usize>>,
    gate: Gate,
}

impl Stage {
    async fn serve(self: Arc<Self>, socket: TcpStream) {
        socket.set_nodelay(true).ok();
        // A second handle lets a raw reply go round hyper.
        let handle = socket2::SockRef::from(&socket).try_clone().unwrap().into();
        let service = service_fn(|request| self.answer(request, &handle));
        http1::Builder::new().serve_connection(TokioIo::new(socket), service).await.ok();
    }

    async fn answer(&self, request: Request<Incoming>, socket: &std::net::TcpStream) -> io::Result<Response<Payload>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let mut call = Call { method: head.method, target: head.uri.to_string(), headers: head.headers, body, nth: 1 };
        call.nth =
            *self.counts.lock().entry((call.method.clone(), call.target.clone())).and_modify(|n| *n += 1).or_insert(1);
        self.calls.lock().push(call.clone());
        let reply = (self.script)(call).await;
        self.gate.passed().await;
        let Some(bytes) = reply.raw else { return Ok(reply.response) };
        TcpStream::from_std(socket.try_clone()?)?.write_all(&bytes).await?;
        socket.shutdown(Shutdown::Write)?;
        Err(io::ErrorKind::ConnectionAborted.into())
    }
}

fn bound(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address).unwrap();
    socket
}
