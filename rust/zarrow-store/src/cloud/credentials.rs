//! Credentials that expire, and the search for the instance's own.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use futures::future::BoxFuture;
use object_store::CredentialProvider;

use crate::Result;
use crate::process::ForkSafe;

/// How long a machine that is in no cloud waits to learn so.
const INSTANCE_TIMEOUT: Duration = Duration::from_secs(1);
/// How long that lesson is remembered.
const NO_ROLE_MEMORY: Duration = Duration::from_mins(5);

pub type Provider<T> = Arc<dyn CredentialProvider<Credential = T>>;

/// `provider`, if the metadata service at `address` gives it credentials at once.
pub async fn instance_role<T>(address: &str, provider: Provider<T>) -> Option<Provider<T>> {
    static NO_ROLE: ForkSafe<Option<HashMap<String, Instant>>> = ForkSafe::new(None);
    let learnt = NO_ROLE.with(|known| known.get_or_insert_default().get(address).copied());
    if learnt.is_some_and(|learnt| learnt.elapsed() < NO_ROLE_MEMORY) {
        return None;
    }
    if let Ok(Ok(_)) = tokio::time::timeout(INSTANCE_TIMEOUT, provider.get_credential()).await {
        return Some(provider);
    }
    NO_ROLE.with(|known| {
        known
            .get_or_insert_default()
            .insert(address.to_owned(), Instant::now())
    });
    None
}

/// A credential, and when it expires.
pub type Lease<T> = (T, Option<SystemTime>);

/// Keeps a credential, and fetches another once half of its life is over.
pub struct Renewing<T> {
    fetch: Box<dyn Fn() -> BoxFuture<'static, Result<Lease<T>>> + Send + Sync>,
    current: tokio::sync::Mutex<Option<Lease<Arc<T>>>>,
}

impl<T: Send + Sync + 'static> Renewing<T> {
    pub fn provider<F>(fetch: impl Fn() -> F + Send + Sync + 'static) -> Provider<T>
    where
        F: Future<Output = Result<Lease<T>>> + Send + 'static,
    {
        Arc::new(Self {
            fetch: Box::new(move || Box::pin(fetch())),
            current: tokio::sync::Mutex::default(),
        })
    }
}

impl<T> fmt::Debug for Renewing<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Renewing")
    }
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for Renewing<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let mut current = self.current.lock().await;
        let now = SystemTime::now();
        if let Some((credential, renew_at)) = &*current
            && renew_at.is_none_or(|renew_at| now < renew_at)
        {
            return Ok(Arc::clone(credential));
        }
        let (credential, expiry) =
            (self.fetch)()
                .await
                .map_err(|failure| object_store::Error::Generic {
                    store: "credentials",
                    source: Box::new(failure),
                })?;
        let renew_at =
            expiry.map(|expiry| now + expiry.duration_since(now).unwrap_or_default() / 2);
        Ok(Arc::clone(
            &current.insert((Arc::new(credential), renew_at)).0,
        ))
    }
}
