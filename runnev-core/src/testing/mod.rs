//! Help for testing hosts and stores.
