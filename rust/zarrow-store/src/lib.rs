//! Keys to bytes, with no knowledge of arrays, and the plumbing that every layer above shares.

mod backend;
mod buffer;
mod error;
mod file;
pub mod key;
mod listing;
mod local;
mod memory;
mod open;
pub mod process;
pub mod runtime;
pub mod settings;
mod stats;
mod store;
mod zip;

pub use backend::{
    Admission, Backend, Blob, ByteRange, Entry, EntryKind, Fetched, PutMode, Version,
};
pub use error::{Error, ErrorKind, Result, catch_panic};
pub use open::Access;
pub use stats::Stats;
pub use store::Store;
