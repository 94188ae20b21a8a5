//! The event and map types that the probes and the daemon share.
#![no_std]
