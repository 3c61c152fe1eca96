//! Listings of back ends that hold their keys in a sorted map.

use std::collections::BTreeMap;
use std::ops::Bound;

use crate::{Entry, key};

/// What [`crate::Backend::list`] returns, with `describe` making the entry of each file.
pub fn of_map<T>(
    map: &BTreeMap<String, T>,
    prefix: &str,
    recursive: bool,
    describe: impl Fn(&str, &T) -> Entry,
) -> Vec<Entry> {
    let start = key::join(prefix, "");
    let from = |key: &str| map.range::<str, _>((Bound::Included(key), Bound::Unbounded));
    let mut entries = Vec::new();
    let mut rest = from(&start);
    while let Some((path, value)) = rest.next()
        && let Some(below) = path.strip_prefix(&start)
    {
        match below.split_once('/') {
            Some((name, _)) if !recursive => {
                entries.push(Entry::dir(format!("{start}{name}")));
                // '0' follows '/', so this skips the folder's keys.
                rest = from(&format!("{start}{name}0"));
            }
            _ => entries.push(describe(path, value)),
        }
    }
    sort(&mut entries);
    entries
}

pub fn sort(entries: &mut [Entry]) {
    entries.sort_by(|a, b| a.path.cmp(&b.path));
}
