//! Which keys are read most.
