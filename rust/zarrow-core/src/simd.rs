//! Which vector instructions the kernels may use.

use std::sync::atomic::{AtomicU8, Ordering};

/// Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Portable,
    /// AVX2, BMI2 and POPCNT.
    Avx2,
    /// AVX-512 F, BW, VL and VPOPCNTDQ.
    Avx512,
}

const LEVELS: [Level; 3] = [Level::Portable, Level::Avx2, Level::Avx512];

/// The best level that this processor has and `ZARROW_SIMD` (`off` or `avx2`) allows.
pub fn level() -> Level {
    // No lock, so that a fork can't catch one held.
    static CHOSEN: AtomicU8 = AtomicU8::new(u8::MAX);
    if let Some(level) = LEVELS.get(usize::from(CHOSEN.load(Ordering::Relaxed))) {
        return *level;
    }
    let level = detect().min(match std::env::var("ZARROW_SIMD").as_deref() {
        Ok("off" | "0") => Level::Portable,
        Ok("avx2") => Level::Avx2,
        _ => Level::Avx512,
    });
    CHOSEN.store(level as u8, Ordering::Relaxed);
    level
}

/// Every level that this processor can run, so that tests can compare them.
pub fn supported() -> impl Iterator<Item = Level> {
    LEVELS.into_iter().filter(|level| *level <= detect())
}

fn detect() -> Level {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2") && has!("bmi2") && has!("popcnt") {
            let wide =
                has!("avx512f") && has!("avx512bw") && has!("avx512vl") && has!("avx512vpopcntdq");
            return if wide { Level::Avx512 } else { Level::Avx2 };
        }
    }
    Level::Portable
}
