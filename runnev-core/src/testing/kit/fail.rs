//! How a check fails.
//!
//! These macros unwind without running the panic hook, so that a failure is printed only once: by
//! `run`, under the name of the promise.

use std::error::Error;
use std::fmt::Debug;

use crate::testing::FactoryError;

macro_rules! fail {
    ($($message:tt)+) => {
        std::panic::resume_unwind(Box::new(format!($($message)+)))
    };
}

macro_rules! check {
    ($holds:expr, $($message:tt)+) => {
        match $holds {
            true => {}
            false => fail!($($message)+),
        }
    };
}

/// The first value is the store's.
macro_rules! check_eq {
    ($got:expr, $wanted:expr, $($message:tt)+) => {
        match (&$got, &$wanted) {
            (got, wanted) => check!(
                *got == *wanted,
                "{}\nexpected: {}\n     got: {}",
                format_args!($($message)+),
                super::fail::abridged(wanted),
                super::fail::abridged(got),
            ),
        }
    };
}

pub(super) fn or_fail<T>(what: &str, result: Result<T, impl Into<FactoryError>>) -> T {
    result.unwrap_or_else(|error| {
        let error = error.into();
        let causes = std::iter::successors(Some(&*error as &dyn Error), |&error| error.source());
        let causes: Vec<_> = causes.map(ToString::to_string).collect();
        fail!("{what} failed: {}", causes.join(": "))
    })
}

/// The value's `Debug` text, without its middle if it would fill the screen.
pub(super) fn abridged(value: &(impl Debug + ?Sized)) -> String {
    const END: usize = 400;
    let text = format!("{value:?}");
    if text.len() <= 2 * END {
        return text;
    }
    let [first, last] = [END, text.len() - END].map(|at| text.floor_char_boundary(at));
    format!("{} … {}", &text[..first], &text[last..])
}
