//! Configuration, logs, reload and shutdown.
