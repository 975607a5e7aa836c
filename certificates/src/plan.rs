//! What is to be kept. The chart writes this as JSON, and grants the rights to just these objects.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::ApiResource;
use lanista_api::syntax;
use serde::Deserialize;

/// The authorities of an install, and what each signs. Parsed from JSON.
#[derive(Clone, Debug)]
pub struct Plan(pub(crate) Install);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Install {
    /// Where the authorities, their bundles and the load balancer are.
    pub namespace: String,
    /// The Helm release that may later take a Secret over.
    pub release: String,
    pub authorities: Vec<Duty>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Duty {
    /// Holds the authority's keys. No Pod mounts it.
    pub secret: String,
    /// Set for an authority that the world outside relies on.
    pub bundle: Option<Bundle>,
    #[serde(default)]
    pub certificates: Vec<Leaf>,
    #[serde(default)]
    pub callers: Vec<Caller>,
}

/// Where the authority's certificates are published.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Bundle {
    pub secret: String,
    pub key: String,
    /// An entry that our authorities leave, in the write that puts them under `key`.
    pub former_key: Option<String>,
    /// More entries for that Secret. One that leaves the plan leaves the Secret.
    #[serde(default)]
    pub others: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Leaf {
    pub namespace: String,
    pub secret: String,
    pub usage: Usage,
    #[serde(default)]
    pub names: Vec<String>,
    /// A Service whose outside addresses are names too.
    pub load_balancer: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Usage {
    Server,
    /// Lasts as long as an authority, since its copies are out of reach.
    Client,
    /// Both ends. Its Secret also holds the authority, as `ca.crt`.
    Peer,
}

/// An object that tells the API server whom to trust when it calls us.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Caller {
    pub resource: Resource,
    pub name: String,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) enum Resource {
    #[serde(rename = "mutatingwebhookconfigurations")]
    Mutating,
    #[serde(rename = "validatingwebhookconfigurations")]
    Validating,
    #[serde(rename = "apiservices")]
    ApiService,
}

impl Resource {
    pub fn api(self) -> ApiResource {
        match self {
            Self::Mutating => ApiResource::erase::<MutatingWebhookConfiguration>(&()),
            Self::Validating => ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
            Self::ApiService => ApiResource::erase::<APIService>(&()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{} {rule}", syntax::quoted(name))]
    Name { name: String, rule: syntax::SyntaxError },
}

impl std::str::FromStr for Plan {
    type Err = PlanError;

    /// Checks every name that becomes part of a URL.
    fn from_str(text: &str) -> Result<Self, PlanError> {
        let install: Install = serde_json::from_str(text)?;
        let mut names = vec![&install.namespace];
        for duty in &install.authorities {
            names.push(&duty.secret);
            names.extend(duty.bundle.iter().map(|bundle| &bundle.secret));
            names.extend(duty.callers.iter().map(|caller| &caller.name));
            for leaf in &duty.certificates {
                names.extend([&leaf.namespace, &leaf.secret].into_iter().chain(&leaf.load_balancer));
            }
        }
        for name in names {
            syntax::dns_subdomain(name).map_err(|rule| PlanError::Name { name: name.clone(), rule })?;
        }
        Ok(Self(install))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_would_change_a_url_is_refused() {
        let plan = |secret: &str| {
            format!(r#"{{"namespace": "a", "release": "r", "authorities": [{{"secret": "{secret}"}}]}}"#)
                .parse::<Plan>()
        };
        assert!(plan("lanista-peer-ca").is_ok());
        assert!(plan("../pods/x").unwrap_err().to_string().contains("../pods/x"));
    }
}
