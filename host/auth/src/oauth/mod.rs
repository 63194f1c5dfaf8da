//! The gateway as an OAuth client of its upstreams.

mod config;
mod credentials;
mod discovery;
mod login;
mod redirect;
mod signed_in;
mod token;

pub use config::OAuthConfig;
pub use credentials::Credentials;
pub use login::Login;
