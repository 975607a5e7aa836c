# For each alert: series that must raise it (`fault`, `also`), and sets of series that must not (`quiet`).
# Values are in promtool's notation, one a minute, and the alert is read at minute 30.
# A run of zeros is 0+0xN, since 0xN would be read as one hexadecimal number.
LanistaAllocationErrors:
  summary: 10% of allocation requests fail.
  fault:
    lanista_allocation_requests_total{result="allocated"}: 0+540x30
    lanista_allocation_requests_total{result="try_again"}: 0+30x30
    lanista_allocation_requests_total{result="expired"}: 0+30x30
  quiet:
    - lanista_allocation_requests_total{result="invalid"}: 0+600x30
      lanista_allocation_requests_total{result="try_again"}: 0+6x30
    - lanista_allocation_requests_total{result="allocated"}: 0+60x30
      lanista_allocation_requests_total{result="try_again"}: 0+0x28 500 500
    - lanista_allocation_requests_total{result="try_again"}: 7x30

LanistaNoServerAvailable:
  summary: 50% of allocation requests match no server.
  fault:
    lanista_allocation_requests_total{result="allocated"}: 0+60x30
    lanista_allocation_requests_total{result="none_available"}: 0+60x30
  quiet:
    - lanista_allocation_requests_total{result="allocated"}: 0+600x30
      lanista_allocation_requests_total{result="none_available"}: 0+6x30

LanistaAllocationOutcomeUnknown:
  summary: Some callers could not be told whether they got a server.
  fault:
    lanista_allocation_requests_total{result="outcome_unknown"}: 0+0x27 1x2
  quiet:
    - lanista_allocation_requests_total{result="outcome_unknown"}: 0+0x9 1x20

LanistaAllocationSlow:
  summary: More than 1% of allocations take over a second to store.
  fault:
    lanista_allocator_write_duration_seconds_bucket{le="1"}: 0+950x30
    lanista_allocator_write_duration_seconds_bucket{le="5"}: 0+1000x30
    lanista_allocator_write_duration_seconds_bucket{le="+Inf"}: 0+1000x30
  quiet:
    - lanista_allocator_write_duration_seconds_bucket{le="1"}: 0+995x30
      lanista_allocator_write_duration_seconds_bucket{le="5"}: 0+1000x30
      lanista_allocator_write_duration_seconds_bucket{le="+Inf"}: 0+1000x30

LanistaAllocatorOverloaded:
  summary: Allocator a refuses requests because its queue is full.
  labels: {instance: a}
  fault:
    lanista_allocator_shed_total{instance="a"}: 0+10x30
    lanista_allocator_shed_total{instance="b"}: 0+0x30
  quiet:
    - lanista_allocator_shed_total{instance="a"}: 0+0x28 900 900

LanistaNoAllocator:
  summary: No allocator is ready, or none is scraped.
  fault:
    agones_healthcheck_status{instance="controller"}: 0+0x30
    agones_healthcheck_status{instance="a"}: 1x30
    lanista_allocator_slots{instance="a"}: 256x30
  also:
    agones_healthcheck_status{instance="a"}: 0+0x20 stale
    lanista_allocator_slots{instance="a"}: 256x20 stale
  quiet:
    - agones_healthcheck_status{instance="a"}: 1x30
      agones_healthcheck_status{instance="b"}: 0+0x30
      lanista_allocator_slots{instance="a"}: 0+0x30
      lanista_allocator_slots{instance="b"}: 256x30

LanistaShardsDisagree:
  summary: The allocators own 512 slots between them, not 256.
  fault:
    lanista_allocator_slots{instance="a"}: 256x30
    lanista_allocator_slots{instance="b"}: 256x30
  quiet:
    # One replica dies, and the other takes over.
    - lanista_allocator_slots{instance="a"}: 120x28 120 256
      lanista_allocator_slots{instance="b"}: 136x28 stale
    # Two jobs scrape one replica.
    - lanista_allocator_slots{instance="a", job="pods"}: 256x30
      lanista_allocator_slots{instance="a", job="services"}: 256x30

LanistaWriteConflicts:
  summary: 25% of allocation writes lose to another write.
  fault:
    lanista_allocator_writes_total{result="stored"}: 0+180x30
    lanista_allocator_writes_total{result="conflict"}: 0+60x30
  quiet:
    - lanista_allocator_writes_total{result="stored"}: 0+600x30
      lanista_allocator_writes_total{result="conflict"}: 0+60x30

