groups:
  - name: seawall
    rules:
      - alert: SeawallDown
        expr: up{job="seawall"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer on its admin port."

      - alert: SeawallOriginFailing
        expr: sum(rate(seawall_origin_errors_total[5m])) / sum(rate(seawall_origin_calls_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: More than 5% of origin calls get no reply.

      - alert: SeawallBreakerOpen
        expr: max by (circuit) (seawall_breaker_open) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Calls to {{ $labels.circuit }} are cut off; clients get stale copies, fallbacks or 503."

      - alert: SeawallOriginSaturated
        expr: seawall_origin_queued > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps queueing calls at origin.max_concurrency."

      - alert: SeawallHitRatioHalved
        expr: |
          sum(rate(seawall_requests_total{outcome=~"hit|stale"}[10m])) / sum(rate(seawall_requests_total[10m]))
            < 0.5 * sum(rate(seawall_requests_total{outcome=~"hit|stale"}[6h])) / sum(rate(seawall_requests_total[6h]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The hit ratio is under half its usual value. The admin page names the reasons.

      - alert: SeawallRedisDown
        # A node without Redis reports 0 too, but counts no errors.
        expr: seawall_redis_up == 0 and seawall_redis_errors_total > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} caches alone and misses other nodes' purges until Redis returns."

      - alert: SeawallPurgesUndelivered
        expr: seawall_outbox_records > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} holds purges that other nodes have not seen."

      - alert: SeawallReloadRefused
        expr: seawall_reload_failed == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration, and would not start with it."
