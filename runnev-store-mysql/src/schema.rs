//! Brings the database's tables to this release's format.

use runnev_core::store::StoreError;
use runnev_store_sql::{format_defect, misconfigured};

use crate::error::{Failure, NO_SUCH_TABLE};
use crate::pool::Pool;
use crate::rows::column;

/// The SQL that creates the store's tables, for an application that runs its own migrations.
///
/// Run them in order. Each has several statements and is safe to run again, and a release only ever
/// adds entries. They are also the files in this crate's `migrations` folder.
pub const MIGRATIONS: &[&str] = &[include_str!("../migrations/0001_runnev.sql")];

/// Leaves the tables in the current format, or fails.
pub(crate) async fn prepare(pool: &Pool, migrate: bool) -> Result<(), StoreError> {
    let remedy = "run runnev_store_mysql::MIGRATIONS, or let the store do so by connecting \
        without skip_migrations, as a user who may create tables";
    if migrate && let Some(defect) = defect(pool).await? {
        let outcome = run(pool).await;
        outcome.map_err(|failure| failure.explain(&format!("{defect} ({remedy})")))?;
    }
    match defect(pool).await? {
        Some(defect) => Err(misconfigured(format!("{defect}; {remedy}"))),
        None => check_engines(pool).await,
    }
}

async fn defect(pool: &Pool) -> Result<Option<&'static str>, StoreError> {
    let found = match pool.query("SELECT version FROM runnev_format").await {
        Err(failure) if failure.is_one_of(&[NO_SUCH_TABLE]) => None,
        rows => column(rows?)?.pop(),
    };
    format_defect(found.unwrap_or(0), MIGRATIONS.len())
}

async fn run(pool: &Pool) -> Result<(), Failure> {
    let (mut lease, []) = pool.begin(&[]).await?;
    for migration in MIGRATIONS {
        lease.connection()?.script(migration.trim_end()).await?;
    }
    lease.release();
    Ok(())
}

/// Under a lax `sql_mode`, the application's own migration may have got another engine in silence.
async fn check_engines(pool: &Pool) -> Result<(), StoreError> {
    const OTHERS: &str = "SELECT TABLE_NAME FROM information_schema.TABLES
        WHERE TABLE_SCHEMA = DATABASE() AND ENGINE <> 'InnoDB'
        AND TABLE_NAME IN
            ('runnev_streams', 'runnev_batches', 'runnev_keys', 'runnev_hints', 'runnev_outbox')";
    match column::<String>(pool.query(OTHERS).await?)?.pop() {
        None => Ok(()),
        Some(table) => Err(misconfigured(format!(
            "the table {table} does not use InnoDB, so its changes are not atomic; run \
             `ALTER TABLE {table} ENGINE = InnoDB`"
        ))),
    }
}
