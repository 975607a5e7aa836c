//! Brings the Secrets and the API server's trust into line with the plan, again and again.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lanista_store::Retry;
use serde_json::{Value, json};

use crate::authority::{Authority, Times, is_anothers, others};
use crate::cluster::{Cluster, Secret};
use crate::plan::{Bundle, Caller, Duty, Install, Leaf, Usage};
use crate::{Error, Plan, x509};

/// The pause after a round grows while nothing changes.
const ROUNDS: Retry = Retry::between_ms(250, 10_000);
/// Names the authority that a caller wants. Helm removes it in the very write by which Agones's chart takes the
/// object back, so a keeper that is still running cannot spoil that chart's `caBundle`.
const INJECT: &str = "lanista.dev/inject-ca-from";
/// Lists the entries of a bundle's Secret that came from the plan.
const GIVEN: &str = "lanista.dev/given-entries";

pub struct Keeper {
    cluster: Cluster,
    install: Install,
    lifetime: Duration,
}

impl Keeper {
    /// `lifetime` is that of a server's certificate, from 10 seconds to 20 years.
    pub fn new(client: kube::Client, Plan(install): Plan, lifetime: Duration) -> Self {
        let lifetime = lifetime.clamp(Duration::from_secs(10), Duration::from_hours(20 * 8760));
        Self { cluster: Cluster::new(client, &install), install, lifetime }
    }

    /// Never returns. After each round, tells `report` whether everything is in place.
    pub async fn run(self, report: impl Fn(bool)) {
        let mut idle = 0u32;
        loop {
            let mut faults = Vec::new();
            for duty in &self.install.authorities {
                faults.extend(self.keep(duty).await.unwrap_or_else(|fault| vec![fault]));
            }
            for fault in &faults {
                tracing::warn!(error = ?fault.to_string(), "cannot keep a certificate; trying again");
            }
            report(faults.is_empty());
            idle = if self.cluster.has_written() { 0 } else { idle.saturating_add(1) };
            tokio::time::sleep(ROUNDS.pause(idle).min(self.lifetime / 10)).await;
        }
    }

    /// An authority is stored before it is published, and published before it signs. One certificate that fails,
    /// as in a namespace that is gone, does not hold up the others.
    async fn keep(&self, duty: &Duty) -> Result<Vec<Error>, Error> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let times = Times { now: now.as_secs().cast_signed(), lifetime: self.lifetime.as_secs().cast_signed() };
        let secret = self.cluster.secret(&self.install.namespace, &duty.secret).await?;
        let authority = Authority::renewed(&secret.data, times)?;
        self.cluster.store(&secret, &authority.data(), None).await?;

        let (mut leaves, mut faults) = (Vec::new(), Vec::new());
        for leaf in &duty.certificates {
            match self.cluster.secret(&leaf.namespace, &leaf.secret).await {
                Ok(secret) => leaves.push((leaf, secret)),
                Err(fault) => faults.push(fault),
            }
        }
        if let Some(bundle) = &duty.bundle {
            self.publish(&authority, bundle, &leaves, times).await?;
        }
        for caller in &duty.callers {
            faults.extend(self.inject(caller, &duty.secret, &authority.bundle(b"", times.now)).await.err());
        }
        for (leaf, secret) in &leaves {
            faults.extend(self.issue(&authority, leaf, secret, duty.bundle.is_some(), times).await.err());
        }
        Ok(faults)
    }

    /// Entries that someone else put in the Secret stay.
    async fn publish(
        &self,
        authority: &Authority,
        bundle: &Bundle,
        leaves: &[(&Leaf, Secret)],
        times: Times,
    ) -> Result<(), Error> {
        let secret = self.cluster.secret(&self.install.namespace, &bundle.secret).await?;
        let mut data = secret.data.clone();
        data.retain(|key, _| secret.object.annotation(GIVEN).split(',').all(|given| given != key));
        data.extend(bundle.others.iter().map(|(key, text)| (key.clone(), text.clone().into())));
        if let Some(key) = &bundle.former_key
            && let Some(left) = data.remove(key).map(|former| others(&former, times.now))
            && !left.is_empty()
        {
            data.insert(key.clone(), left.into());
        }
        // A client's rights go by its name. Copies of a certificate that lacks it are out of reach, so before it is
        // replaced it is published under that name, which gives it the same rights for as long as its authority lasts.
        for (leaf, secret) in leaves.iter().filter(|(leaf, _)| leaf.usage == Usage::Client) {
            let Some(key) = leaf.names.first().map(|name| format!("{name}.crt")) else { continue };
            if data.get(&key).is_some_and(|pem| authority.disowns(pem, &leaf.secret)) {
                data.remove(&key);
            }
            if let Some(pem) = authority.nameless(&secret.data, times.now) {
                data.entry(key).or_insert(pem.into());
            }
        }
        let published = data.entry(bundle.key.clone()).or_default();
        *published = authority.bundle(published, times.now).into();
        let given = Vec::from_iter(bundle.others.keys().map(String::as_str)).join(",");
        self.cluster.store(&secret, &data, Some((GIVEN, &given))).await
    }

    async fn inject(&self, caller: &Caller, authority: &str, bundle: &str) -> Result<(), Error> {
        let caller = self.cluster.caller(caller).await?;
        if caller.annotation(INJECT) != authority {
            return Ok(());
        }
        let seen = &caller.seen;
        let bundle = Value::from(STANDARD.encode(bundle));
        let patch = match seen["webhooks"].as_array() {
            Some(hooks) if hooks.iter().all(|hook| hook["clientConfig"]["caBundle"] == bundle) => return Ok(()),
            Some(hooks) => {
                let mut hooks = hooks.clone();
                hooks.iter_mut().for_each(|hook| hook["clientConfig"]["caBundle"] = bundle.clone());
                json!({ "webhooks": hooks })
            }
            None if !seen["spec"].is_object() || seen["spec"]["caBundle"] == bundle => return Ok(()),
            None => json!({ "spec": { "caBundle": bundle } }),
        };
        self.cluster.patch(&caller, patch).await
    }

    async fn issue(
        &self,
        authority: &Authority,
        leaf: &Leaf,
        secret: &Secret,
        is_public: bool,
        times: Times,
    ) -> Result<(), Error> {
        if is_public && is_anothers(&secret.data, times.now) {
            return Ok(());
        }
        let (names, mut data) = (self.names(leaf).await?, secret.data.clone());
        if !authority.stands_by(&data, &names, times.now) {
            data.extend(authority.sign(&leaf.secret, leaf.usage, &names, times)?);
        }
        if leaf.usage == Usage::Peer {
            data.insert("ca.crt".into(), authority.bundle(b"", times.now).into());
        }
        self.cluster.store(secret, &data, None).await
    }

    async fn names(&self, leaf: &Leaf) -> Result<BTreeSet<String>, Error> {
        let service = match &leaf.load_balancer {
            Some(name) => self.cluster.service(&leaf.namespace, name).await?.seen,
            None => Value::Null,
        };
        let ingress = service["status"]["loadBalancer"]["ingress"].as_array().into_iter();
        let addresses = ingress.flatten().flat_map(|entry| [entry["ip"].as_str(), entry["hostname"].as_str()]);
        Ok(leaf.names.iter().map(String::as_str).chain(addresses.flatten()).map(x509::normal).collect())
    }
}
