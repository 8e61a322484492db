//! The fixed limits on what a client may send. `docs/protocols.md` states them.

pub const MAX_HEAD_BYTES: usize = 64 * 1024;
pub const MAX_URL_BYTES: usize = 32 * 1024;
/// hyper's own limit for HTTP/1, and the most that it parses without allocating.
pub const MAX_HEADERS: usize = 100;

pub const MAX_STREAMS: u32 = 256;
/// Streams that a client has opened and reset before we have even seen them. A page's worth must fit.
pub const MAX_EARLY_RESETS: usize = MAX_STREAMS as usize;
/// Streams that we have had to reset for a client's protocol errors.
pub const MAX_STREAM_ERRORS: usize = 1024;
pub const STREAM_WINDOW: u32 = 1024 * 1024;
/// Several streams' worth, so that one upload which the origin does not read holds up no other.
pub const CONNECTION_WINDOW: u32 = 4 * STREAM_WINDOW;

/// A client that takes less than this in a `stall_timeout` has stopped reading.
pub const MIN_PROGRESS_BYTES: u64 = 4096;
