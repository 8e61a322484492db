//! The policy for a path.
