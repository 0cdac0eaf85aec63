/** The parts of the server's answers that the page reads. src/api/openapi.yaml has them whole. */

export interface List<Item> {
  data: Item[];
}

export interface Page<Item> extends List<Item> {
  has_more: boolean;
  last_id: string | null;
}

export interface Status {
  /** Null on a server with no chat model, as `ctx_size` is. */
  model: string | null;
  version: string;
  threads: number;
  machine: { serving_threads: number; cores_wanted_by_others: number };
  ctx_size: number | null;
  max_slowdown_ppm: number;
  job: (Figures & { id: string; status: string }) | null;
  batch: Batch | null;
  turns: { prompt_tokens: number; read_tokens: number; age_ms: number }[];
  models: Model[];
  memory: { budget_bytes: number; held_bytes: number };
  tinker: { training_clients: TrainingClient[] };
}

/** One that cannot be read has only its id and its status. */
export interface Model {
  id: string;
  status: { value: "unloaded" | "loading" | "loaded"; error?: string };
  task?: "generate" | "embed" | "rerank";
  type?: string;
  memory_bytes?: number;
  in_use?: boolean;
  expires_in_s?: number | null;
}

export interface PullProgress {
  status: string;
  total: number;
  completed: number;
  error?: string;
}

export interface Batch {
  id: string;
  status: string;
  endpoint: string;
  created_at: number;
  request_counts: { total: number; completed: number; failed: number };
  output_file_id: string | null;
  error_file_id: string | null;
  errors: List<{ message: string }> | null;
}

export interface TrainingClient {
  id: string;
  name: string | null;
  model: string;
  rank: number;
  steps: number;
  tokens: number;
  requests: number;
}

export type Work = "read" | "decode" | "train" | "flex";

export interface Span {
  kind: Work;
  start_ms: number;
  end_ms: number;
  turns: number[];
  job: string | null;
}

export interface Timeline {
  now_ms: number;
  spans: Span[];
  gave_way: { at_ms: number; turn: number; to: number }[];
}

export interface Figures {
  step: number;
  steps: number | null;
  tokens_done: number;
  tokens_total: number | null;
  tokens_per_s: number | null;
  eta_s: number | null;
  likely_eta_s: number | null;
  train_loss: number | null;
  valid_loss_before: number | null;
  valid_loss: number | null;
  gate: { promoted: boolean; to: string; reason: string } | null;
  max_slowdown_ppm: number | null;
  share_ppm: number | null;
  follows_server_bound: boolean;
  slowdown_ppm_realized: number | null;
  turn_slowdown_ppm_p95: number | null;
  standing_aside: boolean;
  summary: string | null;
  held_out_file: string | null;
  turns_clean: number;
  turns_overlapped: number;
}

export interface Job {
  id: string;
  status: string;
  suffix: string | null;
  model: string;
  fine_tuned_model: string | null;
  finished_at: number | null;
  hyperparameters: { n_epochs: number | "enough" };
  metadata: Record<string, unknown> | null;
  error: { message: string } | null;
  giveway: Figures;
}

export interface JobEvent {
  type: string;
  level: string;
  message: string;
  data: { step: number; train_loss: number };
}

export interface Report {
  method: string;
  would_train: boolean;
  rows: number;
  rows_truncated: number;
  rows_skipped: number;
  tokens: number;
  trained_tokens: number;
  row_tokens: { p50: number; max: number } | null;
  steps: number;
  stops_when_enough: boolean;
  memory_mib: number;
  expected_s: number;
  likely_s: number;
  warnings: string[];
  sample: { line: number; parts: { text: string; trained: boolean; sequence: number }[] } | null;
}

export interface Adapter {
  id: string;
  short_name: string | null;
  base: string;
  source: "job" | "checkpoint" | "upload" | "flag" | "tinker";
  created_at: number;
  rank: number;
  bytes: number;
}

export interface StableName {
  id: string;
  base: string;
  target: string | null;
  /** Oldest first. */
  history: string[];
}

export interface Adapters extends List<Adapter> {
  stable_names: StableName[];
}

export interface Evaluation {
  rows: number;
  warnings: string[];
  results: {
    model: string;
    loss: number | null;
    exact_rows: number;
    /** Also counts replies that differ only in letter case or outer space. */
    matching_rows: number | null;
    replies: { line: number; question: string; expected: string; reply: string }[];
  }[];
}

export interface ExportPlan {
  quant: string;
  files: string[];
  bytes: number;
  warnings: string[];
}

export type Part = { type: "text"; text: string } | { type: "image_url"; image_url: { url: string } };

export interface Message {
  role: string;
  content: string | Part[] | null;
  /** Only in stored messages, whose content is always text. */
  images?: { url: string; at: number }[];
  reasoning_content?: string;
  tool_calls?: { function: { name: string; arguments: string } }[];
}

export interface Feedback {
  rating: "good" | "bad";
  correction: string | null;
}

export interface StoredConversation {
  id: string;
  created_at: number;
  opening: string;
  judged: number;
}

export interface StoredTurn {
  id: string;
  model: string;
  choices: { message: Message; finish_reason: string }[];
  giveway: { route: string; adapter: string | null; feedback: (Feedback & { choice: number }) | null };
}

/** What a reply says of its own cost. */
export interface Costs {
  timings: { prompt_n: number; prompt_ms: number; cache_n: number; predicted_n: number; predicted_per_second: number };
  giveway: { queued_ms: number; gave_way: number; gave_way_ms: number; slowdown_ppm: number };
}

export interface Chunk extends Partial<Costs> {
  id: string;
  /** The adapter that answered, or the base. It is never a stable name. */
  model: string;
  choices?: { delta: { content?: string; reasoning_content?: string }; finish_reason: string | null }[];
  error?: { message: string };
}
