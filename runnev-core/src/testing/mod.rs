//! Help for testing hosts and stores: a clock to set, and a store that fails on demand.

mod clock;
mod fault;
mod faulty;

pub use clock::TestClock;
pub use fault::{Fault, Operation};
pub use faulty::FaultyStore;
