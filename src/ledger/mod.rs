//! What was purged when.
