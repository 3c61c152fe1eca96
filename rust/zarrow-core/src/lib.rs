//! The zarrow engine: selection → plan → fetch → decode → sink.

pub mod integers;

pub use zarrow_store::{Error, ErrorKind, Result, Store, bail, error};