LanistaWatchBroken:
  summary: Allocator a cannot watch the game servers.
  labels: {instance: a}
  fault:
    lanista_allocator_watch_live{instance="a"}: 1x20 0+0x9
  quiet:
    - lanista_allocator_watch_live{instance="a"}: 1x29 0

LanistaLedgerDown:
  summary: Allocator a cannot follow the ledger.
  labels: {instance: a}
  fault:
    lanista_ledger_live{instance="a"}: 1x20 0+0x9
  quiet:
    - lanista_ledger_live{instance="a"}: 1x29 0

LanistaLedgerQuota:
  summary: The ledger's etcd is near its quota, where allocation stops.
  fault:
    lanista_ledger_etcd_size_bytes{instance="a"}: 100x20 850+0x9
    lanista_ledger_etcd_quota_bytes{instance="a"}: 1000+0x30
    # It has not heard from etcd yet.
    lanista_ledger_etcd_size_bytes{instance="b"}: 0+0x30
    lanista_ledger_etcd_quota_bytes{instance="b"}: 0+0x30
  quiet:
    - lanista_ledger_etcd_size_bytes{instance="a"}: 100x20 700+0x9
      lanista_ledger_etcd_quota_bytes{instance="a"}: 1000+0x30
    - lanista_ledger_etcd_size_bytes{instance="a"}: 0+0x30
      lanista_ledger_etcd_quota_bytes{instance="a"}: 0+0x30

LanistaLedgerBacklog:
  summary: The ledger's backlog is near its limit, where requests slow to the API server's pace.
  fault:
    lanista_ledger_backlog_records{instance="a"}: 0x20 45000+0x9
    lanista_ledger_backlog_limit_records{instance="a"}: 50000+0x30
  quiet:
    - lanista_ledger_backlog_records{instance="a"}: 0x20 20000+0x9
      lanista_ledger_backlog_limit_records{instance="a"}: 50000+0x30

LanistaLedgerBehind:
  summary: Kubernetes is more than five minutes behind the ledger.
  fault:
    lanista_ledger_lag_seconds{instance="a"}: 0x20 0+60x9
  quiet:
    - lanista_ledger_lag_seconds{instance="a"}: 0x20 120+0x9

LanistaWatchBehind:
  summary: Allocator a learns of changes more than a second late.
  labels: {instance: a}
  fault:
    lanista_allocator_watch_lag_seconds_bucket{instance="a", le="1"}: 0+50x30
    lanista_allocator_watch_lag_seconds_bucket{instance="a", le="5"}: 0+100x30
    lanista_allocator_watch_lag_seconds_bucket{instance="a", le="+Inf"}: 0+100x30
  also:
    lanista_allocator_watch_lag_seconds_count{instance="a"}: 40x30
    lanista_allocator_writes_total{instance="a", result="stored"}: 0+60x30
  quiet:
    - lanista_allocator_watch_lag_seconds_count{instance="a"}: 40x30
      lanista_allocator_writes_total{instance="a", result="stored"}: 40x30
    - lanista_allocator_watch_lag_seconds_bucket{instance="a", le="1"}: 0+99x30
      lanista_allocator_watch_lag_seconds_bucket{instance="a", le="+Inf"}: 0+100x30

LanistaNoLeader:
  summary: No controller leads, so used servers are not replaced.
  fault:
    lanista_controller_leader{instance="a"}: 1x20 stale
    lanista_controller_leader{instance="b"}: 0+0x30
  quiet:
    - lanista_controller_leader{instance="a"}: 1x28 stale
      lanista_controller_leader{instance="b"}: 0+0x29 1

LanistaLeaderFlapping:
  summary: The controllers keep gaining and losing the lead.
  fault:
    lanista_controller_leader{instance="a"}: 1x22 0 0 1 1 0 0 1 1
    lanista_controller_leader{instance="b"}: 0+0x22 1 1 0 0 1 1 0 0
  quiet:
    - lanista_controller_leader{instance="a"}: 1x22 0 0 1 1 1 1 1 1
      lanista_controller_leader{instance="b"}: 0+0x22 1 1 0 0 0 0 0 0

LanistaControllerBehind:
  summary: 400 objects wait in the queue servers.
  labels: {queue_name: servers}
  fault:
    agones_k8s_client_workqueue_depth{queue_name="servers"}: 400x30
  quiet:
    - agones_k8s_client_workqueue_depth{queue_name="servers"}: 0+0x25 5000-1000x4

