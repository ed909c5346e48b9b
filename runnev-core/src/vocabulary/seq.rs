/// A batch's sequence number within its stream. As a cursor, 0 means before the first batch.
pub type Seq = u64;

/// The highest sequence number, 2<sup>53</sup> − 1, which is JavaScript's largest safe integer.
pub const MAX_SEQ: Seq = (1 << 53) - 1;
