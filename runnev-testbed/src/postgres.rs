//! Throwaway PostgreSQL and PgBouncer servers.
