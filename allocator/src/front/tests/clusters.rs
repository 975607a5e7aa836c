use lanista_api::Kind;
use lanista_api::proto::allocation_service_server::{AllocationService, AllocationServiceServer};
use lanista_api::proto::{AllocationRequest, AllocationResponse};
use serde_json::json;
use tonic::Status;

use super::*;

/// Adds a policy with the label `rank`. No endpoints make it local.
async fn policy(home: &Served, priority: u32, endpoints: &[String]) {
    weighted_policy(home, priority, 1, endpoints).await;
}

async fn weighted_policy(home: &Served, priority: u32, weight: u32, endpoints: &[String]) {
    let name = format!("cluster-{priority}");
    let object = json!({
        "apiVersion": "multicluster.agones.dev/v1", "kind": "GameServerAllocationPolicy",
        "metadata": {"name": name, "labels": {"rank": priority.to_string()}},
        "spec": {
            "priority": priority, "weight": weight,
            "connectionInfo": {"clusterName": name, "namespace": "there", "allocationEndpoints": endpoints},
        },
    });
    home.store.create(Kind::GameServerAllocationPolicy, "games", object.to_string().into()).await.unwrap();
}

/// A cluster of its own that answers by `rule`, second to a first at `endpoints`.
async fn home_after(endpoints: &[String], rule: fn(&Request, usize) -> Option<Answer>) -> Served {
    let home = Served::new(rule);
    policy(&home, 1, endpoints).await;
    policy(&home, 2, &[]).await;
    home
}

fn request(mut extra: Value) -> Value {
    extra["namespace"] = "games".into();
    extra["multiClusterSetting"]["enabled"] = true.into();
    extra
}

async fn served_by(home: &Served, extra: Value) -> Value {
    let (status, mut reply) = home.allocate(request(extra)).await;
    assert_eq!(status, 200, "{reply}");
    reply["gameServerName"].take()
}

async fn refusal(home: &Served, extra: Value) -> Value {
    home.allocate(request(extra)).await.1["details"][0]["reason"].take()
}

/// A cluster with room, which knows the key `old` if it `is_holder`.
fn keeping_keys(name: &'static str, is_holder: bool) -> Served {
    Served::new(move |request, _| match request.spec.idempotency_key.as_deref() {
        Some("old") if is_holder => Some(server(name)),
        _ => Some(if request.dry_run { none() } else { server(name) }),
    })
}

