//! The planner, for lazy arrays whose chunks come from Python.

mod plan;
mod view;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<view::LazyGrid>()?;
    module.add_class::<view::LazyView>()?;
    module.add_class::<plan::LazyPlan>()
}
