use std::sync::Arc;

use futures_util::future::BoxFuture;
use reqwest::header::HeaderValue;
use tokio::sync::Mutex;

use crate::error::BoxError;
use crate::{Error, ErrorKind};

pub(crate) type Renew = Arc<dyn Fn() -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync>;

/// The `authorization` header, and the way to a fresh one.
pub(crate) struct Credential {
    /// Held across a renewal, so that a hundred subscriptions renew a token once.
    current: Mutex<Option<HeaderValue>>,
    renew: Option<Renew>,
}

impl Credential {
    pub(crate) fn new(first: Option<&str>, renew: Option<Renew>) -> Result<Self, Error> {
        let current = Mutex::new(first.map(bearer).transpose()?);
        Ok(Self { current, renew })
    }

    pub(crate) fn is_renewable(&self) -> bool {
        self.renew.is_some()
    }

    /// The header to send; a fresh one if the present one is the `rejected` one.
    pub(crate) async fn header(
        &self,
        rejected: Option<&HeaderValue>,
    ) -> Result<Option<HeaderValue>, Error> {
        let mut current = self.current.lock().await;
        if let Some(renew) = &self.renew
            && (current.is_none() || current.as_ref() == rejected)
        {
            let fresh = renew().await.map_err(|error| {
                Error::new(ErrorKind::Credential, "cannot get a credential").caused_by(error)
            })?;
            *current = Some(bearer(&fresh)?);
        }
        Ok(current.clone())
    }
}

fn bearer(credential: &str) -> Result<HeaderValue, Error> {
    // A key that was read from a file comes with its line break.
    let mut header = HeaderValue::try_from(format!("Bearer {}", credential.trim()))
        .map_err(|_| Error::invalid("a key or token cannot hold a control character"))?;
    header.set_sensitive(true);
    Ok(header)
}
