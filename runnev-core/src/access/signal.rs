//! The signal that a grant has been revoked.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) enum Revocation {
    /// The revocation of an API key, shared by its subscriptions and by those of its tokens.
    OfKey(CancellationToken),
    Other(Shared<BoxFuture<'static, ()>>),
}

impl Revocation {
    pub(super) fn when(revoked: impl Future<Output = ()> + Send + 'static) -> Self {
        // A signal that panics has completed too: access fails closed.
        let revoked = AssertUnwindSafe(revoked).catch_unwind().map(drop);
        Self::Other(revoked.boxed().shared())
    }

    pub(super) fn has_happened(&self) -> bool {
        match self {
            Self::OfKey(token) => token.is_cancelled(),
            Self::Other(revoked) => revoked.clone().now_or_never().is_some(),
        }
    }

    /// Completes when the grant is revoked.
    pub(crate) fn signal(&self) -> BoxFuture<'static, ()> {
        match self {
            // It is polled at every delivery, and a poll takes the token's lock. With a token of
            // their own, subscriptions on different threads do not wait for each other.
            Self::OfKey(token) => token.child_token().cancelled_owned().boxed(),
            Self::Other(revoked) => revoked.clone().boxed(),
        }
    }
}
