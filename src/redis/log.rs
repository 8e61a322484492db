//! The purge log and the fleet's membership.
