import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Conversation, useConversation } from "./conversation";
import type { Known } from "./live";
import { ModelOptions, Panel, type PanelProps, submitted } from "./parts";
import { ReplyView } from "./reply";

function Side({ name, side, known }: { name: string; side: Conversation; known: Known }): VNode {
  const log = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  const last = side.exchanges.at(-1);
  useLayoutEffect(() => {
    if (last && following.current) log.current?.scrollTo(0, log.current.scrollHeight);
  }, [last]);
  return (
    <div class="column">
      <select aria-label={name} value={side.model} onChange={(event) => side.setModel(event.currentTarget.value)}>
        <ModelOptions known={known} />
      </select>
      <div
        ref={log}
        class="log"
        role="log"
        aria-label={`${name}'s replies`}
        onScroll={({ currentTarget: box }) => {
          following.current = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
        }}
      >
        {side.exchanges.map((exchange) => (
          <div key={exchange.key}>
            <p class="question">{exchange.messages.at(-1)?.content}</p>
            <ReplyView reply={exchange.reply} judge={(feedback) => side.judge(exchange, feedback)} />
          </div>
        ))}
      </div>
    </div>
  );
}

export function ChatPanel({ known }: PanelProps): VNode {
  const [first, second] = [useConversation(), useConversation()];
  const [comparing, setComparing] = useState(false);
  const [question, setQuestion] = useState("");
  const [asking, setAsking] = useState<AbortController>();

  const send = submitted(async (field) => {
    if (asking || !question.trim()) return;
    const stop = new AbortController();
    const settings = { temperature: Number(field("temperature")), max_tokens: Number(field("tokens")) };
    setAsking(stop);
    setQuestion("");
    await Promise.all((comparing ? [first, second] : [first]).map((side) => side.ask(question, settings, stop.signal)));
    setAsking(undefined);
  });
  const clear = () => {
    asking?.abort();
    first.clear();
    second.clear();
  };
  const tools = (
    <>
      <label class="row">
        <input type="checkbox" onChange={(event) => setComparing(event.currentTarget.checked)} />
        Side by side
      </label>
      <button type="button" onClick={clear}>
        New chat
      </button>
    </>
  );
  return (
    <Panel title="Chat" tools={tools}>
      <div class="sides">
        <Side name="Model" side={first} known={known} />
        {comparing && <Side name="Second model" side={second} known={known} />}
      </div>
      <form class="column" onSubmit={send}>
        <div class="compose">
          <textarea
            aria-label="Message"
            placeholder="Enter sends, and Shift+Enter starts a line"
            value={question}
            onInput={(event) => setQuestion(event.currentTarget.value)}
            onKeyDown={(event) => {
              if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
              event.preventDefault();
              event.currentTarget.form?.requestSubmit();
            }}
          />
          <button type="submit" class="first" hidden={!!asking}>
            Send
          </button>
          <button type="button" hidden={!asking} onClick={() => asking?.abort()}>
            Stop
          </button>
        </div>
        <div class="row quiet">
          <label class="row">
            Temperature <input name="temperature" type="number" min="0" max="2" step="0.1" defaultValue="0" required />
          </label>
          <label class="row">
            Longest reply <input name="tokens" type="number" min="1" defaultValue="1024" required />
          </label>
        </div>
      </form>
    </Panel>
  );
}
