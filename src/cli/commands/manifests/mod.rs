//! Commands that work on files alone.

mod advice;
pub mod import;
pub mod validate;
