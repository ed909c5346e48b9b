//! What each habit needs stored, and the requests of its clients.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::clients::Clients;
use super::clients::Manner::*;
use super::{KEY, text_batch};
use crate::habit::Habit;
use crate::load::{Connection, Endpoint, SUBSCRIBE};
use crate::workloads::{Run, filters};

const SECOND: Duration = Duration::from_secs(1);
const DEPTH: usize = 30;
const CONDITIONS: usize = 32;

pub(super) struct Preparation<'a> {
    run: &'a Run<'a>,
    to: Endpoint,
    connection: Connection,
    large_bytes: usize,
}

impl<'a> Preparation<'a> {
    /// Stores the streams that several habits use.
    pub(super) async fn new(run: &'a Run<'a>, to: Endpoint) -> Result<Self> {
        let mut this = Self {
            run,
            to,
            connection: Connection::open(to).await?,
            large_bytes: if run.options.tiny { 10_000 } else { 1_000_000 },
        };
        this.store("large", &text_batch(this.large_bytes), 5)
            .await?;
        let wide = filters::batch(run.size(10_000), 0, 0);
        this.store("wide", &wide, run.size(30)).await?;
        this.store("short", &wide, 5).await?;
        this.store("locked", "[1]", 1).await?;
        Ok(this)
    }

    pub(super) async fn clients(&mut self, habit: Habit) -> Result<Vec<Clients>> {
        let (run, to) = (self.run, self.to);
        let upload = publish(to, "flood", &text_batch(self.large_bytes));
        let entries = run.size(1000);
        Ok(match habit {
            Habit::Overdue => Vec::new(),
            Habit::Inboxes => {
                let inbox = move |user, _| follow(to, &format!("inbox?where.user={user}"));
                let batch = publish(to, "inbox", &filters::batch(run.size(1000), 1000, 0));
                vec![
                    Clients::new(run.size(2000), Listens(Duration::MAX), inbox),
                    Clients::new(1, Pauses(SECOND / 5), always(batch)),
                ]
            }
            Habit::Unfinished => vec![Clients::new(run.size(44), NeverFinishes, always(upload))],
            Habit::Unread => {
                let page = get(to, KEY, "large/batches", "");
                let subscription = follow(to, "large?cursor=0");
                vec![
                    Clients::new(run.size(200), NeverReads, always(page)),
                    Clients::new(run.size(50), NeverReads, always(subscription)),
                ]
            }
            Habit::StalledUsers => {
                let stalled = run.size(50);
                let mut pages = Vec::new();
                for user in 0..=stalled {
                    let token = self.token(json!({"streams": ["*"], "user": user})).await?;
                    pages.push(get(to, &token, "large/batches?limit=1", ""));
                }
                let healthy = pages[stalled].clone();
                vec![
                    Clients::new(stalled, NeverReads, move |user, _| pages[user].clone()),
                    Clients::new(1, Pauses(SECOND / 10), always(healthy)),
                ]
            }
            Habit::SlowPages => {
                let page = get(to, KEY, "large/batches", "connection: close\r\n");
                vec![Clients::new(run.size(30), ReadsSlowly, always(page))]
            }
            Habit::Locked => {
                let batch = publish(to, "locked", "[1]");
                vec![Clients::new(1, Pauses(Duration::ZERO), always(batch))]
            }
            Habit::Closing => {
                let grant = json!({"streams": ["*"], "actions": ["close"]});
                let token = self.token(grant).await?;
                let close = move |client, turn| {
                    let path = format!("streams/stop-{client}-{turn}/close");
                    to.request(&token, "POST", &path, "", "")
                };
                vec![Clients::new(run.size(8), Pauses(Duration::ZERO), close)]
            }
            Habit::Flood => {
                let writers = run.size(32);
                vec![Clients::new(
                    writers,
                    Pauses(Duration::ZERO),
                    always(upload),
                )]
            }
            Habit::WideFlood => {
                let events = text_batch(self.large_bytes);
                let upload = move |writer, _| publish(to, &format!("flood-{writer}"), &events);
                vec![Clients::new(run.size(32), Pauses(Duration::ZERO), upload)]
            }
            Habit::GatheredFlood => {
                let gather = |writer| {
                    let batch = |n| json!({"stream": format!("small-{writer}-{n}"), "events": [1]});
                    let body = json!({"batches": Vec::from_iter((0..entries).map(batch))});
                    to.request(KEY, "POST", "batches", "", &body.to_string())
                };
                let requests = Vec::from_iter((0..run.size(100)).map(gather));
                let (count, pause) = (requests.len(), Pauses(Duration::ZERO));
                vec![Clients::new(count, pause, move |it, _| {
                    requests[it].clone()
                })]
            }
            Habit::DeepEvent => {
                self.store("deep", &deep_batch(self.large_bytes), 1).await?;
                let read = move |client, turn| {
                    let conditions = deep_conditions(&format!("{client}-{turn}"));
                    get(to, KEY, &format!("deep/batches?{conditions}"), "")
                };
                vec![Clients::new(4, HangsUp(SECOND / 10), read)]
            }
            Habit::Replays => {
                let count = run.size(200);
                let replay = move |client, turn| {
                    let user = client + turn * count;
                    follow(to, &format!("wide?cursor=0&where.user={user}"))
                };
                vec![Clients::new(count, Listens(2 * SECOND), replay)]
            }
            Habit::FilterPaths => {
                let list = move |client, turn| {
                    subscribe(to, entries, |entry| {
                        let path = format!("k{client}-{turn}-{entry}");
                        json!({"name": "short", "cursor": 0, "where": {path: [1]}})
                    })
                };
                vec![Clients::new(run.size(25), Listens(10 * SECOND), list)]
            }
            Habit::LongLists => {
                for _ in 0..run.size(1000) {
                    self.store("long", "[1]", 1).await?;
                }
                let list = move |_, _| subscribe(to, entries, entry_with_own_start);
                vec![Clients::new(run.size(90), Listens(SECOND), list)]
            }
            Habit::Crowd => {
                let paths = ["locked?last=1", "locked?after=2020-01-01"];
                let visit = move |client: usize, _| follow(to, paths[client % 2]);
                vec![Clients::new(run.size(1000), Listens(SECOND), visit)]
            }
        })
    }

