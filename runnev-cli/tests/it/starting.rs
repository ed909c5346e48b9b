//! Flags, variables, and what a start prints.

use std::process::Command;

use crate::support::{BINARY, call, call_as, runnev, serve};

#[tokio::test]
async fn a_flag_beats_its_variable_which_beats_the_file() {
    let server = runnev()
        .config("store = 'sqlite:file.db'\nlisten = 'nowhere'")
        .store("sqlite:variable.db")
        .args(["--listen", "localhost:0", "--api-key", "-from-the-flag"]);
    let server = server.start().await;
    assert!(server.address().starts_with("127.0.0.1:"));
    assert!(server.folder().join("variable.db").exists());
    assert!(!server.folder().join("file.db").exists());
    assert_eq!(call(&server, "GET /v1/streams", "").await.0, 401);
    let listing = call_as(&server, "-from-the-flag", "GET /v1/streams", "");
    assert_eq!(listing.await.0, 200);

    let server = runnev().config("store = 'sqlite://file.db'").start().await;
    assert!(server.folder().join("file.db").exists());
}

#[test]
fn help_names_the_variables_and_hides_their_values() {
    let variables = ["STORE", "LISTEN", "API_KEY", "CONFIG"].map(|name| format!("RUNNEV_{name}"));
    let mut command = Command::new(BINARY);
    command.envs(variables.iter().map(|name| (name, "hunter2")));
    let help = command.args(["serve", "--help"]).output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    assert!(variables.iter().all(|name| help.contains(name)), "{help}");
    assert!(!help.contains("hunter2"), "{help}");
}

#[tokio::test]
async fn a_start_that_fails_names_the_cause() {
    let taken = serve("").await;
    for (variable, value, cause) in [
        ("RUNNEV_LISTEN", taken.address(), "in use"),
        ("RUNNEV_LISTEN", "8080", "HOST:PORT"),
        ("RUNNEV_API_KEY", " ", "RUNNEV_API_KEY: it is empty"),
        ("RUNNEV_API_KEY", "two\nlines", "line break"),
        (
            "RUNNEV_CONFIG",
            "missing.toml",
            "\"missing.toml\": No such file",
        ),
        ("RUNNEV_STORE", "runnev.db", "`sqlite:PATH`"),
        ("RUNNEV_STORE", "sqlite:a.db?mode=rwc", "[sqlite]"),
        ("RUNNEV_STORE", "sqlite:missing/a.db", "does not exist"),
    ] {
        let printed = runnev().env(variable, value).refusal().await;
        assert!(printed.contains(cause), "{value}: {printed}");
    }
}
