//! VCF Zarr: region search, reductions of genotypes, and text output.
//!
//! [`Calls`] reads genotypes into a reducer, which never sees more than a window at a time. They
//! reach it as bit planes, 64 alleles to a word: as Blosc stored them, or else packed from plain
//! values. Rows with alleles above 127, and very high ploidies, reach it call by call.

// The kernels must be inlined into the functions that enable AVX2 and AVX-512.
#![allow(clippy::inline_always)]

mod calls;
mod counters;
mod dosage;
mod hwe;
mod impute;
mod intervals;
mod layout;
mod number;
mod planes;
mod reduce;
mod regions;
mod row;
mod samples;
mod sink;
pub mod text;
mod threshold;
mod variants;
mod word;

pub use calls::{Calls, VariantStats};
pub use hwe::hardy_weinberg;
pub use impute::impute_means;
pub use intervals::Intervals;
pub use layout::Picks;
pub use regions::{Region, RegionParser};
pub use threshold::Threshold;

/// An integer that isn't known.
const MISSING: i32 = -1;
/// An integer that only pads a list.
const FILL: i32 = -2;
