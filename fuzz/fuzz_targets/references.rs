//! A Kerchunk document. Only inline values are read, never a file that it names.

#![no_main]

use std::path::Path;

use libfuzzer_sys::fuzz_target;
use zarrow_fuzz::configure;
use zarrow_store::runtime::NEVER;
use zarrow_store::{ByteRange, Options, Store, key};

fuzz_target!(init: configure(), |json: &[u8]| {
    let Ok(store) = Store::references_from_json(json, Path::new("absent"), &Options::default()) else {
        return;
    };
    store.wait(store.list("", false), NEVER).unwrap();
    for entry in store.wait(store.list("", true), NEVER).unwrap() {
        key::check(&entry.path).unwrap();
        // A listing has an ETag for inline values alone.
        if entry.etag.is_some() {
            let value = store.wait(store.read(&entry.path, ByteRange::All), NEVER).unwrap();
            assert_eq!(entry.size, Some(value.bytes.len() as u64));
        }
    }
});
