//! The tests of the public API.

mod kit_bites;
mod kit_example;
mod kit_faults;
mod kit_flawed;
mod kit_memory;
mod support;
mod timers;
