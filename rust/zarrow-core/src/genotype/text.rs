//! Fields as tab-separated text, spelled as in a VCF.

use std::io::Write;

use super::{FILL, MISSING};
use crate::{Result, bail};

/// The bit that a conversion may have set in a NaN.
const QUIET: u64 = 1 << 51;
const FLOAT_MISSING: u64 = 0x7FF0_0000_0000_0001 | QUIET;
const FLOAT_FILL: u64 = 0x7FF0_0000_0000_0002 | QUIET;

/// The values of a column, row by row.
pub enum Values<'a> {
    /// With -1 for missing and -2 for fill.
    Integers(&'a [i64]),
    /// With the NaNs of payload 1 for missing and 2 for fill. Shown to six digits.
    Floats(&'a [f64]),
    /// With `""` for fill.
    Strings(Vec<&'a str>),
    Flags(&'a [bool]),
    /// Computed numbers, shown in full.
    Statistics(&'a [f64]),
    /// Alleles, and whether each call is phased.
    Genotypes(&'a [i32], Option<&'a [bool]>),
    /// Which of the names apply, to be joined by `;`.
    Filters(&'a [bool], Vec<&'a str>),
}

/// One field: a cell for each row, or for each row and sample.
pub struct Column<'a> {
    pub values: Values<'a>,
    /// Values in a cell.
    pub width: usize,
    pub per_sample: bool,
}

/// Formats `rows` lines. Columns keep their order, except that all the per-sample ones come
/// together, sample by sample, where the first of them stands.
///
/// # Errors
/// `Value` if a column doesn't have `rows` rows.
pub fn format_rows(columns: &[Column], rows: usize, samples: usize) -> Result<Vec<u8>> {
    for column in columns {
        let cells = rows.checked_mul(if column.per_sample { samples } else { 1 });
        if !cells.is_some_and(|cells| column.has(cells)) {
            bail!(
                Value,
                "a column doesn't have {rows} rows of {samples} samples"
            );
        }
    }
    let per_sample: Vec<&Column> = columns.iter().filter(|c| c.per_sample).collect();
    let first_per_sample = columns.iter().position(|column| column.per_sample);
    let mut out = Vec::new();
    for row in 0..rows {
        let start = out.len();
        for (index, column) in columns.iter().enumerate() {
            if !column.per_sample {
                column.write(row, &mut out);
            } else if Some(index) == first_per_sample {
                for cell in row * samples..(row + 1) * samples {
                    for column in &per_sample {
                        column.write(cell, &mut out);
                    }
                }
            }
        }
        out.truncate(start.max(out.len().saturating_sub(1)));
        out.push(b'\n');
    }
    Ok(out)
}

impl Column<'_> {
    fn has(&self, cells: usize) -> bool {
        let (len, consistent) = match &self.values {
            Values::Integers(values) => (values.len(), true),
            Values::Floats(values) => (values.len(), true),
            Values::Strings(values) => (values.len(), true),
            Values::Flags(values) => (values.len(), true),
            Values::Statistics(values) => (values.len(), self.width == 1),
            Values::Genotypes(values, phased) => {
                (values.len(), phased.is_none_or(|p| p.len() == cells))
            }
            Values::Filters(values, names) => (values.len(), names.len() == self.width),
        };
        consistent && Some(len) == cells.checked_mul(self.width)
    }

    /// Writes cell number `cell` and a tab.
    #[inline]
    fn write(&self, cell: usize, out: &mut Vec<u8>) {
        let at = cell * self.width..(cell + 1) * self.width;
        let start = out.len();
        match &self.values {
            Values::Integers(values) => list(&values[at], out),
            Values::Floats(values) => list(&values[at], out),
            Values::Strings(values) => list(&values[at], out),
            Values::Flags(values) => out.extend(values[at].contains(&true).then_some(b'1')),
            Values::Statistics(values) => statistic(values[cell], out),
            Values::Genotypes(values, phased) => {
                let phased = phased.is_some_and(|phased| phased[cell]);
                for &allele in values[at].iter().filter(|&&allele| allele != FILL) {
                    if out.len() > start {
                        out.push(if phased { b'|' } else { b'/' });
                    }
                    match allele {
                        ..0 => out.push(b'.'),
                        _ => i64::from(allele).write(out),
                    }
                }
            }
            Values::Filters(values, names) => {
                for (_, name) in values[at].iter().zip(names).filter(|(set, _)| **set) {
                    out.extend((out.len() > start).then_some(b';'));
                    name.write(out);
                }
            }
        }
        if out.len() == start {
            out.push(b'.');
        }
        out.push(b'\t');
    }
}

trait Value {
    fn is_missing(&self) -> bool;
    fn is_fill(&self) -> bool;
    fn write(&self, out: &mut Vec<u8>);
}

/// Writes values joined by commas, without their padding.
fn list<T: Value>(values: &[T], out: &mut Vec<u8>) {
    // Writers mark a field that a record lacks by making every entry missing.
    if values.iter().all(T::is_missing) {
        return;
    }
    let len = values.iter().rposition(|value| !value.is_fill());
    for (index, value) in values[..len.map_or(0, |last| last + 1)].iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        if value.is_missing() {
            out.push(b'.');
        } else {
            value.write(out);
        }
    }
}

impl Value for i64 {
    fn is_missing(&self) -> bool {
        *self == Self::from(MISSING)
    }

    fn is_fill(&self) -> bool {
        *self == Self::from(FILL)
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        match u8::try_from(*self) {
            Ok(small @ ..10) => out.push(b'0' + small),
            Ok(small @ ..100) => out.extend([b'0' + small / 10, b'0' + small % 10]),
            _ => append(out, format_args!("{self}")),
        }
    }
}

impl Value for &str {
    fn is_missing(&self) -> bool {
        *self == "."
    }

    fn is_fill(&self) -> bool {
        self.is_empty()
    }

    fn write(&self, out: &mut Vec<u8>) {
        for byte in self.bytes() {
            match byte {
                // These would break the table. VCF escapes them in the same way.
                b'\t' | b'\n' | b'\r' => append(out, format_args!("%{byte:02X}")),
                _ => out.push(byte),
            }
        }
    }
}

impl Value for f64 {
    fn is_missing(&self) -> bool {
        self.to_bits() | QUIET == FLOAT_MISSING
    }

    fn is_fill(&self) -> bool {
        self.to_bits() | QUIET == FLOAT_FILL
    }

    /// As C's `%g`, but with halves rounded away from zero, which is how bcftools prints them.
    fn write(&self, out: &mut Vec<u8>) {
        if self.is_nan() {
            return out.extend(if self.is_fill() { &b"."[..] } else { b"nan" });
        }
        let nudged = self * (1.0 + 1e-14);
        let scientific = format!("{nudged:.5e}");
        let Some((digits, exponent)) = scientific.split_once('e') else {
            return out.extend(scientific.as_bytes());
        };
        let mut trimmed = |text: &str| {
            let zeros = if text.contains('.') { &['0'][..] } else { &[] };
            out.extend(text.trim_end_matches(zeros).trim_end_matches('.').bytes());
        };
        let exponent: isize = exponent.parse().unwrap_or(0);
        if (-4..6).contains(&exponent) {
            trimmed(&format!("{nudged:.*}", (5 - exponent).unsigned_abs()));
        } else {
            trimmed(digits);
            append(out, format_args!("e{exponent:+03}"));
        }
    }
}

fn statistic(value: f64, out: &mut Vec<u8>) {
    if value.is_nan() {
        out.extend(b"nan");
    } else if value != 0.0 && value.abs() < 1e-4 {
        append(out, format_args!("{value:e}"));
    } else {
        append(out, format_args!("{value}"));
    }
}

fn append(out: &mut Vec<u8>, text: std::fmt::Arguments) {
    // Writing to a vector can't fail.
    let _ = out.write_fmt(text);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_have_six_digits() {
        let values = [0.0, -2.5, 100_000.0, 1e6, 1234.125, 0.000_123_456_78, 1e-5];
        let mut out = Vec::new();
        list(&values, &mut out);
        assert_eq!(out, b"0,-2.5,100000,1e+06,1234.13,0.000123457,1e-05");
    }
}
