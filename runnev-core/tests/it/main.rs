//! The tests of the public API.

mod kit_faults;
mod kit_memory;
