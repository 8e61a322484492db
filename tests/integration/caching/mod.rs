//! What is stored, shared, refreshed and purged.
