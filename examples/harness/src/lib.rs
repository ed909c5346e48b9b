//! Runs an example's binary for its tests. Everything here panics on failure, as a test should.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use runnev_testbed::process::{Process, free_port};
use serde_json::Value;
use tempfile::TempDir;
use ureq::{Agent, Body, http};

/// A running example, in a working directory of its own.
#[derive(Debug)]
pub struct App {
    _process: Process,
    directory: TempDir,
    url: String,
}

impl App {
    /// Starts `command` on a free port, and waits until it listens.
    pub fn start(command: &mut Command) -> Self {
        let directory = TempDir::new().unwrap();
        command
            .current_dir(&directory)
            .env("RUNNEV_LISTEN", "127.0.0.1:0");
        let mut process = Process::spawn(command.stdout(Stdio::piped()));
        let url = BufReader::new(process.child().stdout.as_mut().unwrap())
            .lines()
            .find_map(|line| Some(line.unwrap().strip_prefix("listening on ")?.to_owned()))
            .expect("the example prints its address");
        Self {
            _process: process,
            directory,
            url,
        }
    }

    /// Its working directory.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// The URL of `path`.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    /// Sends a GET.
    pub fn get(&self, path: &str, headers: &[(&str, &str)]) -> Answer {
        self.send("GET", path, headers, "")
    }

    /// Sends a POST with a JSON body.
    pub fn post(&self, path: &str, headers: &[(&str, &str)], body: Value) -> Answer {
        let headers = [headers, &[("content-type", "application/json")]].concat();
        self.send("POST", path, &headers, &body.to_string())
    }

    /// Sends any request, and follows no redirect.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let mut request = http::Request::builder().method(method).uri(self.url(path));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .timeout_global(Some(Duration::from_secs(60)));
        let agent = Agent::from(config.build());
        Answer(agent.run(request.body(body).unwrap()).unwrap())
    }
}

/// A response whose body is still to be read.
#[derive(Debug)]
pub struct Answer(http::Response<Body>);

impl Answer {
    /// The status code.
    pub fn status(&self) -> u16 {
        self.0.status().as_u16()
    }

    /// A header that must be there.
    pub fn header(&self, name: &str) -> String {
        self.0.headers()[name].to_str().unwrap().to_owned()
    }

    /// The whole body.
    pub fn json(self) -> Value {
        assert!(self.0.status().is_success(), "status {}", self.status());
        serde_json::from_reader(self.0.into_body().into_reader()).unwrap()
    }

    /// The text of each `data:` line of an event stream, as it arrives.
    pub fn data(self) -> impl Iterator<Item = String> {
        assert_eq!(self.status(), 200);
        let lines = BufReader::new(self.0.into_body().into_reader()).lines();
        lines.filter_map(|line| Some(line.unwrap().strip_prefix("data: ")?.to_owned()))
    }

    /// The same, as JSON.
    pub fn json_data(self) -> impl Iterator<Item = Value> {
        self.data().map(|data| serde_json::from_str(&data).unwrap())
    }
}

/// Runs the calling package's `tests/browser.mjs` against `binary`.
pub fn run_browser_tests(binary: &str) {
    let status = Command::new("node")
        .args(["--test-reporter=spec", "tests/browser.mjs"])
        .env("EXAMPLE_BINARY", binary)
        .env("RUNNEV_LISTEN", format!("127.0.0.1:{}", free_port()))
        .status()
        .expect("Node is installed");
    assert!(
        status.success(),
        "failed; has `npm ci` been run in examples/harness?"
    );
}
