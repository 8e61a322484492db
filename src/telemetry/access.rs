//! The access log: one line a request, written in batches by a thread of its own.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use parking_lot::{Condvar, Mutex};
use prometheus::IntCounter;
use serde::Serialize;

use super::exchange::{Answered, Asked};
use crate::config::{AccessFormat, LogSettings};

pub struct AccessLog {
    json: bool,
    backlog: Arc<Backlog>,
}

struct Backlog {
    pending: Mutex<Pending>,
    written: Condvar,
    dropped: IntCounter,
}

#[derive(Default)]
struct Pending {
    lines: Vec<u8>,
    writing: bool,
}

impl AccessLog {
    pub(super) fn open(settings: &LogSettings, dropped: IntCounter) -> io::Result<Option<Self>> {
        if settings.access == AccessFormat::Off {
            return Ok(None);
        }
        let file = settings.access_file.clone();
        append(file.as_deref(), &[])?;
        let backlog = Arc::new(Backlog { pending: Mutex::default(), written: Condvar::new(), dropped });
        let shared = Arc::downgrade(&backlog);
        std::thread::Builder::new().name("access-log".into()).spawn(move || {
            while shared.upgrade().map(|backlog| backlog.drain(file.as_deref())).is_some() {
                std::thread::sleep(BATCH_EVERY);
            }
        })?;
        Ok(Some(Self { json: settings.access == AccessFormat::Json, backlog }))
    }

    /// Drops the line, and counts it, when the destination has fallen too far behind.
    pub(super) fn write(&self, asked: &Asked, answered: &Answered) {
        let mut line = Vec::with_capacity(512);
        let formatted = if self.json { json(&mut line, asked, answered) } else { combined(&mut line, asked, answered) };
        line.push(b'\n');
        let mut pending = self.backlog.pending.lock();
        if formatted.is_ok() && pending.lines.len() < MAX_BACKLOG {
            pending.lines.extend(line);
        } else {
            self.backlog.dropped.inc();
        }
    }

    pub(super) fn flush(&self) {
        let busy = |pending: &mut Pending| pending.writing || !pending.lines.is_empty();
        self.backlog.written.wait_while_for(&mut self.backlog.pending.lock(), busy, FLUSH_WAIT);
    }
}

impl Backlog {
    fn drain(&self, file: Option<&Path>) {
        let lines = std::mem::replace(&mut *self.pending.lock(), Pending { lines: Vec::new(), writing: true }).lines;
        if !lines.is_empty() && append(file, &lines).is_err() {
            self.dropped.inc_by(lines.iter().filter(|&&byte| byte == b'\n').count() as u64);
        }
        self.pending.lock().writing = false;
        self.written.notify_all();
    }
}

/// Opens the file for each batch, so that rotating it takes no signal.
fn append(file: Option<&Path>, lines: &[u8]) -> io::Result<()> {
    match file {
        Some(file) => File::options().append(true).create(true).open(file)?.write_all(lines),
        None => io::stdout().write_all(lines),
    }
}

fn combined(line: &mut Vec<u8>, asked: &Asked, answered: &Answered) -> io::Result<()> {
    let time = DateTime::<Utc>::from(asked.time).format("%d/%b/%Y:%H:%M:%S +0000");
    write!(line, "{} - - [{time}] \"{} ", asked.client, asked.method)?;
    escape(line, &asked.path)?;
    if let Some(query) = &asked.query {
        line.push(b'?');
        escape(line, query)?;
    }
    write!(line, " {:?}\" {} ", asked.version, answered.status)?;
    match answered.bytes {
        Some(bytes) => write!(line, "{bytes}")?,
        None => line.push(b'-'),
    }
    for field in [&asked.referer, &asked.user_agent] {
        line.extend(b" \"");
        escape(line, field.as_deref().unwrap_or("-"))?;
        line.push(b'"');
    }
    Ok(())
}

/// Hex escapes, which log parsers know from nginx: no field can end early or start another line.
fn escape(line: &mut Vec<u8>, text: &str) -> io::Result<()> {
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' | ..b' ' | 0x7f.. => write!(line, "\\x{byte:02X}")?,
            _ => line.push(byte),
        }
    }
    Ok(())
}

fn json(line: &mut Vec<u8>, asked: &Asked, answered: &Answered) -> io::Result<()> {
    let record = Record {
        time: DateTime::<Utc>::from(asked.time).to_rfc3339_opts(SecondsFormat::Millis, true),
        client: asked.client,
        method: asked.method.as_str(),
        host: &asked.host,
        path: &asked.path,
        query: &asked.query,
        protocol: format_args!("{:?}", asked.version),
        status: answered.status,
        bytes: answered.bytes,
        duration_ms: asked.started.elapsed().as_micros() as f64 / 1000.0,
        route: &asked.route,
        cache: &answered.cache,
        cache_status: &answered.cache_status,
        referer: &asked.referer,
        user_agent: &asked.user_agent,
        traceparent: &asked.traceparent,
    };
    Ok(serde_json::to_writer(line, &record)?)
}

#[derive(Serialize)]
struct Record<'a> {
    time: String,
    client: std::net::IpAddr,
    method: &'a str,
    host: &'a str,
    path: &'a str,
    query: &'a Option<String>,
    protocol: std::fmt::Arguments<'a>,
    status: u16,
    bytes: Option<u64>,
    duration_ms: f64,
    route: &'a str,
    cache: &'a Option<String>,
    cache_status: &'a Option<String>,
    referer: &'a Option<String>,
    user_agent: &'a Option<String>,
    traceparent: &'a Option<String>,
}

const BATCH_EVERY: Duration = Duration::from_millis(50);
const FLUSH_WAIT: Duration = Duration::from_secs(2);
const MAX_BACKLOG: usize = 16 << 20;
