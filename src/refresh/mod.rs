//! Fills that no client waits for.
