use std::marker::PhantomData;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use http::{Method, Request};

use super::list::{self, Listed, MAX_ENTRIES, MAX_ENTRIES_WITH_IDS};
use super::response::{RequestId, Response};
use super::subscribe::{connection_options, finish};
use super::subscription::{Labelled, Subscriber, Wanted, guarded};
use super::upload::read_body;
use super::{Body, Entry, Problem};
use crate::hub::Hub;
use crate::sse::Terms;
use crate::vocabulary::{Error, Name};

const MAX_BODY_BYTES: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// How many labels of one request are authorized at once. Each usually takes a database connection.
const LABELS_AT_ONCE: usize = 8;

type Authorize<'a> = Box<dyn Fn(String) -> BoxFuture<'a, Result<Entry, Error>> + Send + Sync + 'a>;

/// A request for many streams on one connection, on a route of your own. The adapters wrap it as an
/// extractor. It accepts the same input as the protocol's `/subscribe`, as a GET or a POST.
///
/// ```
/// use runnev_core::http::{Entry, SubscribeMany};
/// use runnev_core::{Hub, Start, store::MemoryStore};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let hub = Hub::new(MemoryStore::new());
/// let request = SubscribeMany::from_request(http::Request::new(String::new())).await?;
/// let entries = [
///     ("board", Entry::new(hub.stream("board")?)),
///     ("inbox", Entry::new(hub.stream("inbox:7")?).start(Start::Last(20))),
/// ];
/// assert_eq!(request.to(&hub, entries).await?.status(), 200);
/// # Ok(()) }
/// ```
pub struct SubscribeMany<R = http::Response<Body>, P = Problem> {
    subscriber: Subscriber,
    body: Bytes,
    output: PhantomData<fn() -> (R, P)>,
}

impl SubscribeMany {
    /// Reads a request, including the body of a POST. The body can be at most 1 MiB and must arrive
    /// within 30 seconds.
    pub async fn from_request<B: http_body::Body>(request: Request<B>) -> Result<Self, Problem> {
        let (parts, body) = request.into_parts();
        let subscriber = Subscriber::new(&parts, RequestId::of(&parts.headers));
        let body = match parts.method {
            Method::POST => {
                read_body(&parts.headers, body, MAX_BODY_BYTES, BODY_TIMEOUT, || None).await
            }
            _ => Ok((Vec::new(), None)),
        };
        let body = body.map_err(|error| Problem::new(error, subscriber.request_id.clone()))?;
        Ok(Self {
            subscriber,
            body: body.0.into(),
            output: PhantomData,
        })
    }

    /// For adapters: `R` and `P` are the framework's response and error types.
    pub fn answering_with<R, P>(self) -> SubscribeMany<R, P> {
        SubscribeMany {
            subscriber: self.subscriber,
            body: self.body,
            output: PhantomData,
        }
    }
}

impl<R, P> SubscribeMany<R, P> {
    /// Subscribes the client to up to 50 streams of your choice, each under a label. A plain
    /// `EventSource` needs no parameters for this.
    pub fn to<'a>(
        self,
        hub: &Hub,
        entries: impl IntoIterator<Item = (impl Into<String>, Entry)>,
    ) -> SubscribeManyBuilder<'a, R, P> {
        let entries = entries.into_iter().map(|(label, it)| (label.into(), it));
        self.with(hub, Labels::Fixed(entries.collect()))
    }

    /// Subscribes the client to the streams that it names. `authorize` is called with each name,
    /// and returns the entry to serve for it. An error such as
    /// [`Forbidden`](crate::ErrorKind::Forbidden) refuses only that entry. After
    /// [`Error::internal`], a panic, or a call that exceeds the hub's store timeout, the client is
    /// told to reconnect.
    pub fn authorize<'a, F>(
        self,
        hub: &Hub,
        authorize: impl Fn(String) -> F + Send + Sync + 'a,
    ) -> SubscribeManyBuilder<'a, R, P>
    where
        F: Future<Output = Result<Entry, Error>> + Send + 'a,
    {
        let authorize = Box::new(move |name| authorize(name).boxed());
        self.with(hub, Labels::Chosen(authorize))
    }

    fn with<'a>(self, hub: &Hub, labels: Labels<'a>) -> SubscribeManyBuilder<'a, R, P> {
        SubscribeManyBuilder {
            subscriber: self.subscriber,
            terms: Terms::default(),
            body: self.body,
            hub: hub.clone(),
            labels,
            max_entries: MAX_ENTRIES,
            output: PhantomData,
        }
    }
}

