//! Get one reply, store it, hand it on.
