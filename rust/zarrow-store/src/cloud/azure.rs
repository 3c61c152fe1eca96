//! Azure Blob Storage.

use std::sync::Arc;

use async_trait::async_trait;
use object_store::azure::{AzureConfigKey as Key, AzureCredential, MicrosoftAzureBuilder};

use super::config::{self, Config, variable};
use super::connector::Connector;
use super::credentials::{Provider, instance_role};
use super::{Bucket, Client, Failure};
use crate::location::Location;
use crate::{Options, Result, bail};

const SPELLINGS: &[(&str, Key)] = &[
    ("anon", Key::SkipSignature),
    ("endpoint_url", Key::Endpoint),
];
const VARIABLES: &[(&str, Key)] = &[
    ("AZURE_STORAGE_ACCOUNT", Key::AccountName),
    ("AZURE_STORAGE_KEY", Key::AccessKey),
    ("AZURE_STORAGE_ANON", Key::SkipSignature),
    ("IDENTITY_ENDPOINT", Key::MsiEndpoint),
];
const CREDENTIALS: &[Key] = &[
    Key::AccessKey,
    Key::SasKey,
    Key::Token,
    Key::ClientSecret,
    Key::FederatedTokenFile,
    Key::FabricSessionToken,
    Key::UseAzureCli,
    Key::CredentialType,
];

pub struct Azure {
    container: String,
    config: Config<Key>,
    options: Options,
}

fn from_connection_string(text: &str) -> Config<Key> {
    let field = |wanted: &str| {
        let mut pairs = text
            .split(';')
            .filter_map(|pair| pair.trim().split_once('='));
        pairs
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
            .map(|(_, value)| value.to_owned())
    };
    let built = || {
        let scheme = field("DefaultEndpointsProtocol").unwrap_or_else(|| "https".to_owned());
        Some(format!(
            "{scheme}://{}.blob.{}",
            field("AccountName")?,
            field("EndpointSuffix")?
        ))
    };
    let endpoint = field("BlobEndpoint").or_else(built);
    let in_endpoint = || {
        Some(
            endpoint
                .as_ref()?
                .split_once("://")?
                .1
                .split_once(".blob.")?
                .0
                .to_owned(),
        )
    };
    let settings = [
        (Key::AccountName, field("AccountName").or_else(in_endpoint)),
        (Key::AccessKey, field("AccountKey")),
        (Key::SasKey, field("SharedAccessSignature")),
        (Key::UseEmulator, field("UseDevelopmentStorage")),
        (Key::Endpoint, endpoint),
    ];
    Config(
        settings
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .collect(),
    )
}

