//! Filling in missing dosages with their variant's mean.

// Dosages are small whole numbers, and a mean is meant to be rounded to the stored precision.
#![allow(clippy::cast_possible_truncation)]

use half::f16;
use zarrow_store::runtime::Interrupt;

use super::calls::{TASK_BYTES, in_parallel};
use crate::exec::Output;
use crate::{Result, bail};

/// Running sums kept side by side, so that the additions vectorise.
const LANES: usize = 16;
/// The dosages added up in single precision, which is exact for so few.
const BLOCK: usize = 256 * LANES;

/// Replaces the NaNs in each row of `width` dosages with the mean of the row's other values.
/// The dosages are floats of `size` bytes.
///
/// # Errors
/// `Value` for an unknown size, or `Cancelled`.
pub fn impute_means(
    dosages: &mut [u8],
    size: usize,
    width: usize,
    interrupt: Interrupt,
) -> Result<()> {
    let impute_row: fn(&mut [u8]) = match size {
        2 => |row| {
            impute(
                row,
                |b| f16::from_ne_bytes(b).into(),
                |m| f16::from_f64(m).to_ne_bytes(),
            );
        },
        4 => |row| impute(row, f32::from_ne_bytes, |mean| (mean as f32).to_ne_bytes()),
        8 => |row| impute(row, |b| f64::from_ne_bytes(b) as f32, f64::to_ne_bytes),
        _ => bail!(Value, "there is no float of {size} bytes"),
    };
    let row_bytes = size.saturating_mul(width).max(1);
    let rows = dosages.len() / row_bytes;
    // SAFETY: `dosages` is borrowed until `in_parallel` returns, and no task is running after that.
    let out = unsafe { Output::new(dosages.as_mut_ptr(), dosages.len()) };
    in_parallel(rows, TASK_BYTES / row_bytes, interrupt, move |rows| {
        for row in rows {
            // SAFETY: each row belongs to one task.
            impute_row(unsafe { out.slice(row * row_bytes, row_bytes) });
        }
    })
}

fn impute<const N: usize>(
    row: &mut [u8],
    read: impl Fn([u8; N]) -> f32,
    write: impl Fn(f64) -> [u8; N],
) {
    let cells = row.as_chunks_mut::<N>().0;
    // Without an early exit, so that it vectorises.
    if !cells
        .iter()
        .fold(false, |any, cell| any | read(*cell).is_nan())
    {
        return;
    }
    let (mut sum, mut count) = (0.0, 0.0);
    for block in cells.chunks(BLOCK) {
        let known = |cell: &[u8; N]| if read(*cell) > 0.0 { read(*cell) } else { 0.0 };
        let (groups, rest) = block.as_chunks::<LANES>();
        let mut sums = [0.0_f32; LANES];
        for group in groups {
            sums = std::array::from_fn(|lane| sums[lane] + known(&group[lane]));
        }
        sum += sums
            .into_iter()
            .chain(rest.iter().map(known))
            .map(f64::from)
            .sum::<f64>();
        count += f64::from(
            block
                .iter()
                .map(|cell| u32::from(!read(*cell).is_nan()))
                .sum::<u32>(),
        );
    }
    let mean = write(sum / count);
    for cell in cells {
        *cell = if read(*cell).is_nan() { mean } else { *cell };
    }
}
