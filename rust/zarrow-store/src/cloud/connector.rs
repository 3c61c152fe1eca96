//! Carries `object_store`'s requests over our own transport.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::BodyExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientOptions, RetryConfig};
use url::Url;

use crate::net::fault::Fault;
use crate::net::transport::{Request, Transport};
use crate::{Options, Result, error};

/// Attached to a request that is only to be signed, and left here unsent.
#[derive(Clone, Default)]
pub struct Unsent(pub Arc<OnceLock<Request>>);

#[derive(Clone)]
pub struct Connector {
    pub transport: Arc<Transport>,
    /// Whether refusals go back as answers for a credential provider to judge. They then never
    /// pass for a verdict on an object.
    for_credentials: bool,
}

impl Connector {
    pub fn for_objects(transport: Arc<Transport>) -> Self {
        Self {
            transport,
            for_credentials: false,
        }
    }

    /// For a token service. It gets none of the user's headers.
    pub fn for_credentials(options: &Options) -> Result<Self> {
        let options = Options {
            headers: Vec::new(),
            ..options.clone()
        };
        Ok(Self {
            transport: Arc::new(Transport::new(&options, Arc::default())?),
            for_credentials: true,
        })
    }

    /// For the metadata service of this machine, which is near or not there at all.
    pub fn for_instance() -> Result<Self> {
        let mut options = Options {
            timeout: Duration::from_secs(5),
            retries: 1,
            ..Options::default()
        };
        options.connection.bypass_proxies = true;
        Self::for_credentials(&options)
    }

    /// The transport does the retrying.
    pub fn no_retries() -> RetryConfig {
        RetryConfig {
            max_retries: 0,
            ..RetryConfig::default()
        }
    }

    /// The user's headers, for `object_store` to sign.
    pub fn client_options(&self) -> ClientOptions {
        ClientOptions::new().with_default_headers(self.transport.headers.clone())
    }

    async fn carry(&self, request: HttpRequest) -> Result<HttpResponse, Fault> {
        let (parts, body) = request.into_parts();
        let url = Url::parse(&parts.uri.to_string())
            .map_err(|cause| error!(Value, "the endpoint isn't a URL: {cause}"))?;
        let body = body
            .collect()
            .await
            .map_err(|cause| error!(Internal, "{cause}"))?
            .to_bytes();
        let request = Request {
            method: parts.method,
            url,
            headers: parts.headers,
            body,
            knows_regions: true,
        };
        if let Some(Unsent(slot)) = parts.extensions.get() {
            slot.get_or_init(|| request);
            return Err(Fault::Broken(String::new()));
        }
        let (status, headers, body) = match self.transport.exchange(&request).await {
            Ok((response, body)) => (response.status(), response.headers().clone(), body),
            Err(Fault::Refused(refusal)) if self.for_credentials => (
                refusal.status,
                reqwest::header::HeaderMap::new(),
                refusal.code.unwrap_or_default().into(),
            ),
            Err(fault) => return Err(fault),
        };
        let mut response = HttpResponse::new(body.into());
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        Ok(response)
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connector")
    }
}

#[async_trait]
impl HttpService for Connector {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.carry(request)
            .await
            .map_err(|fault| HttpError::new(HttpErrorKind::Unknown, fault))
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
