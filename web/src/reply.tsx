/** One reply: its text, its receipt, and the feedback on it. */
import MarkdownIt from "markdown-it";
import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { Problem, submitted, useAttempt } from "./parts";
import type { Costs } from "./wire";
import { count, percent, times } from "./words";

/** HTML in a reply stays text. So does an image, which would be fetched from wherever the reply says. */
const markdown = new MarkdownIt({ html: false, breaks: true }).disable("image");

export interface Reply {
  text: string;
  thought: string;
  streaming: boolean;
  id?: string;
  finish?: string;
  costs?: Costs;
  problem?: string;
  /** The feedback that the server has stored. */
  judged?: "good" | "bad" | "corrected";
}

export type Feedback = { rating: "good" | "bad" } | { correction: string };

function receiptOf({ timings, giveway }: Costs): string {
  const parts = [
    `first token ${count(giveway.queued_ms + timings.prompt_ms)} ms`,
    `${count(timings.predicted_n)} tokens at ${count(timings.predicted_per_second)}/s`,
    `training cost ${percent(giveway.slowdown_ppm)}`,
  ];
  if (timings.cache_n > 0) parts.push(`${count(timings.cache_n)} cached`);
  if (giveway.gave_way > 0) parts.push(`gave way ${times(giveway.gave_way)}, for ${count(giveway.gave_way_ms)} ms`);
  return parts.join(" · ");
}

export function ReplyView({ reply, judge }: { reply: Reply; judge: (feedback: Feedback) => Promise<void> }): VNode {
  const html = useMemo(() => markdown.render(reply.text).replaceAll("<a ", '<a target="_blank" '), [reply.text]);
  const [fixing, setFixing] = useState(false);
  const attempt = useAttempt();
  const send = (feedback: Feedback) => attempt.run(() => judge(feedback).then(() => setFixing(false)));
  return (
    <article class="reply" aria-busy={reply.streaming}>
      {reply.thought && (
        <details>
          <summary>Thinking</summary>
          <pre>{reply.thought}</pre>
        </details>
      )}
      <div class="markdown" dangerouslySetInnerHTML={{ __html: html }} />
      {reply.problem && <Problem text={reply.problem} />}
      {reply.costs && <p class="quiet receipt">{receiptOf(reply.costs)}</p>}
      {!reply.streaming && reply.id && (
        <div class="row">
          <button type="button" aria-pressed={reply.judged === "good"} onClick={() => send({ rating: "good" })}>
            Good
          </button>
          <button type="button" aria-pressed={reply.judged === "bad"} onClick={() => send({ rating: "bad" })}>
            Bad
          </button>
          <button type="button" aria-expanded={fixing} onClick={() => setFixing(!fixing)}>
            Correct
          </button>
          <span role="status" class="quiet">
            {reply.judged && `Stored as ${reply.judged}`}
          </span>
        </div>
      )}
      {fixing && (
        <form class="compose" onSubmit={submitted((field) => send({ correction: field("correction") }))}>
          <textarea
            name="correction"
            aria-label="The reply as it should have been"
            defaultValue={reply.text}
            required
          />
          <button type="submit">Store</button>
        </form>
      )}
      {attempt.problem}
    </article>
  );
}
