//! Checks of our snapshots and entities against real OPA and Cedar. They are all in `tests/`.
