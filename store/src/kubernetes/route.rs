//! The API server's URLs. Only names that follow Kubernetes's rules get into one, so none can change its shape.

use lanista_api::{Key, Kind, syntax};

use crate::{Part, Scope, StoreError};

pub(super) struct Route {
    pub kind: Kind,
    namespace: Option<String>,
    name: Option<String>,
    part: Part,
    query: Vec<(&'static str, String)>,
}

impl Route {
    pub fn object(kind: Kind, key: &Key, part: Part) -> Result<Self, StoreError> {
        let route = Self::collection(kind, &key.namespace).ok().filter(|_| syntax::dns_subdomain(&key.name).is_ok());
        Ok(Self { name: Some(key.name.clone()), part, ..route.ok_or(StoreError::NotFound)? })
    }

    pub fn collection(kind: Kind, namespace: &str) -> Result<Self, StoreError> {
        Self::scope(kind, &Scope { namespace: kind.is_namespaced().then(|| namespace.into()), ..Scope::default() })
    }

    pub fn scope(kind: Kind, scope: &Scope) -> Result<Self, StoreError> {
        scope.check()?;
        let namespace = scope.namespace.clone().filter(|_| kind.is_namespaced());
        let mut route = Self { kind, namespace, name: None, part: Part::Main, query: Vec::new() };
        if let Some(name) = &scope.name {
            route = route.with("fieldSelector", format!("metadata.name={name}"));
        }
        if !scope.labels.is_empty() {
            let terms: Vec<_> = scope.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
            route = route.with("labelSelector", terms.join(","));
        }
        Ok(route)
    }

    pub fn with(mut self, parameter: &'static str, value: impl ToString) -> Self {
        self.query.push((parameter, value.to_string()));
        self
    }

    pub fn url(&self) -> String {
        let path = self.path(self.namespace.as_deref(), self.name.as_deref()) + "?";
        let start = path.len();
        form_urlencoded::Serializer::for_suffix(path, start).extend_pairs(&self.query).finish()
    }

    /// The path without its names, for a metric's label.
    pub fn template(&self) -> String {
        self.path(self.namespace.as_ref().map(|_| "{namespace}"), self.name.as_ref().map(|_| "{name}"))
    }

    fn path(&self, namespace: Option<&str>, name: Option<&str>) -> String {
        let version = self.kind.api_version();
        let mut parts = vec![if version.contains('/') { "/apis" } else { "/api" }, version];
        parts.extend(namespace.into_iter().flat_map(|namespace| ["namespaces", namespace]));
        parts.push(self.kind.plural());
        parts.extend(name);
        parts.extend((self.part == Part::Status).then_some("status"));
        parts.join("/")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_follow_the_group_and_the_scope() {
        let fleet = Route::object(Kind::Fleet, &Key::new("games", "a.b"), Part::Status).unwrap();
        assert_eq!(fleet.url(), "/apis/agones.dev/v1/namespaces/games/fleets/a.b/status?");
        assert_eq!(fleet.template(), "/apis/agones.dev/v1/namespaces/{namespace}/fleets/{name}/status");
        let scope =
            Scope { namespace: Some("games".into()), labels: vec![("a/b".into(), "c".into())], ..Scope::default() };
        let nodes = Route::scope(Kind::Node, &scope).unwrap().with("continue", "x&y=");
        assert_eq!(nodes.url(), "/api/v1/nodes?labelSelector=a%2Fb%3Dc&continue=x%26y%3D");
    }
}
