//! Region search, genotype statistics and text output for `zarrow.vcf`.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyBytes;
use zarrow_core::genotype::text::{self, Column, Values};
use zarrow_core::genotype::{self, Calls, Intervals, Picks, RegionParser, Threshold};

use crate::array::PyArray;
use crate::blocking::blocking;
use crate::errors::OrRaise;

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// Regions, ready to be tested against records.
#[pyclass(frozen, module = "zarrow._zarrow")]
struct VcfIntervals(Intervals);

#[pymethods]
impl VcfIntervals {
    /// Each of `files` is a name, its text, and whether that is BED.
    #[new]
    fn new(
        py: Python,
        contigs: Vec<String>,
        texts: Vec<String>,
        files: Vec<(String, PyBackedStr, bool)>,
    ) -> PyResult<Self> {
        blocking(py, |_| {
            let parser = RegionParser::new(contigs.iter().map(String::as_str));
            let mut regions = Vec::new();
            for text in &texts {
                regions.extend(parser.list(text)?);
            }
            for (name, text, bed) in &files {
                let parsed = parser.file(text, *bed);
                regions.extend(parsed.map_err(|error| error.context(format_args!("'{name}'")))?);
            }
            Ok(Self(Intervals::new(&regions, &contigs)))
        })
    }

    fn unknown_contigs(&self) -> Vec<String> {
        self.0.unknown_contigs().to_vec()
    }

    fn overlaps<'py>(
        &self,
        py: Python<'py>,
        contigs: PyReadonlyArray1<i64>,
        starts: PyReadonlyArray1<i64>,
        ends: PyReadonlyArray1<i64>,
    ) -> PyResult<Vector<'py, bool>> {
        let spans = starts.as_slice()?.iter().zip(ends.as_slice()?);
        let records = contigs.as_slice()?.iter().zip(spans);
        let hits = records.map(|(&contig, (&start, &end))| self.0.overlaps(contig, start, end));
        Ok(py.detach(|| hits.collect::<Vec<_>>()).into_pyarray(py))
    }
}

#[derive(FromPyObject)]
enum Positions<'py> {
    List(PyReadonlyArray1<'py, i64>),
    /// The first, and how many.
    Range(u64, usize),
}

impl Positions<'_> {
    fn picks(&self) -> PyResult<Picks> {
        Ok(match self {
            Self::List(list) => Picks::list(list.as_slice()?.iter().map(|p| p.cast_unsigned())),
            Self::Range(start, len) => Picks::range(*start, *len),
        })
    }
}

/// Chosen genotypes of one store.
#[pyclass(frozen, module = "zarrow._zarrow")]
struct VcfCalls(Calls);

#[pymethods]
impl VcfCalls {
    #[new]
    fn new(
        genotypes: PyRef<PyArray>,
        variants: Positions,
        samples: Positions,
        thresholds: Vec<(PyRef<PyArray>, f64)>,
    ) -> PyResult<Self> {
        let thresholds = thresholds
            .iter()
            .map(|(array, least)| Threshold::new(array.inner.clone(), *least).or_raise())
            .collect::<PyResult<_>>()?;
        let calls = Calls::new(
            genotypes.inner.clone(),
            variants.picks()?,
            samples.picks()?,
            thresholds,
        );
        calls.map(Self).or_raise()
    }

    fn allele_counts<'py>(
        &self,
        py: Python<'py>,
        alleles: usize,
    ) -> PyResult<(Vector<'py, i64>, u64)> {
        let (counts, unlisted) =
            blocking(py, |interrupt| self.0.allele_counts(alleles, interrupt))?;
        Ok((signed(py, counts), unlisted))
    }

    fn variant_stats<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Vector<'py, i64>, Vector<'py, f64>)> {
        let stats = blocking(py, |interrupt| self.0.variant_stats(interrupt))?;
        Ok((
            signed(py, stats.counts.into_flattened()),
            stats.p_hwe.into_pyarray(py),
        ))
    }

    fn sample_stats<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, i64>> {
        Ok(signed(
            py,
            blocking(py, |interrupt| self.0.sample_stats(interrupt))?,
        ))
    }

    fn af_dist(&self, py: Python) -> PyResult<[u64; 10]> {
        blocking(py, |interrupt| self.0.af_dist(interrupt))
    }

    fn dosage(
        &self,
        py: Python,
        allele: Option<usize>,
        codes: &[u8],
        size: usize,
        mut out: PyReadwriteArray1<u8>,
    ) -> PyResult<()> {
        let out = out.as_slice_mut()?;
        blocking(py, |interrupt| {
            self.0.dosage(allele, (codes, size), out, interrupt)
        })
    }

    fn apply_thresholds(&self, py: Python, mut values: PyReadwriteArray1<u8>) -> PyResult<()> {
        let values = values.as_slice_mut()?;
        blocking(py, |interrupt| self.0.apply_thresholds(values, interrupt))
    }
}

