//! S3, Google Cloud Storage and Azure, through `object_store`.
//!
//! It signs every request, and writes and lists. The answer to a read is handled by
//! [`crate::net::remote`], which copes with gzip, ignored ranges and bodies of unknown length.

#[cfg(feature = "s3")]
mod aws_profile;
#[cfg(feature = "azure")]
pub mod azure;
mod config;
mod connector;
mod credentials;
#[cfg(feature = "gcs")]
pub mod gcs;
#[cfg(feature = "s3")]
pub mod s3;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::future::BoxFuture;
use object_store::path::Path;
use object_store::{
    Attribute, GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt, PutOptions,
};
use reqwest::Method;

use self::connector::{Connector, Unsent};
use crate::net::fault::{Fault, Refusal};
use crate::net::remote::Service;
use crate::net::transport::{Request, Transport};
use crate::process::PerProcess;
use crate::{ByteRange, Entry, Error, Options, PutMode, Result, error, key};

/// Whether `name` is an option of some provider.
pub fn knows(name: &str) -> bool {
    let verdicts = [
        #[cfg(feature = "s3")]
        name.parse::<object_store::aws::AmazonS3ConfigKey>().is_ok(),
        #[cfg(feature = "gcs")]
        name.parse::<object_store::gcp::GoogleConfigKey>().is_ok(),
        #[cfg(feature = "azure")]
        name.parse::<object_store::azure::AzureConfigKey>().is_ok(),
    ];
    verdicts.contains(&true)
}

#[derive(Clone)]
pub struct Client {
    store: Arc<dyn ObjectStore>,
    is_signed: bool,
}

/// One provider's way to reach a bucket.
#[async_trait]
pub trait Bucket: Send + Sync {
    /// Finds the credentials, and makes a client that sends through `connector`.
    async fn connect(&self, connector: Connector) -> Result<Client, Failure>;

    /// The same text for every way to reach this bucket.
    fn identity(&self) -> String;

    fn secrets(&self) -> Vec<String>;

    fn takes_suffix_ranges(&self) -> bool {
        true
    }

    /// Notes that the bucket is in `region`; `false` if this provider has no regions.
    fn move_to(&self, _region: &str) -> bool {
        false
    }
}

/// Our error or `object_store`'s, which has yet to be cleared of secrets.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

fn causes<'a>(
    failure: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(failure), |failure| failure.source())
}

pub struct Cloud {
    bucket: Box<dyn Bucket>,
    prefix: String,
    content_type: Option<String>,
    transport: Arc<Transport>,
    client: PerProcess<tokio::sync::Mutex<Option<Client>>>,
}

impl Cloud {
    pub fn new(
        bucket: Box<dyn Bucket>,
        prefix: &str,
        options: &Options,
        transport: Arc<Transport>,
    ) -> Result<Self> {
        Ok(Self {
            bucket,
            prefix: key::folder(prefix)?.to_owned(),
            content_type: options.default_content_type.clone(),
            transport,
            client: PerProcess::new(),
        })
    }

