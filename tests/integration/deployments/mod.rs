//! A fleet on every kind of Redis, calm and under faults.

mod connection;
