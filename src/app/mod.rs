//! Wiring: one running node.
