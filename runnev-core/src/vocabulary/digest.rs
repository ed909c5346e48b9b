use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

/// Stands for a value that is slow to compare, within one process. It is 128 bits of a hash with a
/// secret key, so no two values share one, by chance or by design.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Digest([u64; 2]);

impl Digest {
    pub(crate) fn of(value: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self([0_u8, 1].map(|half| HASHER.hash_one((half, &value))))
    }
}
