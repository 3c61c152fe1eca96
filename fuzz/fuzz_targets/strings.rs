//! A chunk of variable-length values. What is accepted must encode back to the same bytes.

#![no_main]

use libfuzzer_sys::fuzz_target;
use zarrow_core::codec::Items;

fn prefix(number: usize) -> [u8; 4] {
    u32::try_from(number).unwrap().to_le_bytes()
}

fuzz_target!(|chunk: &[u8]| {
    let claimed = chunk.first_chunk().copied().map_or(0, u32::from_le_bytes) as usize;
    assert!(Items::parse(chunk, claimed + 1, false).is_err());
    let as_text = Items::parse(chunk, claimed, true);
    let Ok(items) = Items::parse(chunk, claimed, false) else {
        assert!(as_text.is_err());
        return;
    };
    let values = || (0..items.count()).map(|number| items.get(number));
    let mut encoded = prefix(items.count()).to_vec();
    for value in values() {
        encoded.extend(prefix(value.len()));
        encoded.extend(value);
    }
    assert_eq!(encoded, chunk);
    let is_text = values().all(|value| str::from_utf8(value).is_ok());
    assert_eq!(as_text.is_ok(), is_text);
});
