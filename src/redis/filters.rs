//! Bloom filters and id sets in Redis.
