/** Calls to the server that the page came from. Paths are relative, so a proxy may put it under a prefix. */
import type { Chunk } from "./wire";

const KEY = "giveway-key";

/** The server answered, with an error. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

/** The key lasts as long as the tab. */
export const setKey = (key: string): void => sessionStorage.setItem(KEY, key.trim());
export const hasKey = (): boolean => sessionStorage.getItem(KEY) !== null;

async function call(method: string, path: string, body?: object, signal?: AbortSignal): Promise<Response> {
  // A header carries bytes.
  const key = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(KEY) ?? ""));
  const response = await fetch(path, {
    method,
    signal,
    cache: "no-store",
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    body: body instanceof FormData ? body : JSON.stringify(body),
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  throw new Refusal(answer?.error?.message ?? `The server answered with HTTP ${response.status}.`, response.status);
}

/** A server that has hung counts as lost. */
export const get = async <Answer>(path: string): Promise<Answer> =>
  (await call("GET", path, undefined, AbortSignal.timeout(10_000))).json();
export const post = async <Answer>(path: string, body: object = {}, signal?: AbortSignal): Promise<Answer> =>
  (await call("POST", path, body, signal)).json();
export const remove = (path: string): Promise<unknown> => call("DELETE", path);

/** A plain link could not send the key. */
export async function download(path: string, name: string): Promise<void> {
  const href = URL.createObjectURL(await (await call("GET", path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export async function upload(file: File): Promise<string> {
  const form = new FormData();
  form.set("purpose", "fine-tune");
  form.set("file", file);
  return (await post<{ id: string }>("v1/files", form)).id;
}

/** The server sends each event as one line. */
export async function* streamChat(request: object, signal: AbortSignal): AsyncGenerator<Chunk> {
  const response = await call("POST", "v1/chat/completions", { ...request, stream: true }, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk: Chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Refusal(chunk.error.message, 500);
      yield chunk;
    }
  }
  throw new TypeError("The stream ended early.");
}

export const messageOf = (error: unknown): string =>
  error instanceof Refusal ? error.message : "The server could not be reached.";

export const jobPath = (id: string): string => `v1/fine_tuning/jobs/${id}`;
export const adapterPath = (name: string): string => `v1/adapters/${encodeURIComponent(name)}`;
