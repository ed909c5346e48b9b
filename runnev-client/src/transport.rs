//! Sends requests with the credential, and gives up on a silent connection.

use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Method, Response, StatusCode, Url};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::credential::Credential;
use crate::retry::{Backoff, Policy};
use crate::{Error, wire};

/// The most that one answer or frame may hold; far above what a server allows by default.
pub(crate) const MAX_MESSAGE_BYTES: usize = 128 << 20;
const JSON: &str = "application/json";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub(crate) fn encode(name: &str) -> String {
    utf8_percent_encode(name, RESERVED).to_string()
}

/// One request, which may be sent many times.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Option<Bytes>,
    /// Noted here, since the builders that take filters cannot fail.
    empty_filter: Option<String>,
}

impl Call {
    pub(crate) fn get(url: Url) -> Self {
        Self {
            method: Method::GET,
            url,
            headers: HeaderMap::new(),
            body: None,
            empty_filter: None,
        }
    }

    /// Adds one segment to the path.
    pub(crate) fn join(&self, segment: &str) -> Self {
        let mut call = self.clone();
        let parent = self.url.path().trim_end_matches('/');
        call.url.set_path(&format!("{parent}/{}", encode(segment)));
        call
    }

    /// Adds a segment that the user chose.
    pub(crate) fn join_name(&self, name: &str) -> Result<Self, Error> {
        // A URL drops these segments, and the request would reach another stream.
        if matches!(name, "" | "." | "..") {
            return Err(Error::invalid("a name cannot be empty, `.` or `..`"));
        }
        Ok(self.join(name))
    }

    pub(crate) fn query(mut self, name: &str, value: impl ToString) -> Self {
        self.url
            .query_pairs_mut()
            .append_pair(name, &value.to_string());
        self
    }

    pub(crate) fn optional(self, name: &str, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.query(name, value),
            None => self,
        }
    }

    /// Keeps the events that have `value` at the dotted `path`.
    pub(crate) fn filter(self, path: &str, value: &str) -> Self {
        self.named_filter(&format!("where.{path}"), value)
    }

    /// The server takes an empty parameter for an absent one, and would send every event.
    pub(crate) fn named_filter(mut self, name: &str, value: &str) -> Self {
        if value.is_empty() {
            self.empty_filter = Some(name.into());
        }
        self.query(name, value)
    }

    pub(crate) fn header(mut self, name: &'static str, value: &str) -> Result<Self, Error> {
        let value = HeaderValue::from_str(value)
            .map_err(|_| Error::invalid(format!("{name} cannot hold a control character")))?;
        self.headers.insert(name, value);
        Ok(self)
    }

    pub(crate) fn method(mut self, method: Method) -> Self {
        self.method = method;
        self
    }

    pub(crate) fn body(mut self, method: Method, json: String) -> Self {
        self.headers
            .insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        self.body = Some(json.into());
        self.method(method)
    }
}

pub(crate) struct Transport {
    pub(crate) http: reqwest::Client,
    /// A GET of the mount point, which every call starts from.
    pub(crate) root: Call,
    pub(crate) credential: Credential,
    pub(crate) retry: Policy,
    pub(crate) idle_timeout: Duration,
}

impl std::fmt::Debug for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.root.url.as_str())
    }
}

impl Transport {
    /// The answer's JSON, retrying for the client's time.
    pub(crate) async fn json<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Error> {
        wire::parse(&self.bytes(call, self.retry.for_request()).await?)
    }

    pub(crate) async fn bytes(&self, call: &Call, mut backoff: Backoff) -> Result<Vec<u8>, Error> {
        loop {
            match self.attempt(call).await {
                Ok(body) => return Ok(body),
                Err(error) => backoff.after(error).await?,
            }
        }
    }

    /// One attempt at a whole answer.
    pub(crate) async fn attempt(&self, call: &Call) -> Result<Vec<u8>, Error> {
        self.read_all(&mut self.open(call, JSON).await?).await
    }

    /// One attempt, up to the headers of a 204 or of a success of the type `accept`.
    pub(crate) async fn open(&self, call: &Call, accept: &str) -> Result<Response, Error> {
        if let Some(name) = &call.empty_filter {
            return Err(Error::invalid(format!("the filter `{name}` needs a value")));
        }
        let bearer = self.credential.header(self.idle_timeout).await?;
        let mut response = self.send(call, accept, bearer.clone()).await?;
        if response.status() == StatusCode::UNAUTHORIZED && self.credential.reject(bearer.as_ref())
        {
            let fresh = self.credential.header(self.idle_timeout).await?;
            response = self.send(call, accept, fresh).await?;
        }

        let status = response.status();
        if !status.is_success() {
            let body = self.read_all(&mut response).await?;
            return Err(Error::from_response(
                status,
                response.headers().get(RETRY_AFTER),
                &body,
            ));
        }
        let content_type = response.headers().get(CONTENT_TYPE);
        let fits =
            content_type.is_some_and(|value| value.as_bytes().starts_with(accept.as_bytes()));
        if !fits && status != StatusCode::NO_CONTENT {
            return Err(Error::unexpected(format_args!(
                "the answer is not {accept}"
            )));
        }
        Ok(response)
    }

    /// The next piece of a body, or `None` at its clean end.
    pub(crate) async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>, Error> {
        self.watch(response.chunk()).await
    }

    async fn send(
        &self,
        call: &Call,
        accept: &str,
        bearer: Option<HeaderValue>,
    ) -> Result<Response, Error> {
        let mut request = self
            .http
            .request(call.method.clone(), call.url.clone())
            .headers(call.headers.clone())
            .header(ACCEPT, accept);
        if let Some(bearer) = bearer {
            request = request.header(AUTHORIZATION, bearer);
        }
        if let Some(body) = &call.body {
            request = request.body(body.clone());
        }
        self.watch(request.send()).await
    }

    async fn read_all(&self, response: &mut Response) -> Result<Vec<u8>, Error> {
        let content_type = response.headers().get(CONTENT_TYPE);
        let is_json = content_type.is_some_and(|value| value.as_bytes().ends_with(b"json"));
        let has_length = response.content_length().is_some();
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk(response).await? {
            if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
                return Err(Error::unexpected("the answer is over 128 MiB"));
            }
            body.extend_from_slice(&chunk);
        }
        // Without a length, a cut connection looks like the body's end.
        let ends_early = || serde_json::from_slice::<IgnoredAny>(&body).is_err_and(|e| e.is_eof());
        if is_json && !has_length && ends_early() {
            return Err(Error::unavailable("the answer was cut short"));
        }
        Ok(body)
    }

    /// The timer runs only while the network is awaited, never while the caller is busy.
    async fn watch<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Error> {
        let Ok(result) = tokio::time::timeout(self.idle_timeout, step).await else {
            let message = format!("{self:?} sent nothing for {:?}", self.idle_timeout);
            return Err(Error::unavailable(message));
        };
        result.map_err(|error| {
            let error = error.without_url();
            #[cfg(feature = "tls")]
            if crate::tls::is_untrusted(&error) {
                let message = format!("the certificate of {self:?} is not trusted");
                return Error::new(crate::ErrorKind::UnexpectedResponse, message).caused_by(error);
            }
            if error.is_builder() {
                return Error::invalid("the request cannot be sent").caused_by(error);
            }
            Error::unavailable(format!("the connection to {self:?} failed")).caused_by(error)
        })
    }
}
