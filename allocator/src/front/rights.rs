//! What the holder of a client certificate may do, and where.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanista_api::manifest;
use lanista_api::syntax::{self, quoted};
use lanista_serve::{ClientCertificate, Reloading, read_file};
use serde::Deserialize;

/// A certificate with the DNS name `NS` and this, or an authority's file so named, is confined to the namespace `NS`.
const CONFINES: &str = ".namespace.lanista.dev";
/// The chart's authority, which vouches only for certificates that are confined.
const OF_NAMESPACES: &str = "lanista-namespaces";
const EVERY_NAMESPACE: &str = "*";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verb {
    Allocate,
    List,
    Release,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Place<'a> {
    Namespace(&'a str),
    EveryNamespace,
    /// For what belongs to no namespace.
    AnyNamespace,
}

/// A field that is left out narrows nothing.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "{namespaces: [...], verbs: [...]}")]
struct Grant {
    namespaces: BTreeSet<String>,
    verbs: Vec<Verb>,
}

impl Default for Grant {
    fn default() -> Self {
        Self { namespaces: [EVERY_NAMESPACE.into()].into(), verbs: vec![Verb::Allocate, Verb::List, Verb::Release] }
    }
}

impl Grant {
    fn allows(&self, verb: Verb, place: Place<'_>) -> bool {
        let is_there = match place {
            Place::Namespace(namespace) => self.namespaces.contains(namespace),
            Place::EveryNamespace => false,
            Place::AnyNamespace => !self.namespaces.is_empty(),
        };
        self.verbs.contains(&verb) && (is_there || self.namespaces.contains(EVERY_NAMESPACE))
    }
}

type Grants = BTreeMap<String, Grant>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RightsError {
    #[error(transparent)]
    Read(#[from] lanista_serve::Error),
    #[error("{}:{line}: {fault}", path.display())]
    Invalid { path: PathBuf, line: usize, fault: String },
}

/// Narrows clients by name. The default narrows none.
#[derive(Clone, Debug, Default)]
pub struct ClientRights(Option<Arc<Reloading<Grants>>>);

impl ClientRights {
    /// Follows a YAML file. While it is bad or gone, its last good version holds.
    pub fn file(path: &Path) -> Result<Self, RightsError> {
        let (read, named) = (path.to_owned(), path.to_owned());
        let parse = move |text: &Vec<u8>, before: Option<&Grants>| {
            let grants = parse(&named, text)?;
            for name in before.into_iter().flat_map(Grants::keys).filter(|name| !grants.contains_key(*name)) {
                tracing::warn!(?name, "--client-rights no longer names this client, which so has every right");
            }
            Ok::<_, RightsError>(grants)
        };
        let grants = Reloading::files(path, move || Ok(read_file(&read)?), parse)?;
        Ok(Self(Some(Arc::new(grants))))
    }

    /// The clients that it narrows.
    pub fn names(&self) -> Vec<String> {
        self.0.iter().flat_map(|grants| Vec::from_iter(grants.get().keys().cloned())).collect()
    }

    /// A certificate for which several files vouch has the rights of each.
    pub(super) fn allow(&self, client: &ClientCertificate, verb: Verb, place: Place<'_>) -> bool {
        let grants = self.0.as_ref().map(|grants| grants.get());
        let own = || client.dns_names.iter().filter_map(|name| name.strip_suffix(CONFINES));
        client.authorities.iter().any(|name| {
            let grant = grants.as_ref().and_then(|grants| grants.get(name));
            let allows_within = |home: &str| match place {
                Place::Namespace(namespace) => namespace == home,
                Place::EveryNamespace => false,
                Place::AnyNamespace => true,
            };
            let is_confined = name == OF_NAMESPACES || own().next().is_some();
            grant.is_none_or(|grant| grant.allows(verb, place))
                && name.strip_suffix(CONFINES).is_none_or(allows_within)
                && (!is_confined || own().any(allows_within))
        })
    }
}

fn parse(path: &Path, text: &[u8]) -> Result<Grants, RightsError> {
    let invalid = |line, fault: String| RightsError::Invalid { path: path.to_owned(), line, fault };
    let documents = manifest::parse(text).map_err(|error| invalid(error.line, error.message))?;
    // A file that is being written is empty for a moment, and must not give everyone every right.
    if documents.is_empty() {
        return Err(invalid(1, "is empty; to narrow no client, write {}".into()));
    }
    let mut grants = Grants::new();
    for document in &documents {
        if let Some((line, key)) = document.repeated_keys().first() {
            return Err(invalid(*line, format!("{} is given twice", quoted(key))));
        }
        for (name, grant) in document.value.as_object().into_iter().flatten() {
            let fault = |fault: String| invalid(document.line_of(name), format!("client {}: {fault}", quoted(name)));
            if name.ends_with(".crt") || name.ends_with(".pem") {
                return Err(fault("a client's name is that of its file, without the ending".into()));
            }
            if !grant.is_object() {
                return Err(fault("must be {namespaces: [...], verbs: [...]}".into()));
            }
            let grant = Grant::deserialize(grant).map_err(|error| fault(error.to_string()))?;
            for namespace in grant.namespaces.iter().filter(|namespace| *namespace != EVERY_NAMESPACE) {
                syntax::dns_label(namespace)
                    .map_err(|rule| fault(format!("namespace {} {rule}", quoted(namespace))))?;
            }
            if grants.insert(name.clone(), grant).is_some() {
                return Err(fault("is given twice".into()));
            }
        }
    }
    Ok(grants)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_has_what_its_files_give_within_what_confines_it() {
        let text = "\u{feff}# Teams\r\nred: {namespaces: [a, b], verbs: [allocate]}\r\nviewer:\r\n  verbs: [list]\r\n";
        let grants = parse(Path::new("rights.yaml"), text.as_bytes()).unwrap();
        let rights = ClientRights(Some(Arc::new(Reloading::fixed(grants))));
        let (of_a, of_c) = ("a.namespace.lanista.dev", "c.namespace.lanista.dev");
        // The files that vouch, the certificate's names; may it allocate in a, b and c, and list everywhere?
        let table: [(&[&str], &[&str], _); 10] = [
            (&["other"], &["matchmaker.example"], [true, true, true, true]),
            (&["red"], &[], [true, true, false, false]),
            (&["viewer"], &[], [false, false, false, true]),
            (&["red", "viewer"], &[], [true, true, false, true]),
            (&["red"], &[of_a, of_c], [true, false, false, false]),
            (&[OF_NAMESPACES], &[of_a], [true, false, false, false]),
            (&[OF_NAMESPACES], &[], [false; 4]),
            (&[OF_NAMESPACES, of_c], &[], [false, false, true, false]),
            (&[of_c], &[of_a], [false; 4]),
            (&[], &[of_a], [false; 4]),
        ];
        let owned = |names: &[&str]| names.iter().map(ToString::to_string).collect();
        for (files, names, expected) in table {
            let client = ClientCertificate { authorities: owned(files), dns_names: owned(names), ..Default::default() };
            let [a, b, c] = ["a", "b", "c"].map(|place| rights.allow(&client, Verb::Allocate, Place::Namespace(place)));
            assert_eq!([a, b, c, rights.allow(&client, Verb::List, Place::EveryNamespace)], expected, "{client:?}");
        }
    }

    #[test]
    fn a_file_that_would_narrow_less_than_it_seems_to_is_refused_with_the_line() {
        for (text, why) in [
            ("# nothing\n", "f:1: is empty"),
            ("a: {}\nb: {namespace: [x]}", "f:2: client \"b\": unknown field `namespace`"),
            ("a: {verbs: [create]}", "expected one of `allocate`, `list`, `release`"),
            ("a: {namespaces: }", "invalid type: null"),
            ("a:", "must be {namespaces"),
            ("a: {namespaces: [team-*]}", "namespace \"team-*\""),
            ("a.crt: {verbs: []}", "without the ending"),
            ("a: {verbs: []}\na: {}", "f:2: \"a\" is given twice"),
        ] {
            let error = parse(Path::new("f"), text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(why), "{text}: {error}");
        }
    }
}
