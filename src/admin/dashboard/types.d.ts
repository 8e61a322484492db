// What the admin port answers, for the type checker.

export type Outcome = "hit" | "stale" | "miss" | "pass" | "fallback" | "refused";
export type Outcomes = Partial<Record<Outcome, number>>;

export interface Finding {
  code: string;
  subject: string | null;
  text: string;
  fix: string | null;
  caveat: string | null;
}

export interface State {
  version: string;
  uptime: number;
  not_ready: string | null;
  reload_failed: boolean;
  outcomes: Outcomes;
  routes: { name: string; outcomes: Outcomes }[];
  latency: { bounds: number[]; counts: number[]; total: number };
  origin: { calls: number; in_flight: number; queued: number };
  connections: number;
  memory: { bytes: number; limit: number; entries: number };
  redis: { up: boolean; errors: number; outbox: number } | null;
  open_breakers: string[];
  fleet: { name: string; is_this_node: boolean; silent_ms: number; lagging: boolean }[];
  hot: { url: string; rate: number }[];
  advice: { route: string; findings: (Finding & { count: number })[] }[];
  buttons: { name: string; label: string }[];
}

/** What happened between two states. Rates are per second; latencies are seconds. */
export interface Sample {
  time: number;
  rates: Record<Outcome, number>;
  requests: number;
  originCalls: number;
  median: number | null;
  p99: number | null;
  bytes: number;
}

export interface Variant {
  tier: string;
  selected: boolean;
  status: number;
  age: number;
  ttl: number;
  lifetime: number;
  bytes: number;
  tags: string[];
}

export interface Inspection {
  route: string;
  key: string | null;
  verdict: "fresh" | "stale" | "absent" | "pass" | "refused";
  summary: string;
  reason: Finding | null;
  selecting: string[];
  variants: Variant[];
}

export interface Delivery {
  complete: boolean;
  applied: number;
  nodes: number;
  reason?: string;
}

export interface Progress {
  id: number;
  total: number;
  done: number;
  failed: number;
  finished: boolean;
  failures: { url: string; error: string }[];
}
