//! Throwaway Redis servers and clusters.