LanistaReplicaDown:
  summary: Replica a does not answer.
  labels: {instance: a, job: pods}
  fault:
    up{instance="a", job="pods"}: 1x10 0+0x19
    agones_healthcheck_status{instance="a", job="pods"}: 0+0x10 stale
  quiet:
    - up{instance="not-lanista", job="pods"}: 0+0x30
    # Its Pod was deleted.
    - up{instance="a", job="pods"}: 1x10 0 stale
      agones_healthcheck_status{instance="a", job="pods"}: 0+0x10 stale

LanistaApiServerErrors:
  summary: 50% of the API requests of a fail.
  labels: {instance: a}
  fault:
    agones_k8s_client_http_request_total{instance="a", status_code="200"}: 0+180x30
    agones_k8s_client_http_request_total{instance="a", status_code="429"}: 0+60x30
    agones_k8s_client_http_request_total{instance="a", status_code="503"}: 0+60x30
    agones_k8s_client_http_request_total{instance="a", status_code="<error>"}: 0+60x30
  quiet:
    - agones_k8s_client_http_request_total{instance="a", status_code="404"}: 0+60x30
      agones_k8s_client_http_request_total{instance="a", status_code="409"}: 0+60x30

LanistaFleetEmpty:
  summary: Requests for fleet games/arena get no server.
  labels: {namespace: games, name: arena}
  fault:
    lanista_fleet_refusals_total{instance="a", namespace="games", name="arena"}: 0+6x30
    lanista_fleet_refusals_total{instance="b", namespace="games", name="arena"}: 0+0x30
  quiet:
    # Every server is Allocated, and has seats free.
    - agones_fleets_replicas_count{namespace="games", name="arena", type="ready"}: 0+0x30
      agones_fleets_replicas_count{namespace="games", name="arena", type="desired"}: 5x30
      lanista_fleet_refusals_total{namespace="games", name="arena"}: 7x30
    - lanista_fleet_refusals_total{namespace="games", name="arena"}: 0+0x26 40x3

LanistaFleetFailing:
  summary: "New servers of games/arena fail: QuotaExceeded."
  labels: {namespace: games, name: arena, reason: QuotaExceeded}
  fault:
    lanista_fleet_failing{namespace="games", name="arena", reason="QuotaExceeded"}: 1x30
  quiet:
    - lanista_fleet_failing{namespace="games", name="arena", reason="QuotaExceeded"}: 1x28 stale

LanistaServersUnhealthy:
  summary: More than a tenth of the servers of games/arena turn Unhealthy.
  labels: {namespace: games, fleet_name: arena}
  fault:
    agones_gameservers_total{namespace="games", fleet_name="arena", type="Ready"}: 0+10x30
    agones_gameservers_total{namespace="games", fleet_name="arena", type="Unhealthy"}: 0+2x30
  quiet:
    - agones_gameservers_total{namespace="games", fleet_name="arena", type="Ready"}: 0+100x30
      agones_gameservers_total{namespace="games", fleet_name="arena", type="Unhealthy"}: 0+2x30
    # One node is lost.
    - agones_gameservers_total{namespace="games", fleet_name="arena", type="Ready"}: 0+10x30
      agones_gameservers_total{namespace="games", fleet_name="arena", type="Unhealthy"}: 0+0x21 100x8

LanistaAutoscalerCannotScale:
  summary: Autoscaler games/arena cannot size its fleet.
  labels: {namespace: games, name: arena}
  fault:
    agones_fleet_autoscalers_able_to_scale{namespace="games", name="arena"}: 0+0x30
  quiet:
    - agones_fleet_autoscalers_able_to_scale{namespace="games", name="arena"}: 1x28 0 0

LanistaAutoscalerAtMaximum:
  summary: Autoscaler games/arena is held at 50 replicas.
  labels: {namespace: games, name: arena}
  fault:
    agones_fleet_autoscalers_limited{namespace="games", name="arena"}: 1x30
    agones_fleet_autoscalers_desired_replicas_count{namespace="games", name="arena"}: 50x30
    agones_fleet_autoscalers_buffer_limits{namespace="games", name="arena", type="min"}: 10x30
    agones_fleet_autoscalers_buffer_limits{namespace="games", name="arena", type="max"}: 50x30
  quiet:
    - agones_fleet_autoscalers_limited{namespace="games", name="arena"}: 1x30
      agones_fleet_autoscalers_desired_replicas_count{namespace="games", name="arena"}: 10x30
      agones_fleet_autoscalers_buffer_limits{namespace="games", name="arena", type="min"}: 10x30
      agones_fleet_autoscalers_buffer_limits{namespace="games", name="arena", type="max"}: 50x30
