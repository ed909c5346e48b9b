//! Checks the database, and brings its tables to this release's format.

use runnev_core::store::{StoreError, StoreErrorKind};

use crate::error::{corrupt, misconfigured};
use crate::pool::Pool;
use crate::rows::column;

/// The SQL that makes the store's tables, for a host that runs its own migrations.
///
/// The first entry makes format 1, and later releases only add entries. Each is one statement,
/// which does nothing where it has run before. They are also the files in this crate's
/// `migrations` folder.
pub const MIGRATIONS: &[&str] = &[include_str!("../migrations/0001_runnev.sql")];

pub(crate) async fn prepare(pool: &Pool, migrate: bool) -> Result<(), StoreError> {
    check_server(pool).await?;
    let mut found = format(pool).await?;
    if migrate && found < MIGRATIONS.len() {
        for migration in MIGRATIONS.iter().skip(found) {
            // A node that waited for the migration's lock must see what the one before it did.
            let script = format!("SET TRANSACTION ISOLATION LEVEL READ COMMITTED;\n{migration}");
            let failed = "cannot make the runnev_ tables (let this role create them, or run \
                          runnev_store_postgres::MIGRATIONS as one that may)";
            let outcome = pool.script(&script).await;
            outcome.map_err(|failure| failure.explain(failed))?;
        }
        found = format(pool).await?;
    }

    let known = MIGRATIONS.len();
    if found > known {
        let message = format!(
            "the runnev_ tables have format {found}, and this release knows formats up to {known}; \
             upgrade Runnev"
        );
        return Err(StoreError::new(StoreErrorKind::NewerFormat, message));
    }
    if found < known {
        return Err(misconfigured(format!(
            "the runnev_ tables are missing or older than format {known}; \
             run runnev_store_postgres::MIGRATIONS, or do not skip migrations"
        )));
    }
    Ok(())
}

/// The tables' format, or 0 without tables.
async fn format(pool: &Pool) -> Result<usize, StoreError> {
    let table = "SELECT 1 WHERE to_regclass('runnev_format') IS NOT NULL";
    if pool.query(table, &[]).await?.is_empty() {
        return Ok(0);
    }
    let rows = pool.query("SELECT version FROM runnev_format", &[]).await?;
    let [row] = rows.as_slice() else {
        return Err(corrupt("runnev_format must have one row"));
    };
    usize::try_from(column::<i32>(row, 0)?).map_err(corrupt)
}

async fn check_server(pool: &Pool) -> Result<(), StoreError> {
    const SETTINGS: &str = "SELECT current_setting('server_encoding'),
        current_setting('transaction_read_only')::boolean, current_setting('fsync')::boolean";
    for row in pool.query(SETTINGS, &[]).await? {
        let encoding: &str = column(&row, 0)?;
        if !matches!(encoding, "UTF8" | "SQL_ASCII") {
            return Err(misconfigured(format!(
                "the database's encoding is {encoding}, which cannot hold every stream's name; \
                 use a database made with ENCODING 'UTF8'"
            )));
        }
        if column(&row, 1)? {
            return Err(misconfigured(
                "the database does not allow writes; connect to the primary",
            ));
        }
        if !column::<bool>(&row, 2)? {
            tracing::warn!("PostgreSQL runs with fsync=off: a power cut can lose answered batches");
        }
    }
    Ok(())
}
