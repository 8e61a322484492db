//! Entries and their leases.
