//! A Blosc frame. The whole-frame decoder, the block-by-block reader and c-blosc must agree.

#![no_main]

use libfuzzer_sys::fuzz_target;
use zarrow_core::codec::{Size, blosc};
use zarrow_fuzz::{LIMIT, bytes_array, configure, read};

/// `frame` must have decoded to `len` bytes, since c-blosc trusts its header.
fn by_c_blosc(frame: &[u8], len: usize) -> Option<Vec<u8>> {
    let mut out = vec![0_u8; len];
    // SAFETY: the length in the header lies within `frame`, and `out` comes with its own.
    let written = unsafe {
        blosc_src::blosc_decompress_ctx(frame.as_ptr().cast(), out.as_mut_ptr().cast(), len, 1)
    };
    (usize::try_from(written) == Ok(len)).then_some(out)
}

fuzz_target!(init: configure(), |frame: &[u8]| {
    let decoded = blosc::decode(frame, Size::AtMost(LIMIT), &|| Ok(())).ok();
    let decoded = decoded.as_deref();
    if let Some(theirs) = decoded.and_then(|ours| by_c_blosc(frame, ours.len())) {
        assert_eq!(decoded, Some(&theirs[..]), "c-blosc decodes it otherwise");
    }
    let claimed = frame.as_chunks().0.get(1).copied().map(u32::from_le_bytes);
    let Some(len) = claimed.map(u64::from).filter(|len| (1..=LIMIT as u64).contains(len)) else {
        return;
    };
    let array = bytes_array(&[len], r#"["bytes", "blosc"]"#, frame, false);
    assert_eq!(read(&array, std::slice::from_ref(&(0..len))).as_deref(), decoded);
    for part in [len / 3..len / 2 + 1, len - 1..len] {
        let values = read(&array, std::slice::from_ref(&part));
        if let Some(decoded) = decoded {
            let [start, end] = [part.start, part.end].map(|at| usize::try_from(at).unwrap());
            assert_eq!(values.as_deref(), Some(&decoded[start..end]));
        }
    }
});
