# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: a lost Redis alerts, and a node that has none does not
    interval: 1m
    input_series:
      - { series: 'seawall_redis_up{instance="lost"}', values: 0x10 }
      - { series: 'seawall_redis_errors_total{instance="lost"}', values: 3x10 }
      - { series: 'seawall_redis_up{instance="alone"}', values: 0x10 }
      - { series: 'seawall_redis_errors_total{instance="alone"}', values: 0x10 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 5m
        exp_samples:
          - labels: ALERTS{alertname="SeawallRedisDown",alertstate="firing",instance="lost",severity="warning"}
            value: 1

  - name: hits that turn into misses alert
    interval: 1m
    input_series:
      - { series: 'seawall_requests_total{outcome="hit"}', values: 0+90x120 10800x40 }
      - { series: 'seawall_requests_total{outcome="miss"}', values: 0+10x120 1300+100x40 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 115m, exp_samples: [] }
      - expr: ALERTS{alertstate="firing"}
        eval_time: 150m
        exp_samples:
          - labels: ALERTS{alertname="SeawallHitRatioHalved",alertstate="firing",severity="warning"}
            value: 1
