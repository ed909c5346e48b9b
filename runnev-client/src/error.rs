use std::fmt;
use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::HeaderValue;
use serde::Deserialize;

use crate::Gap;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL, name, key or event cannot be sent. Nothing was.
    InvalidInput,
    /// The server said no, and would again; [`Error::code`] says why.
    Refused,
    /// The server could not be reached, or could not serve, for as long as the client retried.
    /// A publish may or may not be stored.
    Unavailable,
    /// The batches that follow the cursor cannot be given; see [`Error::gap`].
    Gap,
    /// The function that supplies credentials failed.
    Credential,
    /// An event does not fit the type that was asked for.
    InvalidEvent,
    /// The answer is not Runnev's. Most often the URL is not the mount point.
    UnexpectedResponse,
}

/// Any failure of the client.
#[derive(Debug)]
pub struct Error(Box<Inner>);

#[derive(Debug)]
struct Inner {
    kind: ErrorKind,
    message: String,
    status: Option<StatusCode>,
    problem: Problem,
    gap: Option<Gap>,
    retry_after: Option<Duration>,
    source: Option<BoxError>,
}

#[derive(Debug, Default, Deserialize)]
struct Problem {
    code: Option<String>,
    detail: Option<String>,
    request_id: Option<String>,
    cursor: Option<u64>,
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The HTTP status, if the server answered with an error.
    pub fn status(&self) -> Option<u16> {
        self.0.status.map(|status| status.as_u16())
    }

    /// The protocol's code for the error, such as `stream_closed`.
    pub fn code(&self) -> Option<&str> {
        self.0.problem.code.as_deref()
    }

    /// The id that finds the request in the server's log.
    pub fn request_id(&self) -> Option<&str> {
        self.0.problem.request_id.as_deref()
    }

    /// The stream's real cursor, with the code `cursor_conflict` or a page's `stream_deleted`.
    pub fn cursor(&self) -> Option<u64> {
        self.0.problem.cursor
    }

    /// The gap, with [`ErrorKind::Gap`].
    pub fn gap(&self) -> Option<&Gap> {
        self.0.gap.as_ref()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Inner {
            kind,
            message: message.into(),
            status: None,
            problem: Problem::default(),
            gap: None,
            retry_after: None,
            source: None,
        }))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn unexpected(what: impl fmt::Display) -> Self {
        let message = format!("{what}; is the URL Runnev's mount point, such as http://host/v1?");
        Self::new(ErrorKind::UnexpectedResponse, message)
    }

    pub(crate) fn from_gap(gap: Gap) -> Self {
        let mut error = Self::new(ErrorKind::Gap, gap.to_string());
        error.0.gap = Some(gap);
        error
    }

    /// For a status that is not 2xx. The body may be a proxy's page instead of a problem.
    pub(crate) fn from_response(
        status: StatusCode,
        retry_after: Option<&HeaderValue>,
        body: &[u8],
    ) -> Self {
        let problem: Problem = serde_json::from_slice(body).unwrap_or_default();
        let answered = || format!("the server answered {status}");
        let message = problem.detail.clone().unwrap_or_else(answered);
        let mut error = match status.as_u16() {
            408 | 429 | 500.. => Self::unavailable(message),
            ..400 | 404 | 405 if problem.code.is_none() => Self::unexpected(message),
            _ => Self::new(ErrorKind::Refused, message),
        };
        error.0.status = Some(status);
        error.0.problem = problem;
        error.retry_after(retry_after.and_then(parse_retry_after))
    }

    pub(crate) fn caused_by(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    pub(crate) fn retry_after(mut self, delay: Option<Duration>) -> Self {
        self.0.retry_after = delay;
        self
    }

    pub(crate) fn requested_delay(&self) -> Duration {
        self.0.retry_after.unwrap_or_default()
    }
}

fn parse_retry_after(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?;
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = httpdate::parse_http_date(text).ok()?;
        date.duration_since(SystemTime::now()).ok()
    })
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.code().map_or(Ok(()), |code| write!(f, " ({code})"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}
