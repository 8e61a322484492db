//! Protocols, streams and limits.
