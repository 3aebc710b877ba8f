// What the console reads of the API's answers.

type Child = import("preact").ComponentChildren;
type Span = [first: number, last: number];
type Tone = "good" | "warn" | "bad" | "plain";
type Figures = Record<string, number | undefined>;

interface Gauge {
  usual: number;
  recent: number;
}

interface ColumnMonitor {
  missing?: Gauge;
  rejected?: Gauge;
  far?: Gauge;
  tiny?: Gauge;
  repeated?: Gauge;
  new_categories?: Gauge;
  mean?: number;
  deviation?: number;
}

interface Incident {
  id: number;
  opened_at: number;
  closed_at: number | null;
  outcome: "open" | "burst" | "drift" | "dismissed";
  subject: "labels" | "inputs" | "arrivals" | "rejected" | "unlabelled" | "categories";
  summary: string;
  first_event: number;
  last_event: number;
  culprit: string | null;
  quarantine: number | null;
  needs_operator: boolean;
  time: string;
  drill: boolean;
}

interface Quarantine {
  id: number;
  events: Span[];
  count: number;
  by: string;
  reason: string;
  permanent: boolean;
  blocking: string | null;
}

interface Stretch {
  first_event: number;
  last_event: number;
  time: string;
  rejected: number;
  scores: (number | null)[];
}

interface Version {
  version: number;
  events: number;
  learned: number;
  fingerprint: string;
  time: string;
  cause: string;
  pinned: boolean;
}

interface Action {
  action: string;
  time: string;
  by: string;
  reason: string;
  after_event: number;
  quarantine: number | null;
  version: number;
}

interface Decisions {
  rollout: number;
  against_rule: { policy: number; rule: number; gain: number; low: number; high: number } | null;
  fallback: object | null;
  open?: number;
  accepted?: number;
  repeated?: number;
  late?: number;
  unknown?: number;
  unrewarded?: number;
}

interface Drill {
  of: string;
  fault: string;
  column: string | null;
  where: string | null;
  manual: boolean;
  failure: string | null;
  outcome: {
    passed: boolean;
    team_seconds: number | null;
    checks: { name: string; expected: string; found: string; passed: boolean }[];
    faults: { events_to_detect: number | null; bad_quarantined: number; good_quarantined: number }[];
  } | null;
}

interface Model {
  name: string;
  events: number;
  rejected: number;
  recent: { scored: number; metrics: Figures; baselines: Record<string, Figures> };
  decisions?: Decisions;
  version: number;
  serving: number;
  guard: "off" | "alert" | "repair";
  paused: boolean;
  backlog: number;
  labels?: Record<"waiting" | "accepted" | "repeated" | "late" | "unknown" | "expired", number>;
  quarantines: Quarantine[];
  incidents: Incident[];
  horizon: { first_event: number; since: string };
  monitors?: { rejected: Gauge; unlabelled: Gauge; columns: Record<string, ColumnMonitor> };
  spec: {
    task: string;
    learner: string;
    target: string;
    columns?: Record<string, string>;
    bandit?: { rollout: number };
  };
  events_per_second: number;
  last_arrival: string | null;
  timeline: { measure: string; series: string[]; stretches: Stretch[] };
  versions: Version[];
  actions: Action[];
  now: string;
  stale: string | null;
  drill: Drill | null;
  demo_faults: { name: string; about: string; events: number; remaining: number }[];
}

interface Preview {
  taken_out: number;
  put_back: number;
  span: Span | null;
  reaches_waiting: boolean;
  closes: number[];
  measure: string;
  scored: number;
  before: number | null;
  after: number | null;
  held: number | null;
}

interface Finding {
  name: string;
  about: string;
  columns: string[];
  rows: (string | number | null)[][];
  more: number;
}

interface Field {
  name: string;
  label: string;
  value?: string;
  hint?: string;
  required?: boolean;
  /** Each with its value and its words. */
  options?: [string, string][];
  suggestions?: string[];
  shownIf?: (values: Record<string, string>) => boolean;
}

/** Something that an operator can do, as a dialog asks for it. */
interface Order {
  model: string;
  verb: string;
  title: string;
  about: string;
  confirm: string;
  fields: Field[];
  body: (values: Record<string, string>) => object;
  /** Given for what changes no model, and so needs no preview and no reason. */
  then?: (answer: any) => void;
}
