//! A live table of orders for htmx, with the whole protocol at `/v1` too, all under `Compress`.

use std::env;

use actix_web::middleware::Compress;
use actix_web::{App, HttpResponse, HttpServer, web};
use html_escape::encode_text;
use runnev_actix::access::{Grant, Key, Keys};
use runnev_actix::{Api, Event, Format, Hub, Item, Message, Problem, Sse, Start, Subscribe};
use runnev_store_sqlite::SqliteStore;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
struct Order {
    customer: String,
    item: String,
    quantity: u32,
}

async fn place(hub: web::Data<Hub>, order: web::Form<Order>) -> Result<HttpResponse, Problem> {
    hub.stream("orders")?.publish([order.into_inner()]).await?;
    Ok(HttpResponse::NoContent().finish())
}

async fn rows(hub: web::Data<Hub>, request: Subscribe) -> Result<Sse, Problem> {
    request
        .to(hub.stream("orders")?)
        .start(Start::Last(50))
        .format(Format::Events)
        .control()
        .render(|item| match item {
            Item::Event(event) => Some(Message::new(row(event)).event("order")),
            // The table starts over. After a proxy's 502, htmx connects without `Last-Event-ID`
            // and would otherwise show its rows twice.
            Item::Position(_) | Item::Gap(_) => Some(Message::new("").event("reset")),
            _ => None,
        })
        .await
}

/// Runnev keeps any text from forging an SSE frame. Escaping it as HTML is up to the app.
fn row(event: &Event) -> String {
    let cells = match event.parse::<Order>() {
        Ok(order) => format!(
            "<td>{}</td><td>{}</td><td>{}</td>",
            encode_text(&order.customer),
            encode_text(&order.item),
            order.quantity,
        ),
        // Any JSON can be published through /v1.
        Err(error) => format!("<td colspan=3>{}</td>", encode_text(&error.to_string())),
    };
    format!("<tr><td>{}</td>{cells}</tr>", event.ts())
}

async fn page() -> web::Html {
    web::Html::new(include_str!("page.html"))
}

/// A variable that is blank counts as not set.
fn variable(name: &str) -> Option<String> {
    let value = env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let store = variable("RUNNEV_STORE").unwrap_or("sqlite:actix-app.db".into());
    let path = store
        .strip_prefix("sqlite://")
        .or(store.strip_prefix("sqlite:"))
        .filter(|path| !path.contains('?'))
        .ok_or("RUNNEV_STORE must be sqlite:PATH, with no `?`")?;
    let key = variable("RUNNEV_API_KEY").unwrap_or_else(|| {
        let key = format!("{:032x}", rand::random::<u128>());
        println!("RUNNEV_API_KEY is not set; the key for this run is {key}");
        key
    });

    // One hub for all workers, so it is made outside their closure.
    let hub = Hub::new(SqliteStore::open(path).await?);
    let api = Api::new(hub.clone(), Keys::new([Key::new(key, Grant::all())]));
    let server = HttpServer::new(move || {
        App::new()
            .wrap(Compress::default())
            .app_data(web::Data::new(api.hub().clone()))
            .route("/", web::get().to(page))
            .route("/orders", web::post().to(place))
            .route("/orders/rows", web::get().to(rows))
            .service(web::scope("/v1").service(runnev_actix::router(api.clone())))
    })
    .bind(variable("RUNNEV_LISTEN").unwrap_or("127.0.0.1:8080".into()))?;

    for address in server.addrs() {
        println!("listening on http://{address}");
    }
    Ok(runnev_actix::serve(server, &hub).await?)
}
