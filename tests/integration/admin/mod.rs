//! The admin port, the demo and the drill.
