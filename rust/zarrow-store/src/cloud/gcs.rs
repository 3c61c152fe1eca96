//! Google Cloud Storage, by its XML API.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use object_store::StaticCredentialProvider;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use reqwest::Method;
use serde_json::Value;
use url::Url;

use super::config::{self, Config, in_home, variable};
use super::connector::Connector;
use super::credentials::{Provider, Renewing, instance_role};
use super::{Bucket, Client, Failure};
use crate::location::Location;
use crate::net::transport::{Request, header_value};
use crate::options::parse_flag;
use crate::{Options, Result, bail, error};

const SPELLINGS: &[(&str, Key)] = &[
    ("anon", Key::SkipSignature),
    ("endpoint_url", Key::BaseUrl),
    ("endpoint", Key::BaseUrl),
];
const CREDENTIALS: &[Key] = &[
    Key::ServiceAccount,
    Key::ServiceAccountKey,
    Key::ApplicationCredentials,
    Key::BearerToken,
];

pub struct Gcs {
    bucket: String,
    config: Config<Key>,
    metadata_host: String,
    options: Options,
}

/// What gcsfs's `token` stands for; `None` for the usual search.
fn meaning_of(token: &str) -> Option<(Key, String)> {
    let key = match token {
        "google_default" | "cloud" | "cache" | "" => return None,
        "anon" => return Some((Key::SkipSignature, "true".into())),
        _ if token.starts_with('{') => Key::ServiceAccountKey,
        _ if token.to_ascii_lowercase().ends_with(".json") || PathBuf::from(token).is_file() => {
            Key::ApplicationCredentials
        }
        _ => Key::BearerToken,
    };
    Some((key, token.to_owned()))
}

/// The file that `gcloud auth application-default login` writes.
fn gcloud_login() -> Option<String> {
    let usual = || {
        if cfg!(windows) {
            Some(PathBuf::from(variable("APPDATA")?).join("gcloud"))
        } else {
            in_home(".config/gcloud")
        }
    };
    let path = variable("CLOUDSDK_CONFIG")
        .map(PathBuf::from)
        .or_else(usual)?
        .join("application_default_credentials.json");
    path.is_file().then(|| path.to_string_lossy().into_owned())
}

fn fixed(bearer: &str) -> Provider<GcpCredential> {
    Arc::new(StaticCredentialProvider::new(GcpCredential {
        bearer: bearer.to_owned(),
    }))
}

impl Gcs {
    /// Also adds the header that names the paying project to `options`.
    pub fn new(location: &Location, options: &mut Options) -> Result<Self> {
        let mut config = Config::from_options(options, SPELLINGS);
        config.0.extend(
            options
                .provider
                .get("token")
                .and_then(|token| meaning_of(token)),
        );
        config.fall_back_on(
            Config::from_environment("GOOGLE_", &[("SERVICE_ACCOUNT", Key::ServiceAccount)]),
            CREDENTIALS,
        );
        if !config.has_any(CREDENTIALS) {
            config
                .0
                .extend(gcloud_login().map(|path| (Key::ApplicationCredentials, path)));
        }
        config.check_printable(&[Key::BearerToken])?;
        let emulator = variable("STORAGE_EMULATOR_HOST").map(|host| {
            if host.contains("://") {
                host
            } else {
                format!("http://{host}")
            }
        });
        if let Some(endpoint) = config.0.remove(&Key::BaseUrl).or(emulator) {
            config.0.insert(Key::BaseUrl, config::endpoint(&endpoint)?);
        }
        if let Some(pays) = options.provider.get("requester_pays") {
            let project = match parse_flag(pays) {
                Some(false) => None,
                None => Some(pays.clone()),
                Some(true) => match options
                    .provider
                    .get("project")
                    .cloned()
                    .or_else(|| variable("GOOGLE_CLOUD_PROJECT"))
                {
                    None => bail!(
                        Value,
                        "requester_pays on gs:// needs the storage option 'project'"
                    ),
                    project => project,
                },
            };
            options
                .headers
                .extend(project.map(|project| ("x-goog-user-project".to_owned(), project)));
        }
        let host = ["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"]
            .into_iter()
            .find_map(variable);
        Ok(Self {
            bucket: location.host.clone(),
            config,
            // By address, as looking up its name can take long outside Google's cloud.
            metadata_host: host.unwrap_or_else(|| "169.254.169.254".to_owned()),
            options: options.clone(),
        })
    }

