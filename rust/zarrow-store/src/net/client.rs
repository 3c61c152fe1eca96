//! This process's connection pools.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use reqwest::{Certificate, Client, NoProxy, Proxy, redirect};

use super::tls;
use crate::options::Connection;
use crate::process::PerProcess;
use crate::{Result, error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Just under the 20 seconds after which S3 closes an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const MOST_POOLS: usize = 32;

/// Everything that goes into a client.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Recipe {
    connection: Connection,
    proxy_variables: Vec<String>,
    bundle: Option<Vec<u8>>,
    /// Loading the system's roots takes tens of milliseconds, which plain HTTP needn't pay.
    needs_tls: bool,
}

impl Recipe {
    fn build(&self) -> Result<Client> {
        // An error only says that another thread was first.
        drop(tls::provider().install_default());
        let settings = &self.connection;
        let mut builder = Client::builder()
            .user_agent(concat!("zarrow/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(settings.connect_timeout.unwrap_or(CONNECT_TIMEOUT))
            .pool_idle_timeout(settings.pool_idle_timeout.unwrap_or(IDLE_TIMEOUT))
            .pool_max_idle_per_host(
                settings
                    .pool_max_idle_per_host
                    .map_or(usize::MAX, |most| most as usize),
            )
            .http2_keep_alive_interval(settings.http2_keep_alive_interval)
            .http2_keep_alive_while_idle(settings.http2_keep_alive_while_idle)
            .http2_max_frame_size(
                settings
                    .http2_max_frame_size
                    .map(|size| size.clamp(1 << 14, (1 << 24) - 1)),
            );
        if let Some(timeout) = settings.http2_keep_alive_timeout {
            builder = builder.http2_keep_alive_timeout(timeout);
        }
        // Many HTTP/1.1 connections move more than one HTTP/2 connection does.
        builder = if settings.http2_only {
            builder.http2_prior_knowledge()
        } else {
            builder.http1_only()
        };
        if settings.bypass_proxies {
            builder = builder.no_proxy();
        } else if let Some(url) = &settings.proxy_url {
            let proxy = Proxy::all(url).map_err(|_| error!(Value, "proxy_url isn't a URL"))?;
            builder = builder.proxy(
                proxy.no_proxy(
                    settings
                        .proxy_excludes
                        .as_deref()
                        .and_then(NoProxy::from_string),
                ),
            );
        }
        let proxy_pem = settings
            .proxy_ca_certificate
            .as_deref()
            .unwrap_or("")
            .as_bytes();
        let proxy_roots = Certificate::from_pem_bundle(proxy_pem)
            .map_err(|_| error!(Value, "proxy_ca_certificate isn't a PEM certificate"))?;
        builder = if settings.allow_invalid_certificates {
            builder.tls_danger_accept_invalid_certs(true)
        } else if let Some(bundle) = &self.bundle {
            builder.tls_backend_preconfigured(tls::trusting(
                &[bundle, &b"\n"[..], proxy_pem].concat(),
                settings.http2_only,
            )?)
        } else if settings.disable_system_certificates || !self.needs_tls {
            builder.tls_certs_only(proxy_roots)
        } else {
            builder.tls_certs_merge(proxy_roots)
        };
        builder.build().map_err(|cause| {
            error!(
                Store,
                "can't set up the HTTP client: {}",
                super::fault::root_cause(&cause)
            )
        })
    }
}

/// A client for `https` URLs or for `http` ones, shared with other stores of the same settings.
pub fn shared(connection: &Connection, https: bool) -> Result<Client> {
    static POOLS: PerProcess<Mutex<HashMap<Recipe, Client>>> = PerProcess::new();
    let variables = [
        "HTTP_PROXY",
        "http_proxy",
        "HTTPS_PROXY",
        "https_proxy",
        "ALL_PROXY",
        "all_proxy",
        "NO_PROXY",
        "no_proxy",
    ];
    let proxy_variables = variables
        .map(|name| std::env::var(name).unwrap_or_default())
        .to_vec();
    let read = |path: &String| {
        std::fs::read(path).map_err(|cause| error!(Value, "can't read ca_bundle {path}: {cause}"))
    };
    let recipe = Recipe {
        needs_tls: https
            || proxy_variables
                .iter()
                .chain(&connection.proxy_url)
                .any(|url| url.starts_with("https:")),
        connection: connection.clone(),
        bundle: connection.ca_bundle.as_ref().map(read).transpose()?,
        proxy_variables,
    };
    let mut pools = POOLS
        .get_or_init(Mutex::default)
        .lock()
        .unwrap_or_else(PoisonError::into_inner);
    if let Some(client) = pools.get(&recipe) {
        return Ok(client.clone());
    }
    if pools.len() >= MOST_POOLS {
        pools.clear();
    }
    let client = recipe.build()?;
    pools.insert(recipe, client.clone());
    Ok(client)
}
