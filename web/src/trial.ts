/** Makes a read give way, so that there is something to see on an idle server. */
import { post } from "./server";
import type { Costs } from "./wire";
import { count, times } from "./words";

const READ_TOKENS = 4000;
/** Before each short request. The first is early, since a GPU is soon done. */
const GAPS_MS = [30, 300, 300, 300, 300];

function complete(tokens: number, reply: number): Promise<Costs> {
  const prompt = Array.from({ length: tokens }, () => 20 + Math.floor(Math.random() * 200));
  return post("v1/completions", { prompt, max_tokens: reply, ignore_eos: true, cache_prompt: false });
}

/** Returns what the receipts say. */
export async function interruptRead(context: number): Promise<string> {
  const tokens = Math.min(READ_TOKENS, context - 1);
  const reading = complete(tokens, 1);
  const over = reading.then(() => true);
  const waits: number[] = [];
  for (const gap of GAPS_MS) {
    if (await Promise.race([over, new Promise((resolve) => setTimeout(resolve, gap))])) break;
    const { timings, giveway } = await complete(8, 8);
    waits.push(giveway.queued_ms + timings.prompt_ms);
  }
  const { timings, giveway } = await reading;
  const read = `A read of ${count(tokens)} tokens took ${count(timings.prompt_ms)} ms`;
  if (giveway.gave_way === 0) return `${read}, and was over before a short request came.`;
  const slowest = count(Math.max(...waits));
  return `${read}, and gave way ${times(giveway.gave_way)}. Each short request had its first token within ${slowest} ms.`;
}