enum Labels<'a> {
    /// The application has chosen them.
    Fixed(Vec<(String, Entry)>),
    /// The client chooses them, and the application is asked about each.
    Chosen(Authorize<'a>),
}

/// A subscription to many streams on your own route. Await it to get the response.
#[must_use = "nothing is subscribed to until this is awaited"]
pub struct SubscribeManyBuilder<'a, R = http::Response<Body>, P = Problem> {
    subscriber: Subscriber,
    terms: Terms,
    body: Bytes,
    hub: Hub,
    labels: Labels<'a>,
    max_entries: usize,
    output: PhantomData<fn() -> (R, P)>,
}

impl<R, P> SubscribeManyBuilder<'_, R, P> {
    connection_options!();

    /// Limits the streams that a client may name. The default is 1,000, and a GET can never have
    /// more than 50.
    pub fn max_streams(mut self, count: usize) -> Self {
        self.max_entries = count;
        self
    }

    async fn answer(self) -> Result<Response, Error> {
        let (subscriber, hub) = (&self.subscriber, &self.hub);
        let wanted = async {
            let sends_ids = self.body.is_empty() || matches!(self.labels, Labels::Fixed(_));
            let (query, max_conditions) = (subscriber.query.clone(), subscriber.max_conditions);
            let cost = list::cost(&self.body);
            let parse = move || list::parse(&query, &self.body, max_conditions);
            // The list's project is not known yet, and no real one has this name.
            let owner = || subscriber.owner(Some(&Name::trusted("*")));
            let listed = hub.gate().run(owner, cost, parse).await?;
            let entries = match self.labels {
                Labels::Fixed(entries) => fixed(entries, listed)?,
                Labels::Chosen(authorize) => {
                    list::check_length(&listed, self.max_entries)?;
                    let ask = |listed| ask(hub, subscriber, &authorize, listed).boxed();
                    let asking = futures_util::stream::iter(listed).map(ask).boxed();
                    asking.buffered(LABELS_AT_ONCE).try_collect().await?
                }
            };
            Ok(Wanted::Many { entries, sends_ids })
        };
        subscriber.answer(hub, self.terms, wanted).await
    }
}

fn fixed(entries: Vec<(String, Entry)>, mut listed: Vec<Listed>) -> Result<Vec<Labelled>, Error> {
    let mut labelled = Vec::<Labelled>::new();
    for (label, entry) in entries {
        if labelled.len() == MAX_ENTRIES_WITH_IDS || labelled.iter().any(|it| it.label == label) {
            return Err(Error::internal(format!(
                "a route can have at most {MAX_ENTRIES_WITH_IDS} entries, and their labels must \
                 be unique"
            )));
        }
        let asked = listed.iter_mut().find(|asked| asked.label == label);
        labelled.push(Labelled {
            own: asked.and_then(|it| it.own.take()),
            entry: Ok(entry),
            label,
        });
    }
    Ok(labelled)
}

async fn ask(
    hub: &Hub,
    subscriber: &Subscriber,
    authorize: &Authorize<'_>,
    Listed { name, label, own }: Listed,
) -> Result<Labelled, Error> {
    let request_id = subscriber.request_id.as_str();
    let asking = async { authorize(name).await };
    match guarded(hub, request_id, "authorizing a label", asking).await {
        Err(error) if error.kind().status() == 503 => Err(error),
        entry => Ok(Labelled { label, own, entry }),
    }
}

impl<'a, R, P> IntoFuture for SubscribeManyBuilder<'a, R, P>
where
    R: From<http::Response<Body>> + 'static,
    P: From<Problem> + 'static,
{
    type Output = Result<R, P>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        let request_id = self.subscriber.request_id.clone();
        Box::pin(async move { finish(self.answer().await, request_id) })
    }
}

opaque_debug!(SubscribeMany<R, P>);

opaque_debug!(SubscribeManyBuilder<'a, R, P>);
