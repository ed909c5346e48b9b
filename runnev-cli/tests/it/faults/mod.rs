//! Real faults against the real binary: crashes, a full disk, locks, a second process, a clock that
//! steps back, and no descriptors left.

pub(crate) mod caps;
mod clock;
mod crashes;
mod descriptors;
mod disk;
mod load;
pub(crate) mod locks;
pub(crate) mod wire;