    /// The innermost cause, with the secrets left out.
    fn explain(&self, failure: &(dyn std::error::Error + 'static)) -> Error {
        if let Some(ours) = causes(failure).find_map(|cause| cause.downcast_ref::<Error>()) {
            return ours.clone();
        }
        let mut text = crate::net::fault::root_cause(failure);
        // A parser quotes what it can't read, which may be part of a key file.
        if causes(failure).any(<dyn std::error::Error>::is::<serde_json::Error>) {
            text = text.split('"').step_by(2).collect::<Vec<_>>().join("...");
        }
        for secret in self.bucket.secrets() {
            text = text.replace(&secret, "***");
        }
        error!(Store, "{text}")
    }

    fn no_credentials(&self, failure: &(dyn std::error::Error + 'static)) -> Error {
        self.explain(failure)
            .context("can't get credentials (public data opens with anon=True)")
    }

    async fn client(&self) -> Result<Client> {
        let mut client = self.client.get_or_init(Default::default).lock().await;
        if let Some(client) = &*client {
            return Ok(client.clone());
        }
        let connected = self
            .bucket
            .connect(Connector::for_objects(Arc::clone(&self.transport)))
            .await;
        Ok(client
            .insert(connected.map_err(|failure| self.no_credentials(&*failure))?)
            .clone())
    }

    fn object_name(&self, key: &str) -> String {
        key::join(&self.prefix, key)
            .trim_end_matches('/')
            .to_owned()
    }

    /// Runs an operation of `object_store` on `key`, following the bucket to its region.
    async fn run<T>(
        &self,
        key: &str,
        operation: impl Fn(Arc<dyn ObjectStore>, Path) -> BoxFuture<'static, object_store::Result<T>>,
    ) -> Result<T, Fault> {
        // `Path::from` would escape some characters, and so name another object.
        let path = Path::parse(self.object_name(key))
            .map_err(|_| error!(Value, "a key in a bucket can't hold a control character"))?;
        let mut moves = 0;
        loop {
            let failure = match operation(self.client().await?.store, path.clone()).await {
                Ok(done) => return Ok(done),
                Err(failure) => failure,
            };
            let fault = causes(&failure)
                .find_map(|cause| cause.downcast_ref::<Fault>())
                .cloned();
            match fault {
                Some(Fault::Refused(refusal)) if moves < 2 && self.relocate(&refusal).await => {
                    moves += 1;
                }
                Some(fault) => return Err(fault),
                None => return Err(self.explain(&failure).into()),
            }
        }
    }

    /// An object's key in this store; `None` for the marker of the folder `prefix` itself.
    fn key_of(&self, path: &Path, prefix: &str) -> Option<String> {
        let key = path.as_ref().strip_prefix(&key::join(&self.prefix, ""))?;
        (key != prefix && key::check(key).is_ok()).then(|| key.to_owned())
    }

    fn describe(&self, object: ObjectMeta, prefix: &str) -> Option<Entry> {
        Some(Entry {
            etag: object.e_tag,
            last_modified: Some(object.last_modified.into()),
            version: object.version,
            ..Entry::file(self.key_of(&object.location, prefix)?, Some(object.size))
        })
    }
}

fn write_failure(fault: Fault) -> Error {
    match fault.status() {
        Some(403) => error!(
            Store,
            "the write isn't allowed; check the credentials: {fault}"
        ),
        _ => fault.into(),
    }
}

#[async_trait]
impl Service for Cloud {
    async fn request(&self, method: Method, key: &str, range: &ByteRange) -> Result<Request> {
        let unsent = Unsent::default();
        let mut options = GetOptions {
            head: method == Method::HEAD,
            range: match range.clone() {
                ByteRange::All => None,
                ByteRange::Bounded(range) => Some(GetRange::Bounded(range)),
                ByteRange::From(start) => Some(GetRange::Offset(start)),
                ByteRange::Suffix(length) => Some(GetRange::Suffix(length)),
            },
            ..GetOptions::default()
        };
        options.extensions.insert(unsent.clone());
        let signing = self.run(key, |store, path| {
            let options = options.clone();
            Box::pin(async move { Ok(store.get_opts(&path, options).await.err()) })
        });
        match (signing.await?, unsent.0.get()) {
            (_, Some(request)) => Ok(request.clone()),
            (Some(failure), None) => Err(self.no_credentials(&failure)),
            (None, None) => Err(error!(
                Internal,
                "a request was sent that was only to be signed"
            )),
        }
    }

    async fn put(&self, key: &str, bytes: Bytes, mode: PutMode) -> Result<()> {
        let mut options = PutOptions::from(match mode {
            PutMode::Create => object_store::PutMode::Create,
            PutMode::Replace => object_store::PutMode::Overwrite,
        });
        if let Some(content_type) = &self.content_type {
            options
                .attributes
                .insert(Attribute::ContentType, content_type.clone().into());
        }
        let putting = self.run(key, |store, path| {
            let (bytes, options) = (bytes.clone(), options.clone());
            Box::pin(async move { store.put_opts(&path, bytes.into(), options).await })
        });
        match putting.await {
            Ok(_) => Ok(()),
            Err(Fault::Refused(refusal))
                if mode == PutMode::Create
                    && (matches!(refusal.status.as_u16(), 304 | 412)
                        || refusal.has_code(&["BlobAlreadyExists"])) =>
            {
                Err(Error::already_exists())
            }
            Err(fault) => Err(write_failure(fault)),
        }
    }

    async fn delete(&self, key: &str) -> Result<()> {
        let deleting = self.run(key, |store, path| {
            Box::pin(async move {
                match store.delete(&path).await {
                    // Azure's verdict on one blob of a batch.
                    Err(object_store::Error::NotFound { path: missing, .. })
                        if missing == path.as_ref() =>
                    {
                        Ok(())
                    }
                    outcome => outcome,
                }
            })
        });
        match deleting.await {
            Err(Fault::Refused(refusal)) if refusal.is_absent_key() => Ok(()),
            outcome => outcome.map_err(write_failure),
        }
    }

    async fn list(&self, prefix: &str, recursive: bool) -> Result<Vec<Entry>> {
        let listing = self.run(prefix, |store, path| {
            Box::pin(async move {
                if recursive {
                    return Ok((store.list(Some(&path)).try_collect().await?, Vec::new()));
                }
                let listing = store.list_with_delimiter(Some(&path)).await?;
                Ok((listing.objects, listing.common_prefixes))
            })
        });
        let (objects, folders): (Vec<_>, _) = listing.await.map_err(|fault| match fault.status() {
            Some(401 | 403) => error!(Unlistable, "can't list the bucket: {fault}; check the credentials, open members by name, or consolidate the group's metadata"),
            _ => fault.into(),
        })?;
        let mut entries: Vec<_> = objects
            .into_iter()
            .filter_map(|object| self.describe(object, prefix))
            .collect();
        // Consoles and file-system drivers leave an empty object to mark each folder.
        let parents = entries.iter().flat_map(|entry| {
            entry
                .path
                .match_indices('/')
                .map(|(end, _)| &entry.path[..end])
        });
        let marked: HashSet<_> = parents
            .collect::<HashSet<_>>()
            .into_iter()
            .map(str::to_owned)
            .collect();
        entries.retain(|entry| entry.size != Some(0) || !marked.contains(&entry.path));
        entries.extend(
            folders
                .iter()
                .filter_map(|folder| self.key_of(folder, prefix))
                .map(Entry::dir),
        );
        Ok(entries)
    }

    fn identity(&self, key: &str) -> String {
        format!("{}/{}", self.bucket.identity(), self.object_name(key))
    }

    async fn has_credentials(&self) -> bool {
        !self.transport.headers.is_empty()
            || !self.client().await.is_ok_and(|client| !client.is_signed)
    }

    fn takes_suffix_ranges(&self) -> bool {
        self.bucket.takes_suffix_ranges()
    }

    async fn relocate(&self, refusal: &Refusal) -> bool {
        let moved = matches!(refusal.status.as_u16(), 301 | 307 | 400)
            && refusal
                .region
                .as_ref()
                .is_some_and(|region| self.bucket.move_to(region));
        if moved {
            self.client
                .get_or_init(Default::default)
                .lock()
                .await
                .take();
        }
        moved
    }
}
