//! The client side: calls to the origin.
