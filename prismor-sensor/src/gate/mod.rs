//! Judges the acts that no hook can see.

pub mod hold;
