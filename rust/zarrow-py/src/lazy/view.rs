//! A source's grid, and views of it.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyRange, PyTuple};
use zarrow_core::buffer::try_vec;
use zarrow_core::plan::{Grid, GridAxis, Mode, Positions, View, ViewAxis};

use super::plan::LazyPlan;
use crate::blocking::blocking;
use crate::errors::OrRaise;
use crate::selection;

/// A shape and its chunk edges.
pub struct Geometry {
    pub shape: Vec<u64>,
    pub grid: Grid,
}

#[derive(FromPyObject)]
enum ChunkLengths {
    Regular(u64),
    Varying(Vec<u64>),
}

#[pyclass(frozen, module = "zarrow._zarrow")]
pub struct LazyGrid(Arc<Geometry>);

#[pymethods]
impl LazyGrid {
    #[new]
    fn new(shape: Vec<u64>, chunks: Vec<ChunkLengths>) -> PyResult<Self> {
        let edges = |lengths| match lengths {
            ChunkLengths::Regular(length) => (length > 0).then_some(GridAxis::Regular(length)),
            ChunkLengths::Varying(lengths) => {
                let stretches = lengths
                    .chunk_by(u64::eq)
                    .map(|same| (same[0], same.len() as u64));
                GridAxis::varying(stretches).map(|(axis, _)| axis)
            }
        };
        match chunks.into_iter().map(edges).collect::<Option<Vec<_>>>() {
            Some(axes) if axes.len() == shape.len() => Ok(Self(Arc::new(Geometry {
                shape,
                grid: Grid { axes },
            }))),
            _ => Err(PyValueError::new_err("the chunks don't fit the shape")),
        }
    }
}

#[derive(FromPyObject)]
enum Axis<'py> {
    Even(Bound<'py, PyRange>),
    Listed(PyReadonlyArray1<'py, i64>),
    Dropped(u64),
}

impl Axis<'_> {
    fn into_core(self) -> PyResult<ViewAxis> {
        Ok(match self {
            Self::Dropped(position) => ViewAxis::Dropped(position),
            Self::Even(range) => ViewAxis::Shown(Positions::even(
                range.getattr("start")?.extract()?,
                range.getattr("step")?.extract()?,
                range.len()?,
            )),
            Self::Listed(array) => {
                let array = array.as_slice()?;
                let mut all = try_vec(array.len()).or_raise()?;
                all.extend(array.iter().map(|position| position.cast_unsigned()));
                ViewAxis::Shown(Positions::Listed(Arc::new(all)))
            }
        })
    }
}

/// A `range`, or an array of int64.
pub fn to_python<'py>(py: Python<'py>, positions: &Positions) -> PyResult<Bound<'py, PyAny>> {
    match *positions {
        Positions::Even { start, step, len } => {
            let stop = i128::from(start) + i128::from(step) * len as i128;
            py.get_type::<PyRange>().call1((start, stop, step))
        }
        Positions::Listed(ref all) => {
            let mut signed = try_vec(all.len()).or_raise()?;
            signed.extend(all.iter().map(|position| position.cast_signed()));
            Ok(PyArray1::from_vec(py, signed).into_any())
        }
    }
}

#[pyclass(frozen, module = "zarrow._zarrow")]
pub struct LazyView {
    geometry: Arc<Geometry>,
    view: View,
}

#[pymethods]
impl LazyView {
    /// Each of `axes` is a `range`, an array of positions, or the one position of a dropped axis.
    #[new]
    fn new(grid: &LazyGrid, axes: Vec<Axis>) -> PyResult<Self> {
        let axes = axes
            .into_iter()
            .map(Axis::into_core)
            .collect::<PyResult<_>>()?;
        let view = View::new(axes, &grid.0.shape).or_raise()?;
        Ok(Self {
            geometry: Arc::clone(&grid.0),
            view,
        })
    }

    /// The axes of an orthogonal view of this view.
    fn narrowed<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
        let py = index.py();
        let outer = selection::resolve(index, &self.view.shape(), Mode::Outer)?;
        let view = blocking(py, |_| self.view.narrowed(&outer))?;
        let axes = view.axes().iter().map(|axis| match axis {
            ViewAxis::Dropped(position) => position.into_bound_py_any(py),
            ViewAxis::Shown(positions) => to_python(py, positions),
        });
        PyTuple::new(py, axes.collect::<PyResult<Vec<_>>>()?)
    }

    fn plan(&self, index: &Bound<'_, PyAny>, mode: &str) -> PyResult<LazyPlan> {
        let mode = selection::mode(mode)?;
        let mut resolved = selection::resolve(index, &self.view.shape(), mode)?;
        blocking(index.py(), |_| {
            resolved.selection = self.view.to_array(&resolved.selection)?;
            LazyPlan::new(Arc::clone(&self.geometry), resolved)
        })
    }
}
