use std::fmt;
use std::sync::Arc;

use crate::{Error, Gap};

/// What the caller chose before the subscription started.
#[derive(Default)]
pub(crate) struct Options {
    pub(super) filters: Vec<(String, String)>,
    pub(super) long_poll: bool,
    pub(super) on_open: Option<Box<dyn Fn() + Send + Sync>>,
    pub(crate) on_gap: OnGap,
}

impl Options {
    pub(crate) fn announce_open(&self) {
        if let Some(on_open) = &self.on_open {
            on_open();
        }
    }
}

/// What the caller does about gaps.
#[derive(Clone, Default)]
pub(crate) struct OnGap(Option<Arc<GapHandler>>);

type GapHandler = dyn Fn(&Gap) + Send + Sync;

impl OnGap {
    pub(crate) fn new(handler: impl Fn(&Gap) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(handler)))
    }

    /// The cursor to go on from, or an error if the caller does not handle gaps.
    pub(crate) fn accept(&self, gap: &Gap) -> Result<u64, Error> {
        let handler = self
            .0
            .as_ref()
            .ok_or_else(|| Error::from_gap(gap.clone()))?;
        handler(gap);
        Ok(gap.resumed_after())
    }
}

impl fmt::Debug for OnGap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Handle" } else { "Fail" })
    }
}
