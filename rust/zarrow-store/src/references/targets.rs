//! The files that references point into.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::connect::connect;
use crate::local::Local;
use crate::location::{Location, Protocol, split_scheme};
use crate::stats::Counters;
use crate::{Backend, Options, Result, bail};

/// Where a reference document came from.
pub enum Origin {
    /// Relative paths are looked for in each of these folders in turn.
    Local(Vec<PathBuf>),
    Remote(Location),
}

pub struct Target {
    pub backend: Arc<dyn Backend>,
    pub key: String,
    /// With its secrets left out.
    pub name: String,
}

pub struct Resolver<'a> {
    origin: &'a Origin,
    options: &'a Options,
    counters: &'a Arc<Counters>,
    /// The files of one bucket share its client and its credentials.
    buckets: HashMap<Location, Arc<dyn Backend>>,
}

impl<'a> Resolver<'a> {
    pub fn new(origin: &'a Origin, options: &'a Options, counters: &'a Arc<Counters>) -> Self {
        Self {
            origin,
            options,
            counters,
            buckets: HashMap::new(),
        }
    }

    pub fn resolve(&mut self, url: &str) -> Result<Target> {
        if split_scheme(url).is_none() {
            return self.local(Path::new(url));
        }
        let location = Location::parse(url)?;
        let (backend, key) = match location.protocol {
            Protocol::File => return self.local(&location.file_path()),
            Protocol::Http => (self.connect(&location)?, String::new()),
            _ => {
                let bucket = location.with_path("");
                if !self.buckets.contains_key(&bucket) {
                    self.buckets.insert(bucket.clone(), self.connect(&bucket)?);
                }
                crate::key::check(&location.path)?;
                (Arc::clone(&self.buckets[&bucket]), location.path.clone())
            }
        };
        Ok(Target {
            backend,
            key,
            name: location.name(),
        })
    }

    fn connect(&self, location: &Location) -> Result<Arc<dyn Backend>> {
        // A target that is forbidden or absent is an error either way.
        let mut options = Options {
            forbidden_is_missing: false,
            ..self.options.clone()
        };
        // Someone else's document must not send the user's headers to a server of its choice.
        if let Origin::Remote(origin) = self.origin
            && (&origin.scheme, &origin.host) != (&location.scheme, &location.host)
        {
            options.headers.clear();
        }
        connect(location, &options, Arc::clone(self.counters))
    }

    fn local(&self, path: &Path) -> Result<Target> {
        let Origin::Local(folders) = self.origin else {
            bail!(
                Store,
                "a remote reference file may not name a local file, and this one names {}",
                path.display()
            );
        };
        let places = || folders.iter().map(|folder| folder.join(path));
        let found = places().find(|place| path.is_absolute() || place.exists());
        let path = found
            .or_else(|| places().next())
            .unwrap_or_else(|| path.to_owned());
        let (Some(folder), Some(file)) = (path.parent(), path.file_name()) else {
            bail!(
                Metadata,
                "a reference names {}, which is no file",
                path.display()
            );
        };
        Ok(Target {
            backend: Arc::new(Local::counting(
                folder.to_owned(),
                Arc::clone(self.counters),
            )),
            key: file.to_string_lossy().into_owned(),
            name: path.to_string_lossy().into_owned(),
        })
    }
}
