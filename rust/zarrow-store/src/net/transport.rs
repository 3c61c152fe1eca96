//! Sending requests: timeouts, redirects, retries and counting, the same for every server.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, Response, StatusCode};
use url::Url;

use super::client;
use super::fault::{Fault, REGION_HEADER, Refusal, header};
use crate::options::Connection;
use crate::process::PerProcess;
use crate::stats::Counters;
use crate::{Options, Result, error};

const MOST_REDIRECTS: usize = 10;
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(20);
/// An upload's progress can't be seen, so it gets the time that this many bytes a second need.
const SLOWEST_UPLOAD: u64 = 16 << 10;
const REFUSAL_BYTES: usize = 16 << 10;
const DOCUMENT_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Whether the sender signs anew when S3 names another region, rather than being redirected.
    pub knows_regions: bool,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            knows_regions: false,
        }
    }

    /// Points this at `location`. Credentials and the query stay with the server they were for.
    fn redirect(&mut self, location: &str) -> Result<()> {
        let mut next = self
            .url
            .join(location)
            .map_err(|_| error!(Store, "the server redirects to a malformed URL"))?;
        let upgraded = next.host() == self.url.host()
            && next.scheme() == "https"
            && next.port().or(self.url.port()).is_none();
        if next.scheme() != "https" && next.scheme() != self.url.scheme() {
            return Err(error!(
                Store,
                "the server redirects from {} to {}, which is refused",
                self.url.scheme(),
                next.scheme()
            ));
        }
        if next.origin() != self.url.origin() && !upgraded {
            let harmless = [
                header::RANGE,
                header::ACCEPT_ENCODING,
                header::IF_NONE_MATCH,
                header::CONTENT_TYPE,
                header::USER_AGENT,
                HeaderName::from_static("depth"),
            ];
            let kept = harmless
                .into_iter()
                .filter_map(|name| Some((name.clone(), self.headers.remove(name)?)));
            self.headers = kept.collect();
        } else if next.query().is_none() {
            next.set_query(self.url.query());
        }
        self.url = next;
        Ok(())
    }
}

/// A header's value, which the error leaves out.
pub fn header_value(name: &str, value: &str) -> Result<HeaderValue> {
    HeaderValue::from_str(value.trim())
        .map_err(|_| error!(Value, "the value for the header '{name}' isn't valid"))
}

pub struct Transport {
    pub counters: Arc<Counters>,
    /// The user's, for every request.
    pub headers: HeaderMap,
    connection: Connection,
    timeout: Duration,
    retries: u32,
    allow_http: bool,
    /// For `http`, and for `https`.
    clients: [PerProcess<Client>; 2],
}

impl Transport {
    pub fn new(options: &Options, counters: Arc<Counters>) -> Result<Self> {
        let mut headers = HeaderMap::new();
        for (name, value) in &options.headers {
            let parsed = HeaderName::try_from(name)
                .map_err(|_| error!(Value, "a name in the storage option 'headers' isn't valid"))?;
            headers.insert(parsed, header_value(name, value)?);
        }
        Ok(Self {
            counters,
            headers,
            connection: options.connection.clone(),
            timeout: options.timeout,
            retries: options.retries,
            allow_http: options.allow_http,
            clients: Default::default(),
        })
    }

    async fn within<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Fault> {
        match tokio::time::timeout(limit, step).await {
            Ok(outcome) => Ok(outcome?),
            Err(_) => Err(Fault::Broken(format!(
                "timed out: the server was silent for {:?} (the storage option timeout)",
                self.timeout
            ))),
        }
    }

    async fn send_once(&self, request: &Request) -> Result<Response, Fault> {
        let https = request.url.scheme() == "https";
        if !https && !self.allow_http {
            return Err(error!(Value, "the URL is plain http, and allow_http is false").into());
        }
        let client = self.clients[usize::from(https)]
            .get_or_try_init(|| client::shared(&self.connection, https))?;
        let mut outgoing = reqwest::Request::new(request.method.clone(), request.url.clone());
        *outgoing.headers_mut() = request.headers.clone();
        if matches!(request.method, Method::PUT | Method::POST) || !request.body.is_empty() {
            outgoing
                .headers_mut()
                .insert(header::CONTENT_LENGTH, request.body.len().into());
            *outgoing.body_mut() = Some(request.body.clone().into());
        }
        self.counters.request();
        let upload = Duration::from_secs(request.body.len() as u64 / SLOWEST_UPLOAD);
        self.within(self.timeout + upload, client.execute(outgoing))
            .await
    }

