//! A connection to Redis that fails fast and heals itself.
