//! For each app: what does it run, how do we know, and has that been proved?

mod debt;
mod wellness;

pub use self::debt::Account;
