//! Asks the API server whether a user may allocate in a namespace, and remembers the answer for a moment.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lanista_api::Kind;
use lanista_store::{SharedStore, StoreError};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::Instant;

pub(super) const GROUP: &str = "allocation.agones.dev";
pub(super) const RESOURCE: &str = "gameserverallocations";

const ALLOWED_FOR: Duration = Duration::from_secs(10);
/// Short, so that a right that was just granted works at once.
const DENIED_FOR: Duration = Duration::from_secs(1);
const REMEMBERED: usize = 4096;

/// The user for whom the proxy speaks, in the shape of a SubjectAccessReview's spec.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct User {
    /// Empty when the API server calls on its own account.
    pub user: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

/// Calls that come while the question is out share its answer.
type Question = (Instant, Arc<OnceCell<Result<bool, StoreError>>>);

pub(super) struct Access {
    store: SharedStore,
    /// By the review's whole text, so that no difference between two users is lost.
    questions: Mutex<BTreeMap<Bytes, Question>>,
}

fn holds((asked, answer): &Question) -> bool {
    match answer.get() {
        None | Some(Ok(true)) => asked.elapsed() < ALLOWED_FOR,
        Some(Ok(false)) => asked.elapsed() < DENIED_FOR,
        Some(Err(_)) => false,
    }
}

impl Access {
    pub fn new(store: SharedStore) -> Self {
        Self { store, questions: Mutex::default() }
    }

    pub async fn may_allocate(&self, user: &User, namespace: &str) -> Result<bool, StoreError> {
        let mut spec = json!(user);
        spec["resourceAttributes"] =
            json!({"namespace": namespace, "verb": "create", "group": GROUP, "version": "v1", "resource": RESOURCE});
        let kind = Kind::SubjectAccessReview;
        let review =
            Bytes::from(json!({"apiVersion": kind.api_version(), "kind": kind.name(), "spec": spec}).to_string());
        let ask = async || {
            let answer = self.store.create(kind, "", review.clone()).await?;
            Ok(serde_json::from_slice::<Value>(&answer).is_ok_and(|answer| answer["status"]["allowed"] == true))
        };
        self.question(&review).get_or_init(ask).await.clone()
    }

    fn question(&self, review: &Bytes) -> Arc<OnceCell<Result<bool, StoreError>>> {
        let mut questions = self.questions.lock();
        if let Some((_, answer)) = questions.get(review).filter(|question| holds(question)) {
            return answer.clone();
        }
        questions.retain(|_, question| holds(question));
        let answer = Arc::new(OnceCell::new());
        if questions.len() < REMEMBERED {
            questions.insert(review.clone(), (Instant::now(), answer.clone()));
        }
        answer
    }
}