    /// One try, with its redirects, up to the headers of a successful answer.
    pub async fn send(&self, mut request: Request) -> Result<Response, Fault> {
        for (name, value) in &self.headers {
            request.headers.entry(name).or_insert_with(|| value.clone());
        }
        // Ranges of a compressed answer would count the wrong bytes.
        request
            .headers
            .entry(header::ACCEPT_ENCODING)
            .or_insert(HeaderValue::from_static("identity"));
        let mut is_folder = false;
        for _ in 0..=MOST_REDIRECTS {
            let mut response = self.send_once(&request).await?;
            let status = response.status();
            // A server adds a slash to a folder's name, then shows its index or refuses to.
            let is_page = header(response.headers(), header::CONTENT_TYPE)
                .is_some_and(|kind| kind.starts_with("text/html"));
            if is_folder
                && is_page
                && matches!(
                    status,
                    StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::FORBIDDEN
                )
            {
                return Err(Fault::Refused(Refusal::new(
                    StatusCode::NOT_FOUND,
                    &HeaderMap::new(),
                    "",
                )));
            }
            if status.is_success() {
                return Ok(response);
            }
            // Reading to the end also frees the connection for the next request.
            let mut body = Vec::new();
            while body.len() < REFUSAL_BYTES {
                match self.next_piece(&mut response).await {
                    Ok(Some(piece)) => body.extend_from_slice(&piece),
                    // What was lost may have told an absent key from a worse failure.
                    Err(fault) if matches!(status.as_u16(), 403 | 404) => return Err(fault),
                    _ => break,
                }
            }
            let headers = response.headers();
            let follows = match status {
                _ if request.knows_regions && headers.contains_key(REGION_HEADER) => false,
                StatusCode::SEE_OTHER => request.method.is_safe(),
                _ => matches!(status.as_u16(), 301 | 302 | 307 | 308),
            };
            match headers.get(header::LOCATION).filter(|_| follows) {
                Some(location) => {
                    let with_slash = format!("{}/", request.url.path());
                    request.redirect(&String::from_utf8_lossy(location.as_bytes()))?;
                    is_folder = matches!(request.method, Method::GET | Method::HEAD)
                        && request.url.path() == with_slash;
                }
                None => {
                    return Err(Fault::Refused(Refusal::new(
                        status,
                        headers,
                        &String::from_utf8_lossy(&body),
                    )));
                }
            }
        }
        Err(error!(
            Store,
            "the server redirects more than {MOST_REDIRECTS} times"
        )
        .into())
    }

    pub async fn next_piece(&self, response: &mut Response) -> Result<Option<Bytes>, Fault> {
        self.within(self.timeout, response.chunk()).await
    }

    /// Sends a request whose answer is a small document, retrying as needed.
    pub async fn exchange(&self, request: &Request) -> Result<(Response, Vec<u8>), Fault> {
        let mut tries = self.tries();
        loop {
            let attempt = async {
                let mut response = self.send(request.clone()).await?;
                let mut body = Vec::new();
                while let Some(piece) = self.next_piece(&mut response).await? {
                    if body.len() > DOCUMENT_BYTES {
                        return Err(error!(
                            Store,
                            "the server's answer is longer than {DOCUMENT_BYTES} bytes"
                        )
                        .into());
                    }
                    body.extend_from_slice(&piece);
                }
                Ok((response, body))
            };
            match attempt.await {
                Err(fault) => tries.back_off(fault).await?,
                answer => return answer,
            }
        }
    }

    pub fn tries(&self) -> Tries<'_> {
        Tries {
            transport: self,
            failed: 0,
        }
    }
}

/// The tries of one operation.
pub struct Tries<'a> {
    transport: &'a Transport,
    pub failed: u32,
}

impl Tries<'_> {
    /// Waits before the next try, or returns the fault if there is to be none.
    pub async fn back_off(&mut self, fault: Fault) -> Result<(), Fault> {
        if !fault.is_transient() {
            return Err(fault);
        }
        if self.failed >= self.transport.retries {
            let retries = if self.failed == 1 { "retry" } else { "retries" };
            return Err(error!(Store, "{fault}; gave up after {} {retries}", self.failed).into());
        }
        // The jitter keeps hundreds of requests from coming back together.
        let mut delay =
            (FIRST_DELAY * (1 << self.failed.min(16))).mul_f64(0.5 + fastrand::f64() / 2.0);
        if let Fault::Refused(Refusal {
            retry_after: Some(asked),
            ..
        }) = fault
        {
            delay = delay.max(asked);
        }
        self.failed += 1;
        self.transport.counters.retry();
        tokio::time::sleep(delay.min(LONGEST_DELAY)).await;
        Ok(())
    }
}
