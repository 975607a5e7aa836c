//! Who the API server's front proxy is, and which user it speaks for. The API server publishes both rules in a
//! ConfigMap, which is followed, so that a rotated authority needs no restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::Request;
use futures::StreamExt;
use http::HeaderMap;
use lanista_api::Kind;
use lanista_serve::{Caller, Trust};
use lanista_store::{Change, Scope, SharedStore, follow};
use parking_lot::RwLock;
use serde::Deserialize;

use crate::front::access::User;

const NAMESPACE: &str = "kube-system";
const CONFIG_MAP: &str = "extension-apiserver-authentication";

#[derive(Default)]
struct Rules {
    /// With none, any certificate from the authority is the proxy's.
    allowed_names: Vec<String>,
    username_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

/// Admits nobody until [`FrontProxy::follow`] has read the rules.
#[derive(Clone)]
pub struct FrontProxy {
    trust: Trust,
    rules: Arc<RwLock<Option<Rules>>>,
}

impl Default for FrontProxy {
    fn default() -> Self {
        Self { trust: Trust::nobody(), rules: Arc::default() }
    }
}

#[derive(Debug, thiserror::Error)]
enum RulesError {
    #[error("it names no front proxy yet")]
    Missing,
    #[error("{0} is not a JSON list of strings")]
    NotAList(&'static str),
    #[error("the API server runs without --requestheader-client-ca-file")]
    NoAuthority,
    #[error(transparent)]
    Authority(#[from] lanista_serve::Error),
}

#[derive(Deserialize)]
struct ConfigMap {
    #[serde(default)]
    data: BTreeMap<String, String>,
}

impl FrontProxy {
    /// The authority that signs the proxy's certificate.
    pub fn trust(&self) -> Trust {
        self.trust.clone()
    }

    pub fn is_known(&self) -> bool {
        self.rules.read().is_some()
    }

    /// Never returns. Rules that are bad, or gone, leave the last good ones in force.
    pub async fn follow(self, store: SharedStore) {
        let scope = Scope { namespace: Some(NAMESPACE.into()), name: Some(CONFIG_MAP.into()), ..Scope::default() };
        let mut changes = follow(store, Kind::ConfigMap, scope, |object| serde_json::from_slice::<ConfigMap>(object));
        while let Some(change) = changes.next().await {
            let fault = match change {
                Change::Put(map) => self.adopt(&map.data).err(),
                Change::Listed(_) if !self.is_known() => Some(RulesError::Missing),
                _ => None,
            };
            if let Some(fault) = fault.map(|fault| fault.to_string()) {
                tracing::warn!(?fault, "the aggregated API cannot use ConfigMap {NAMESPACE}/{CONFIG_MAP}");
            }
        }
    }

    fn adopt(&self, data: &BTreeMap<String, String>) -> Result<(), RulesError> {
        let list = |name: &'static str| match data.get(name).filter(|text| !text.is_empty()) {
            Some(text) => serde_json::from_str::<Option<Vec<String>>>(text)
                .map(Option::unwrap_or_default)
                .map_err(|_| RulesError::NotAList(name)),
            None => Ok(Vec::new()),
        };
        let rules = Rules {
            allowed_names: list("requestheader-allowed-names")?,
            username_headers: list("requestheader-username-headers")?,
            uid_headers: list("requestheader-uid-headers")?,
            group_headers: list("requestheader-group-headers")?,
            extra_prefixes: list("requestheader-extra-headers-prefix")?,
        };
        let authority = data.get("requestheader-client-ca-file").ok_or(RulesError::NoAuthority)?;
        let mut current = self.rules.write();
        self.trust.replace(authority.as_bytes())?;
        *current = Some(rules);
        Ok(())
    }

    /// The listener has checked the certificate's authority. This checks its name, and only then reads the headers.
    pub(super) fn user(&self, request: &Request) -> Result<User, &'static str> {
        let rules = self.rules.read();
        let certificate = request.extensions().get::<Caller>().and_then(|caller| caller.certificate.as_deref());
        let name = certificate.map(|certificate| &certificate.common_name);
        let is_proxy = |rules: &&Rules| {
            name.is_some_and(|name| rules.allowed_names.is_empty() || rules.allowed_names.iter().any(|one| one == name))
        };
        let rules = rules.as_ref().filter(is_proxy).ok_or("only the API server's front proxy may call this port")?;
        Ok(rules.read(request.headers()))
    }
}

impl Rules {
    fn read(&self, headers: &HeaderMap) -> User {
        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let all = |names: &[String]| -> Vec<String> {
            names.iter().flat_map(|name| headers.get_all(name)).filter(|value| !value.is_empty()).map(text).collect()
        };
        let first = |names| all(names).into_iter().next().unwrap_or_default();
        let mut extra = BTreeMap::<_, Vec<_>>::new();
        for prefix in self.extra_prefixes.iter().map(|prefix| prefix.to_ascii_lowercase()) {
            for (name, value) in headers {
                if let Some(key) = name.as_str().strip_prefix(&prefix) {
                    let key = percent_encoding::percent_decode_str(key).decode_utf8_lossy().into_owned();
                    extra.entry(key).or_default().push(text(value));
                }
            }
        }
        User {
            user: first(&self.username_headers),
            uid: first(&self.uid_headers),
            groups: all(&self.group_headers),
            extra,
        }
    }
}
