//! The cache key, and the selector that picks a variant.