    async fn store(&mut self, stream: &str, events: &str, count: usize) -> Result<()> {
        let request = publish(self.to, stream, events);
        for _ in 0..count {
            self.connection.call(request.as_bytes()).await?;
        }
        Ok(())
    }

    async fn token(&mut self, grant: Value) -> Result<String> {
        let request = (self.to).request(KEY, "POST", "tokens", "", &grant.to_string());
        let answer = self.connection.call(request.as_bytes()).await?;
        let answer: Value = serde_json::from_slice(answer)?;
        Ok(answer["token"].as_str().context("no token")?.to_owned())
    }
}

fn always(request: String) -> impl Fn(usize, usize) -> String {
    move |_, _| request.clone()
}

fn publish(to: Endpoint, stream: &str, events: &str) -> String {
    let path = format!("streams/{stream}/batches");
    to.request(KEY, "POST", &path, "", events)
}

fn get(to: Endpoint, credential: &str, path: &str, headers: &str) -> String {
    to.request(credential, "GET", &format!("streams/{path}"), headers, "")
}

fn follow(to: Endpoint, path: &str) -> String {
    get(to, KEY, path, SUBSCRIBE)
}

fn subscribe(to: Endpoint, count: usize, entry: impl Fn(usize) -> Value) -> String {
    let labelled = |number| {
        let mut entry = entry(number);
        entry["as"] = number.to_string().into();
        entry
    };
    let body = json!({"streams": Vec::from_iter((0..count).map(labelled))});
    to.request(KEY, "POST", "subscribe", SUBSCRIBE, &body.to_string())
}

/// Each start has to be searched for, and no two entries can share the search.
fn entry_with_own_start(number: usize) -> Value {
    match number % 2 {
        0 => json!({"name": "long", "last": number}),
        _ => json!({"name": "long", "after": format!("2020-01-01T00:00:00.{number:03}Z")}),
    }
}

/// One event of about `bytes`. What the conditions ask for is at the very end of its innermost object.
fn deep_batch(bytes: usize) -> String {
    let filler = String::from_iter((0..bytes / 12).map(|n| format!(r#""p{n:06}":0,"#)));
    let wanted = Vec::from_iter((0..CONDITIONS).map(|n| format!(r#""k{n}":1"#))).join(",");
    let opening = r#"{"a":"#.repeat(DEPTH);
    format!("[{opening}{{{filler}{wanted}}}{}]", "}".repeat(DEPTH))
}

/// All hold but the last, whose value `own` keeps other reads from sharing the result.
fn deep_conditions(own: &str) -> String {
    let path = "a.".repeat(DEPTH);
    let holding = String::from_iter((1..CONDITIONS).map(|n| format!("where.{path}k{n}=1&")));
    format!("{holding}where.{path}z={own}")
}
