//! The listening side, given any handler.