fn signed(py: Python<'_>, counts: Vec<u64>) -> Vector<'_, i64> {
    let counts: Vec<i64> = counts.into_iter().map(u64::cast_signed).collect();
    counts.into_pyarray(py)
}

#[pyfunction]
fn vcf_impute_means(
    py: Python,
    mut dosages: PyReadwriteArray1<u8>,
    size: usize,
    width: usize,
) -> PyResult<()> {
    let dosages = dosages.as_slice_mut()?;
    blocking(py, |interrupt| {
        genotype::impute_means(dosages, size, width, interrupt)
    })
}

/// The Python objects that a column's [`Values`] borrow from.
enum Held<'py> {
    Integers(PyReadonlyArray1<'py, i64>),
    Floats(PyReadonlyArray1<'py, f64>),
    Statistics(PyReadonlyArray1<'py, f64>),
    Strings(Vec<PyBackedStr>),
    Flags(PyReadonlyArray1<'py, bool>),
    Genotypes(
        PyReadonlyArray1<'py, i32>,
        Option<PyReadonlyArray1<'py, bool>>,
    ),
    Filters(PyReadonlyArray1<'py, bool>, Vec<PyBackedStr>),
}

impl<'py> Held<'py> {
    fn new(kind: &str, values: &Bound<'py, PyAny>, extra: &Bound<'py, PyAny>) -> PyResult<Self> {
        Ok(match kind {
            "integers" => Self::Integers(values.extract()?),
            "floats" => Self::Floats(values.extract()?),
            "statistics" => Self::Statistics(values.extract()?),
            "strings" => Self::Strings(values.extract()?),
            "flags" => Self::Flags(values.extract()?),
            "genotypes" => Self::Genotypes(values.extract()?, extra.extract()?),
            "filters" => Self::Filters(values.extract()?, extra.extract()?),
            _ => return Err(PyValueError::new_err(format!("no column is of '{kind}'"))),
        })
    }

    fn values(&self) -> PyResult<Values<'_>> {
        fn borrowed(texts: &[PyBackedStr]) -> Vec<&str> {
            texts.iter().map(|text| &**text).collect()
        }
        Ok(match self {
            Self::Integers(values) => Values::Integers(values.as_slice()?),
            Self::Floats(values) => Values::Floats(values.as_slice()?),
            Self::Statistics(values) => Values::Statistics(values.as_slice()?),
            Self::Strings(values) => Values::Strings(borrowed(values)),
            Self::Flags(values) => Values::Flags(values.as_slice()?),
            Self::Genotypes(values, phased) => {
                let phased = phased
                    .as_ref()
                    .map(PyReadonlyArray1::as_slice)
                    .transpose()?;
                Values::Genotypes(values.as_slice()?, phased)
            }
            Self::Filters(values, names) => Values::Filters(values.as_slice()?, borrowed(names)),
        })
    }
}

/// A kind of [`Held`] and its two objects, the values in a cell, and whether it is per sample.
type ColumnArgument<'py> = (
    PyBackedStr,
    Bound<'py, PyAny>,
    Bound<'py, PyAny>,
    usize,
    bool,
);

#[pyfunction]
fn vcf_format<'py>(
    py: Python<'py>,
    columns: Vec<ColumnArgument<'py>>,
    rows: usize,
    samples: usize,
) -> PyResult<Bound<'py, PyBytes>> {
    let held = columns
        .iter()
        .map(|(kind, values, extra, ..)| Held::new(kind, values, extra));
    let held: Vec<Held> = held.collect::<PyResult<_>>()?;
    let mut borrowed = Vec::new();
    for (held, &(.., width, per_sample)) in held.iter().zip(&columns) {
        borrowed.push(Column {
            values: held.values()?,
            width,
            per_sample,
        });
    }
    let text = blocking(py, |_| text::format_rows(&borrowed, rows, samples))?;
    Ok(PyBytes::new(py, &text))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<VcfIntervals>()?;
    module.add_class::<VcfCalls>()?;
    module.add_function(wrap_pyfunction!(vcf_impute_means, module)?)?;
    module.add_function(wrap_pyfunction!(vcf_format, module)?)
}
