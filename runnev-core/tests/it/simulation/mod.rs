//! The seeded simulation.

mod races;