    fn builder(&self, connector: Connector, keys: &[Key]) -> GoogleCloudStorageBuilder {
        let start =
            GoogleCloudStorageBuilder::new().with_client_options(connector.client_options());
        keys.iter()
            .filter_map(|key| Some((*key, self.config.get(*key)?)))
            .fold(start, |builder, (key, value)| {
                builder.with_config(key, value)
            })
            .with_bucket_name(&self.bucket)
            .with_retry(Connector::no_retries())
            .with_http_connector(connector)
    }

    /// `object_store`'s own would first read a login that `CLOUDSDK_CONFIG` has ruled out.
    fn instance_provider(&self) -> Result<Provider<GcpCredential>> {
        let url = format!(
            "http://{}/computeMetadata/v1/instance/service-accounts/default/token",
            self.metadata_host
        );
        let url = Url::parse(&url)
            .map_err(|cause| error!(Value, "GCE_METADATA_HOST isn't valid: {cause}"))?;
        let mut request = Request::new(Method::GET, url);
        request.headers.insert(
            "metadata-flavor",
            header_value("metadata-flavor", "Google")?,
        );
        let connector = Connector::for_instance()?;
        Ok(Renewing::provider(move || {
            let (request, connector) = (request.clone(), connector.clone());
            async move {
                let answer = connector.transport.exchange(&request).await;
                let (_, body) = answer
                    .map_err(|fault| error!(Store, "the metadata service failed: {fault}"))?;
                let token: Value = serde_json::from_slice(&body).unwrap_or_default();
                let bearer = token["access_token"]
                    .as_str()
                    .ok_or_else(|| error!(Store, "the metadata service gave no token"))?;
                let life =
                    Duration::from_secs(token["expires_in"].as_u64().unwrap_or(0).min(86_400));
                Ok((
                    GcpCredential {
                        bearer: bearer.to_owned(),
                    },
                    Some(SystemTime::now() + life),
                ))
            }
        }))
    }

    async fn credentials(&self) -> Result<Option<Provider<GcpCredential>>, Failure> {
        if self.config.flag(Key::SkipSignature)? {
            return Ok(None);
        }
        if let Some(bearer) = self.config.get(Key::BearerToken) {
            return Ok(Some(fixed(bearer)));
        }
        if self.config.has_any(CREDENTIALS) {
            let store = self
                .builder(Connector::for_credentials(&self.options)?, CREDENTIALS)
                .build()?;
            return Ok(Some(Arc::clone(store.credentials())));
        }
        Ok(instance_role(
            &format!("gcs {}", self.metadata_host),
            self.instance_provider()?,
        )
        .await)
    }
}

#[async_trait]
impl Bucket for Gcs {
    async fn connect(&self, connector: Connector) -> Result<Client, Failure> {
        let credentials = self.credentials().await?;
        let is_signed = credentials.is_some();
        // A service account's file may name the endpoint too.
        let keys = [Key::BaseUrl, Key::ServiceAccount, Key::ServiceAccountKey];
        let builder = self.builder(connector, if is_signed { &keys } else { &keys[..1] });
        let store = builder
            .with_credentials(credentials.unwrap_or_else(|| fixed("")))
            .with_skip_signature(!is_signed)
            .build()?;
        Ok(Client {
            store: Arc::new(store),
            is_signed,
        })
    }

    fn identity(&self) -> String {
        format!(
            "{}/{}",
            self.config.get(Key::BaseUrl).unwrap_or("gs:/"),
            self.bucket
        )
    }

    fn secrets(&self) -> Vec<String> {
        self.config.secrets()
    }
}
