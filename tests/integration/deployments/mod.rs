//! Redis as people run it, and as it fails.
