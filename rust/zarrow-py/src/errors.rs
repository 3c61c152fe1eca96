//! The one place that turns errors into exceptions.

use pyo3::exceptions::{
    PyIndexError, PyMemoryError, PyOverflowError, PySystemExit, PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use zarrow_core::{Error, ErrorKind};

pub fn to_python(error: &Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Index => return PyIndexError::new_err(error.to_string()),
        ErrorKind::Value => return PyValueError::new_err(error.to_string()),
        ErrorKind::Type => return PyTypeError::new_err(error.to_string()),
        ErrorKind::Overflow => return PyOverflowError::new_err(error.to_string()),
        ErrorKind::Memory => return PyMemoryError::new_err(error.to_string()),
        // It ends a daemon thread without a traceback.
        ErrorKind::Cancelled if crate::exit::is_left_behind() => return PySystemExit::new_err(()),
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::AlreadyExists => "AlreadyExistsError",
        ErrorKind::ReadOnly => "ReadOnlyError",
        ErrorKind::Metadata => "MetadataError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::CorruptChunk => "CorruptChunkError",
        ErrorKind::Store | ErrorKind::Forbidden | ErrorKind::Unlistable => "StoreError",
        ErrorKind::Stale => "StaleSourceError",
        ErrorKind::Cancelled | ErrorKind::Internal => "ZarrowError",
    };
    Python::attach(|py| {
        // A signal that is still pending is the real reason for a cancellation.
        if let Err(raised) = py.check_signals() {
            return raised;
        }
        py.import("zarrow.errors")
            .and_then(|errors| {
                errors.call_method1(class, (error.to_string(), error.store(), error.key()))
            })
            .map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// `result.or_raise()?` in a function that returns `PyResult`.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for zarrow_core::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| to_python(&error))
    }
}
