//! A server that gives prepared answers, for what the real one cannot be made to do on cue.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use runnev_client::{Client, ClientBuilder, Stream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

pub(crate) const END: &str = "event: end\ndata: {\"reason\":\"closed\",\"note\":\"bye\"}\n\n";

/// In an answer, stands for a silence of over a second.
pub(crate) const PAUSE: &str = "\0";

pub(crate) struct Script {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Script {
    /// Gives each connection the next of `answers` and closes it. After the last it is silent.
    pub(crate) async fn start(answers: impl Into<Vec<String>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (answers, seen) = (answers.into(), requests.clone());
        tokio::spawn(async move {
            for answer in answers {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                let mut request = String::new();
                while socket.read_line(&mut request).await.unwrap() > 2 {}
                let length = header(&request, "content-length").map_or(0, |n| n.parse().unwrap());
                (&mut socket)
                    .take(length)
                    .read_to_string(&mut request)
                    .await
                    .unwrap();
                seen.lock().unwrap().push(request);
                for (index, part) in answer.split(PAUSE).enumerate() {
                    if index > 0 {
                        tokio::time::sleep(Duration::from_millis(1500)).await;
                    }
                    socket.write_all(part.as_bytes()).await.unwrap();
                }
            }
            std::future::pending::<()>().await;
        });
        Self { url, requests }
    }

    pub(crate) fn client(&self) -> ClientBuilder {
        Client::builder(&self.url).retry_delay(Duration::from_millis(1))
    }

    pub(crate) fn stream(&self) -> Stream {
        self.client().build().unwrap().stream("s").unwrap()
    }

    /// The query string of each request so far.
    pub(crate) fn queries(&self) -> Vec<String> {
        let requests = self.requests.lock().unwrap();
        requests
            .iter()
            .map(|request| request.split(['?', ' ']).nth(2).unwrap().into())
            .collect()
    }

    /// The header `name` of each request so far.
    pub(crate) fn headers(&self, name: &str) -> Vec<String> {
        let requests = self.requests.lock().unwrap();
        requests
            .iter()
            .map(|request| header(request, name).unwrap_or_default().into())
            .collect()
    }
}

fn header<'a>(request: &'a str, name: &str) -> Option<&'a str> {
    request
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

pub(crate) fn answer(status: u16, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n\r\n{body}")
}

pub(crate) fn json(status: u16, body: &str) -> String {
    answer(status, "content-type: application/json", body)
}

pub(crate) fn sse(frames: &[&str]) -> String {
    answer(
        200,
        "content-type: text/event-stream",
        &format!(": runnev\n\n{}", frames.concat()),
    )
}

pub(crate) fn problem(status: u16, code: &str) -> String {
    let body = format!(r#"{{"code":"{code}","detail":"no","request_id":"req_1"}}"#);
    answer(status, "content-type: application/problem+json", &body)
}

pub(crate) fn batch(seq: u64) -> String {
    format!("id: {seq}\nevent: batch\ndata: {{\"seq\":{seq},\"ts\":\"t\",\"events\":[{seq}]}}\n\n")
}

pub(crate) fn position(cursor: u64) -> String {
    format!("id: {cursor}\nevent: position\ndata: {{\"cursor\":{cursor}}}\n\n")
}
