//! A stored reply.
