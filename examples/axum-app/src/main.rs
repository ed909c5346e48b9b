//! A private inbox for each user, on the app's own route and behind its own login.

mod login;

use std::env;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Html;
use axum::routing::{get, post};
use axum::{Json, Router};
use runnev_axum::{Error, Hub, Problem, Sse, Start, Stream, Subscribe};
use runnev_store_sqlite::SqliteStore;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

use login::{Sessions, User, UserName};

#[derive(Clone)]
struct App {
    hub: Hub,
    sessions: Sessions,
}

impl App {
    fn inbox(&self, name: &UserName) -> Result<Stream, Error> {
        self.hub.stream(format!("inbox:{name}"))
    }
}

/// The stream's name comes from the session, so nobody can ask for another user's.
async fn inbox(user: User, State(app): State<App>, request: Subscribe) -> Result<Sse, Problem> {
    request
        .to(app.inbox(&user.name)?)
        .start(Start::Last(50)) // For a new page. One that reconnects goes on where it was.
        .until(user.logged_out())
        .await
}

#[derive(Deserialize)]
struct Draft {
    to: UserName,
    text: String,
}

#[derive(Serialize)]
struct Message {
    from: UserName,
    text: String,
}

async fn send(
    user: User,
    State(app): State<App>,
    Json(draft): Json<Draft>,
) -> Result<StatusCode, Problem> {
    let message = Message {
        from: user.name,
        text: draft.text,
    };
    app.inbox(&draft.to)?.publish([message]).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let hub = Hub::new(SqliteStore::open("axum-app.db").await?);
    let script = (
        [("content-type", "text/javascript")],
        include_str!("page.js"),
    );
    let app = Router::new()
        .route("/", get(Html(include_str!("page.html"))))
        .route("/page.js", get(script))
        .route(
            "/session",
            get(login::name).post(login::log_in).delete(login::log_out),
        )
        .route("/inbox", get(inbox))
        .route("/messages", post(send))
        .with_state(App {
            hub: hub.clone(),
            sessions: Sessions::default(),
        });

    let address = env::var("RUNNEV_LISTEN").unwrap_or("127.0.0.1:8080".into());
    let listener = TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(runnev_axum::serve(listener, app, &hub).await?)
}
