//! A cookie login with no password, in the place of your own. Runnev needs only two things from it:
//! who the user is, and a future that completes at logout.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::{StatusCode, request::Parts};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::App;

const COOKIE: &str = "session";
const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 60 * 60);

pub(crate) type Sessions = Arc<Mutex<HashMap<String, User>>>;

#[derive(Clone)]
pub(crate) struct User {
    pub(crate) name: UserName,
    logout: CancellationToken,
}

impl User {
    pub(crate) fn logged_out(&self) -> impl Future<Output = ()> + use<> {
        self.logout.clone().cancelled_owned()
    }
}

impl FromRequestParts<App> for User {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Self::Rejection> {
        CookieJar::from_headers(&parts.headers)
            .get(COOKIE)
            .and_then(|cookie| app.sessions.lock().get(cookie.value()).cloned())
            .filter(|user| !user.logout.is_cancelled())
            .ok_or((StatusCode::UNAUTHORIZED, "log in first"))
    }
}

#[derive(Deserialize)]
pub(crate) struct Login {
    name: UserName,
}

pub(crate) async fn log_in(State(app): State<App>, Json(login): Json<Login>) -> CookieJar {
    let id = format!("{:032x}", rand::random::<u128>());
    let logout = CancellationToken::new();
    let user = User {
        name: login.name,
        logout: logout.clone(),
    };
    app.sessions.lock().insert(id.clone(), user);
    let cookie = Cookie::build((COOKIE, id.clone()));
    tokio::spawn(async move {
        let _ = tokio::time::timeout(SESSION_LIFETIME, logout.cancelled()).await;
        logout.cancel();
        app.sessions.lock().remove(&id);
    });
    CookieJar::new().add(cookie.http_only(true).same_site(SameSite::Strict))
}

pub(crate) async fn log_out(user: User, cookies: CookieJar) -> CookieJar {
    user.logout.cancel();
    cookies.remove(COOKIE)
}

pub(crate) async fn name(user: User) -> Json<UserName> {
    Json(user.name)
}

/// Trimmed and in lower case, since case counts in a stream's name.
#[derive(Clone, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub(crate) struct UserName(String);

impl TryFrom<String> for UserName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let name = name.trim().to_lowercase();
        let fits = (1..=32).contains(&name.chars().count());
        if !fits || name.contains(|c: char| c.is_control() || c == '/' || c == '*') {
            return Err("a name has 1 to 32 characters, and no `/` or `*`");
        }
        Ok(Self(name))
    }
}

impl fmt::Display for UserName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
