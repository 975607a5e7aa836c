//! The few requests that keeping certificates needs.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1;
use kube::api::{Api, ApiResource, DynamicObject, Patch, PatchParams};
use serde_json::{Map, Value, json};

use crate::Error;
use crate::authority::Data;
use crate::plan::{Caller, Install};

const TIMEOUT: Duration = Duration::from_secs(15);
const MANAGER: &str = "lanista-certificates";

pub(crate) struct Cluster {
    client: kube::Client,
    /// What lets Helm take over a Secret, when a later release gives that certificate in its values.
    ownership: Value,
    has_written: AtomicBool,
}

/// An object as it was read.
pub(crate) struct Object {
    api: Api<DynamicObject>,
    name: String,
    /// Null if there is none.
    pub seen: Value,
}

impl Object {
    pub fn annotation(&self, key: &str) -> &str {
        self.seen["metadata"]["annotations"][key].as_str().unwrap_or_default()
    }

    async fn answer<T>(&self, verb: &'static str, request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
        let object = || format!("{}/{}", self.api.resource_url(), self.name);
        let answer =
            tokio::time::timeout(TIMEOUT, request).await.map_err(|_| Error::Timeout { verb, object: object() })?;
        answer.map_err(|source| Error::Request { verb, object: object(), source: source.into() })
    }
}

pub(crate) struct Secret {
    pub object: Object,
    pub data: Data,
}

impl Cluster {
    pub fn new(client: kube::Client, install: &Install) -> Self {
        let ownership = json!({
            "labels": { "app.kubernetes.io/name": "lanista", "app.kubernetes.io/managed-by": "Helm" },
            "annotations": {
                "meta.helm.sh/release-name": install.release,
                "meta.helm.sh/release-namespace": install.namespace,
            },
        });
        Self { client, ownership, has_written: AtomicBool::new(false) }
    }

    /// Whether anything was written since this was last asked.
    pub fn has_written(&self) -> bool {
        self.has_written.swap(false, Relaxed)
    }

    pub async fn caller(&self, caller: &Caller) -> Result<Object, Error> {
        read(Api::all_with(self.client.clone(), &caller.resource.api()), &caller.name).await
    }

    pub async fn service(&self, namespace: &str, name: &str) -> Result<Object, Error> {
        read(Api::namespaced_with(self.client.clone(), namespace, &ApiResource::erase::<v1::Service>(&())), name).await
    }

    pub async fn secret(&self, namespace: &str, name: &str) -> Result<Secret, Error> {
        let api = Api::namespaced_with(self.client.clone(), namespace, &ApiResource::erase::<v1::Secret>(&()));
        let object = read(api, name).await?;
        let entries = object.seen["data"].as_object().into_iter().flatten();
        let data = entries.filter_map(|(key, text)| Some((key.clone(), STANDARD.decode(text.as_str()?).ok()?)));
        Ok(Secret { data: data.collect(), object })
    }

    /// A merge patch that holds only if the object is still as it was read.
    pub async fn patch(&self, object: &Object, mut patch: Value) -> Result<(), Error> {
        patch["metadata"]["resourceVersion"] = object.seen["metadata"]["resourceVersion"].clone();
        self.write(object, MANAGER, Patch::Merge(patch)).await
    }

    /// Makes a Secret hold just `data`, and carry `annotation`. Writes nothing if it does.
    pub async fn store(&self, secret: &Secret, data: &Data, annotation: Option<(&str, &str)>) -> Result<(), Error> {
        let annotation = annotation.filter(|(key, value)| secret.object.annotation(key) != *value);
        if secret.data == *data && annotation.is_none() {
            return Ok(());
        }
        let mut entries: Map<_, _> = secret.data.keys().map(|key| (key.clone(), Value::Null)).collect();
        entries.extend(data.iter().map(|(key, bytes)| (key.clone(), STANDARD.encode(bytes).into())));
        let mut body = json!({ "data": entries, "metadata": self.ownership });
        if let Some((key, value)) = annotation {
            body["metadata"]["annotations"][key] = value.into();
        }
        if !secret.object.seen.is_null() {
            return self.patch(&secret.object, body).await;
        }
        (body["apiVersion"], body["kind"]) = ("v1".into(), "Secret".into());
        body["metadata"]["name"] = secret.object.name.as_str().into();
        body["type"] = if data.contains_key("tls.key") { "kubernetes.io/tls" } else { "Opaque" }.into();
        // RBAC can hold an apply to a name, unlike a POST. Under a manager that has never written, it conflicts with
        // whatever another process has created meanwhile.
        self.write(&secret.object, &format!("{MANAGER}-{:08x}", fastrand::u32(..)), Patch::Apply(body)).await
    }

    async fn write(&self, object: &Object, manager: &str, patch: Patch<Value>) -> Result<(), Error> {
        object.answer("write", object.api.patch(&object.name, &PatchParams::apply(manager), &patch)).await?;
        tracing::info!(object = format!("{}/{}", object.api.resource_url(), object.name), "wrote certificates");
        self.has_written.store(true, Relaxed);
        Ok(())
    }
}

async fn read(api: Api<DynamicObject>, name: &str) -> Result<Object, Error> {
    let object = Object { api, name: name.into(), seen: Value::Null };
    let seen = json!(object.answer("read", object.api.get_opt(name)).await?);
    Ok(Object { seen, ..object })
}
