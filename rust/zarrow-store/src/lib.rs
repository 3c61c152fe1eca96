//! Keys to bytes, with no knowledge of arrays, and the plumbing that every layer above shares.

mod backend;
mod error;
pub mod process;
pub mod runtime;
pub mod settings;
mod store;

pub use backend::{
    Admission, Backend, Blob, ByteRange, Entry, EntryKind, Fetched, PutMode, Version,
};
pub use error::{Error, ErrorKind, Result, catch_panic};
pub use store::Store;