/// Answers as Agones does: with no details, no `FindKey` and, here, no health service.
struct Agones(Arc<Mutex<Vec<AllocationRequest>>>, fn(usize) -> Result<&'static str, Status>);

#[async_trait::async_trait]
impl AllocationService for Agones {
    async fn allocate(
        &self,
        call: tonic::Request<AllocationRequest>,
    ) -> Result<tonic::Response<AllocationResponse>, Status> {
        let mut seen = self.0.lock();
        seen.push(call.into_inner());
        Ok(AllocationResponse { game_server_name: self.1(seen.len() - 1)?.into(), ..Default::default() }.into())
    }
}

#[tokio::test]
async fn without_a_policy_the_request_is_told_so() {
    let home = Served::new(|_, at| Some(server(at)));
    let (status, error) = home.allocate(request(json!({}))).await;
    assert_eq!((status, &error["message"]), (400, &json!("no multi-cluster allocation policy is specified")));
    assert!(home.seen().is_empty());
}

#[tokio::test]
async fn the_selector_picks_policies_and_a_remote_call_carries_a_key_and_the_extensions() {
    let remote = Served::new(|_, _| Some(server("remote")));
    let home = home_after(&[remote.url()], |_, _| Some(server("home"))).await;
    let (_, reply) = home.allocate(request(json!({"strict": true, "ackTimeout": "2s"}))).await;
    assert_eq!((&reply["source"], &reply["allocationId"]), (&json!(remote.address.to_string()), &json!("the-id")));
    assert_eq!(home.allocate(request(json!({}))).await.1["allocationId"], Value::Null);
    let [first, second] = remote.seen().try_into().unwrap();
    assert!(first.namespace == "there" && first.spec.strict && first.spec.ack_timeout.is_some());
    assert!(first.spec.idempotency_key.is_some() && first.spec.idempotency_key != second.spec.idempotency_key);

    let only_home = json!({"multiClusterSetting": {"policySelector": {"matchLabels": {"rank": "2"}}}});
    assert_eq!(served_by(&home, only_home).await, "home");
    assert_eq!(home.seen()[0].namespace, "there");
}

#[tokio::test]
async fn none_available_in_the_last_cluster_is_reported_as_that() {
    let remote = Served::new(|_, _| Some(none()));
    let home = Served::new(|_, _| Some(none()));
    policy(&home, 1, &[]).await;
    policy(&home, 2, &[remote.url(), remote.url()]).await;
    assert_eq!(home.allocate(request(json!({}))).await, remote.allocate(json!({"namespace": "a"})).await);
    assert_eq!(remote.seen().len(), 2, "a cluster's other endpoints are not asked again");
}

#[tokio::test]
async fn an_unknown_outcome_is_retried_on_the_same_cluster_with_the_same_key() {
    let remote = Served::new(|_, at| {
        Some(match at {
            0 => Err(AllocateError::OutcomeUnknown("lost".into())),
            1..=3 => Err(AllocateError::Unavailable("busy".into())),
            _ => server("remote"),
        })
    });
    let home = home_after(&[remote.url()], |_, _| Some(server("home"))).await;
    assert_eq!(served_by(&home, json!({})).await, "remote");
    let seen = remote.seen();
    assert!(seen.len() == 5 && seen.iter().all(|request| request.spec == seen[0].spec));
    assert!(home.seen().is_empty());
}

#[tokio::test]
async fn an_outcome_that_stays_unknown_is_never_reported_as_none_available() {
    let remote = Served::new(|_, _| Some(Err(AllocateError::OutcomeUnknown("lost".into()))));
    let home = home_after(&[remote.url()], |_, _| Some(none())).await;
    let (status, error) = home.allocate(request(json!({}))).await;
    assert_eq!((status, &error["details"][0]["reason"]), (503, &json!("OUTCOME_UNKNOWN")));
    assert_eq!((remote.seen().len(), home.seen().len()), (7, 1));
}

#[tokio::test]
async fn a_repeat_goes_to_the_cluster_that_served_its_key() {
    let remote = Served::new(|request, _| Some(if request.dry_run { none() } else { server("remote") }));
    let home =
        home_after(&[remote.url()], |request, _| match (request.dry_run, request.spec.idempotency_key.as_deref()) {
            (true, Some("old")) => Some(Err(AllocateError::KeyReused)),
            (true, _) => Some(none()),
            (false, _) => Some(server("home")),
        })
        .await;
    assert_eq!(served_by(&home, json!({"idempotencyKey": "old"})).await, "home");
    assert_eq!(served_by(&home, json!({"idempotencyKey": "new"})).await, "remote");

    let third = keeping_keys("third", false);
    policy(&third, 1, &[]).await;
    policy(&third, 2, &[remote.url()]).await;
    policy(&third, 3, &[home.url()]).await;
    assert_eq!(served_by(&third, json!({"idempotencyKey": "old"})).await, "home");
}

#[tokio::test]
async fn a_key_that_may_be_in_a_silent_cluster_gets_no_second_server() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let dead = [format!("http://{}", closed.local_addr().unwrap())];
    for priority in [1, 3] {
        let home = keeping_keys("home", true);
        policy(&home, priority, &dead).await;
        policy(&home, 2, &[]).await;
        assert_eq!(refusal(&home, json!({"idempotencyKey": "new"})).await, "OUTCOME_UNKNOWN");
        let alone = json!({"policySelector": {"matchLabels": {"rank": priority.to_string()}}});
        let alone = json!({"idempotencyKey": "new", "multiClusterSetting": alone});
        assert_eq!(refusal(&home, alone).await, "OUTCOME_UNKNOWN");
        assert!(home.seen().is_empty());
        assert_eq!(served_by(&home, json!({"idempotencyKey": "old"})).await, "home");
        assert_eq!(served_by(&home, json!({})).await, "home");
    }

    let (home, drained) = (keeping_keys("home", false), keeping_keys("drained", true));
    weighted_policy(&home, 1, 0, &dead).await;
    weighted_policy(&home, 2, 0, &[drained.url()]).await;
    policy(&home, 3, &[]).await;
    assert_eq!(served_by(&home, json!({"idempotencyKey": "new"})).await, "home");
    assert_eq!(served_by(&home, json!({"idempotencyKey": "old"})).await, "drained");
}

