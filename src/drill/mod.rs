//! Rehearsals of the three failures.
