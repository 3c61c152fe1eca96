//! Everything that speaks HTTP.

mod answer;
mod client;
pub mod fault;
pub mod remote;
mod tls;
pub mod transport;
pub mod web;
mod webdav;