#[tokio::test]
async fn a_key_stays_with_a_cluster_that_holds_it_or_may_have_taken_it() {
    let remote = Served::new(|request, _| {
        Some(match (request.dry_run, request.spec.idempotency_key.as_deref()) {
            (true, Some("old")) => server("remote"),
            (true, _) => none(),
            (false, Some("old")) => Err(AllocateError::Unavailable("busy".into())),
            (false, _) => Err(AllocateError::OutcomeUnknown("lost".into())),
        })
    });
    let home = keeping_keys("home", false);
    policy(&home, 1, &[remote.url()]).await;
    policy(&home, 2, &[]).await;
    for key in ["old", "new"] {
        assert_eq!(refusal(&home, json!({"idempotencyKey": key})).await, "OUTCOME_UNKNOWN");
    }
    assert!(home.seen().is_empty());
}

#[tokio::test]
async fn a_request_waits_only_once_every_cluster_is_empty_and_then_in_the_first() {
    let remote = Served::new(|request, _| Some(if request.spec.wait.is_some() { server("waited") } else { none() }));
    let home = home_after(&[remote.url()], |_, at| Some(if at == 0 { server("home") } else { none() })).await;
    assert_eq!(served_by(&home, json!({"wait": "500s"})).await, "home");
    assert_eq!(served_by(&home, json!({"wait": "500s"})).await, "waited");
    assert!(home.seen().iter().all(|request| request.spec.wait.is_none()));
}

#[tokio::test]
async fn a_silent_or_closed_endpoint_costs_no_allocation_and_is_then_passed_over() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let dead = [silent.local_addr().unwrap(), closed.local_addr().unwrap()].map(|address| format!("http://{address}"));
    let settings = Settings { remote_timeout: Duration::from_secs(2), ..Settings::default() };
    let home = Served::with(settings, |_, at| Some(if at < 50 { server("home") } else { none() }));
    policy(&home, 1, &dead).await;
    policy(&home, 2, &[]).await;
    for _ in 0..50 {
        assert_eq!(served_by(&home, json!({})).await, "home");
    }
    assert_eq!(refusal(&home, json!({})).await, "TRY_AGAIN", "a silent cluster may have a server");
    let mut dialled = 0;
    while tokio::task::unconstrained(silent.accept()).now_or_never().is_some() {
        dialled += 1;
    }
    assert!((1..25).contains(&dialled), "{dialled}");
}

#[tokio::test]
async fn agoness_answers_are_understood() {
    let seen = Arc::default();
    let agones = Agones(Arc::clone(&seen), |at| match at {
        0 => Err(Status::aborted("too many concurrent requests have overwhelmed the system")),
        1 => Ok("agones"),
        2 => Err(Status::resource_exhausted("there is no available GameServer to allocate")),
        3 => Err(Status::unavailable("there is no available GameServer to allocate")),
        _ => Ok(""),
    });
    let (address, _task) = listen(tonic::service::Routes::new(AllocationServiceServer::new(agones)).into_axum_router());
    let home = home_after(&[format!("http://{address}")], |_, _| Some(server("home"))).await;
    let body = json!({"gameServerSelectors": [{"matchLabels": {"a": "b"}}, {}], "metadata": {"labels": {"c": "d"}}});
    for expected in ["agones", "home", "home", "home"] {
        assert_eq!(served_by(&home, body.clone()).await, expected);
    }
    let seen = seen.lock();
    assert_eq!(seen.len(), 5);
    assert_eq!(seen[0].preferred_game_server_selectors, seen[0].game_server_selectors[..1]);
    assert!(seen[0].meta_patch == seen[0].metadata && seen[0].multi_cluster_setting.is_none());
}
