//! MiniMax Code has one provider called `minimax`, whose region it guesses. mcode has a preset for each region, and
//! this module leads the old names to the right one.

use std::sync::LazyLock;

use mcode_auth::Vault;
use mcode_config::{Config, MinimaxSource, Paths};
use serde_json::json;

use crate::manage::change;
use crate::{Connection, ResolveError, SetupError, Source};

pub const API_KEY: &str = "minimax_api";
pub const OAUTH: &str = "minimax_oauth";
const GLOBAL: &str = "minimax";
const CHINA: &str = "minimax-cn";
const CHINA_ZONES: [&str; 7] = ["shanghai", "chongqing", "harbin", "urumqi", "kashgar", "beijing", "prc"];

/// The preset of this machine's region: by `MAVIS_REGION`, else by the time zone.
pub fn home() -> &'static str {
    static IN_CHINA: LazyLock<bool> = LazyLock::new(|| match std::env::var("MAVIS_REGION").as_deref() {
        Ok("cn") => true,
        Ok("en") => false,
        _ => {
            let zone = std::env::var_os("TZ").map(Into::into).or_else(|| std::fs::read_link("/etc/localtime").ok());
            let city = zone.as_ref().and_then(|zone| zone.file_name());
            city.is_some_and(|city| CHINA_ZONES.iter().any(|known| city.eq_ignore_ascii_case(known)))
        }
    });
    if *IN_CHINA { CHINA } else { GLOBAL }
}

/// In China `minimax` means the service there, unless the user has set up the global one.
pub(crate) fn meant_by<'a>(provider: &'a str, config: &Config, vault: &Vault) -> &'a str {
    let is_set_up = || Connection::find(config, GLOBAL).is_some_and(|global| global.is_set_up(vault));
    if provider == GLOBAL && home() == CHINA && !is_set_up() { CHINA } else { provider }
}

/// Chooses between the sign-in and the key.
pub async fn use_source(paths: &Paths, source: MinimaxSource) -> Result<(), SetupError> {
    let vault = Vault::read(paths)?;
    change(paths, move |config| {
        let connection = Connection::get(config, API_KEY)?;
        let missing = |fix: &str| Err(ResolveError::NoCredentials(format!("MiniMax has no {fix}")).into());
        match source {
            MinimaxSource::TokenPlan if !connection.is_signed_in(&vault) => {
                let id = &connection.id;
                missing(&match connection.sign_in_methods().is_empty() {
                    true => format!("sign-in without an OAuth client id; give it a key with `mcode login {id}`"),
                    false => format!("sign-in; run `mcode login {id} --device`"),
                })
            }
            MinimaxSource::MinimaxApiKey if matches!(connection.key_source(&vault), Source::Missing) => {
                missing("key; run `mcode provider set-minimax-key`")
            }
            _ => Ok(json!({"minimaxModelSource": source})),
        }
    })
    .await
}