impl Azure {
    pub fn new(location: &Location, options: &Options) -> Result<Self> {
        let mut config = Config::from_options(options, SPELLINGS);
        config.0.extend(
            location
                .query
                .clone()
                .map(|signature| (Key::SasKey, signature)),
        );
        if let Some(text) = options.provider.get("connection_string") {
            config.fall_back_on(from_connection_string(text), CREDENTIALS);
        }
        // container@account.dfs.core.windows.net
        if location.user.is_some() {
            let (account, domain) = location
                .host
                .split_once('.')
                .unwrap_or((&location.host, "blob.core.windows.net"));
            let domain = domain
                .strip_prefix("dfs.")
                .map_or_else(|| domain.to_owned(), |rest| format!("blob.{rest}"));
            config.0.insert(Key::AccountName, account.to_owned());
            // The URL may come from a reference file, and must not steer a token to any host it likes.
            let clouds = [
                "blob.core.windows.net",
                "blob.core.usgovcloudapi.net",
                "blob.core.chinacloudapi.cn",
            ];
            if !config.has_any(&[Key::Endpoint]) && domain != clouds[0] {
                if !clouds.contains(&domain.as_str()) && !domain.ends_with(".fabric.microsoft.com")
                {
                    bail!(
                        Value,
                        "{} isn't an Azure storage host; name it with the storage option endpoint_url",
                        location.host
                    );
                }
                config
                    .0
                    .insert(Key::Endpoint, format!("https://{account}.{domain}"));
            }
        }
        let connection =
            variable("AZURE_STORAGE_CONNECTION_STRING").map(|text| from_connection_string(&text));
        for mut weaker in [
            Some(Config::from_environment("AZURE_", VARIABLES)),
            connection,
        ]
        .into_iter()
        .flatten()
        {
            // Another account's key and address are of no use.
            if let (Some(ours), Some(theirs)) =
                (config.get(Key::AccountName), weaker.get(Key::AccountName))
                && ours != theirs
            {
                weaker
                    .0
                    .retain(|key, _| ![Key::AccessKey, Key::SasKey, Key::Endpoint].contains(key));
            }
            config.fall_back_on(weaker, CREDENTIALS);
        }
        match config.get(Key::AccountName) {
            None if !config.flag(Key::UseEmulator)? => bail!(
                Value,
                "an Azure URL needs the storage option account_name, or AZURE_STORAGE_ACCOUNT_NAME"
            ),
            Some(name)
                if !name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) =>
            {
                bail!(Value, "the Azure account's name isn't valid")
            }
            _ => {}
        }
        config.check_printable(&[Key::Token])?;
        if let Some(endpoint) = config.0.get_mut(&Key::Endpoint) {
            *endpoint = config::endpoint(endpoint)?;
        }
        Ok(Self {
            container: location
                .user
                .clone()
                .unwrap_or_else(|| location.host.clone()),
            config,
            options: options.clone(),
        })
    }

    fn builder(&self, connector: Connector) -> MicrosoftAzureBuilder {
        let start = MicrosoftAzureBuilder::new().with_client_options(connector.client_options());
        let settings = self.config.0.iter();
        settings
            .fold(start, |builder, (key, value)| {
                builder.with_config(*key, value)
            })
            .with_container_name(&self.container)
            .with_retry(Connector::no_retries())
            .with_http_connector(connector)
    }

    async fn credentials(&self) -> Result<Option<Provider<AzureCredential>>, Failure> {
        let found_with = |connector| {
            self.builder(connector)
                .build()
                .map(|store| Arc::clone(store.credentials()))
        };
        if self.config.flag(Key::SkipSignature)? {
            return Ok(None);
        }
        if self.config.has_any(CREDENTIALS) || self.config.flag(Key::UseEmulator)? {
            return Ok(Some(found_with(Connector::for_credentials(
                &self.options,
            )?)?));
        }
        let identity = [
            Key::MsiEndpoint,
            Key::ClientId,
            Key::ObjectId,
            Key::MsiResourceId,
        ]
        .map(|key| self.config.get(key));
        Ok(instance_role(
            &format!("azure {identity:?}"),
            found_with(Connector::for_instance()?)?,
        )
        .await)
    }
}

#[async_trait]
impl Bucket for Azure {
    async fn connect(&self, connector: Connector) -> Result<Client, Failure> {
        let credentials = self.credentials().await?;
        let is_signed = credentials.is_some();
        let unused = || {
            Arc::new(object_store::StaticCredentialProvider::new(
                AzureCredential::SASToken(Vec::new()),
            )) as _
        };
        let builder = self
            .builder(connector)
            .with_credentials(credentials.unwrap_or_else(unused));
        Ok(Client {
            store: Arc::new(builder.with_skip_signature(!is_signed).build()?),
            is_signed,
        })
    }

    fn identity(&self) -> String {
        let usual = || {
            format!(
                "https://{}.blob.core.windows.net",
                self.config.get(Key::AccountName).unwrap_or("")
            )
        };
        format!(
            "{}/{}",
            self.config
                .get(Key::Endpoint)
                .map_or_else(usual, str::to_owned),
            self.container
        )
    }

    fn secrets(&self) -> Vec<String> {
        self.config.secrets()
    }

    fn takes_suffix_ranges(&self) -> bool {
        false
    }
}
