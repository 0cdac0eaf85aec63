/** Keeps what the page knows of the server up to date, at little cost to serving. */
import { useEffect, useRef, useState } from "preact/hooks";
import { get, Refusal } from "./server";
import type { Adapters, Job, List, Status, Timeline } from "./wire";

const POLL_MS = 1000;
/** The lists are asked for less often, unless the page or the running job has changed them. */
const POLLS_FOR_LISTS = 5;
const HISTORY_MS = 60_000;

export interface Known {
  status: Status;
  timeline: Timeline;
  jobs: Job[];
  adapters: Adapters;
}

export interface Live {
  link: "connecting" | "up" | "lost" | "locked";
  known?: Known;
  /** Asks again now, for everything. */
  refresh: () => void;
}

function joined(old: Timeline | undefined, news: Timeline): Timeline {
  if (!old) return news;
  const oldest = news.now_ms - HISTORY_MS;
  const again = new Set(news.spans.map((span) => `${span.kind} ${span.start_ms}`));
  const spans = old.spans.filter(
    (span) => span.end_ms > oldest && (span.end_ms < cursor(old) || !again.has(`${span.kind} ${span.start_ms}`)),
  );
  const seen = old.gave_way.filter((event) => event.at_ms > oldest && event.at_ms < cursor(old));
  return {
    now_ms: news.now_ms,
    spans: [...spans, ...news.spans.filter((span) => span.end_ms >= cursor(old))],
    gave_way: [...seen, ...news.gave_way.filter((event) => event.at_ms >= cursor(old))],
  };
}

/** The slice that was running at the last poll began before it, so the next poll goes back to the last known end. */
const cursor = (timeline: Timeline): number => timeline.spans.at(-1)?.end_ms ?? 0;

async function poll(old: Known | undefined, lists: boolean): Promise<Known> {
  const since = old ? Math.max(0, cursor(old.timeline) - 1) : 0;
  const [status, news] = await Promise.all([get<Status>("v1/status"), get<Timeline>(`v1/timeline?since_ms=${since}`)]);
  if (old && news.now_ms < old.timeline.now_ms) return poll(undefined, true); // The server has started again.
  const timeline = joined(old?.timeline, news);
  const { job } = status;
  if (old && !lists && job?.id === old.status.job?.id && job?.status === old.status.job?.status) {
    const jobs = old.jobs.map((each) => (each.id === job?.id ? { ...each, giveway: job } : each));
    return { ...old, status, timeline, jobs };
  }
  const [jobs, adapters] = await Promise.all([
    get<List<Job>>("v1/fine_tuning/jobs?limit=10"),
    get<Adapters>("v1/adapters"),
  ]);
  return { status, timeline, jobs: jobs.data, adapters };
}

export function useLive(): Live {
  const [state, setState] = useState<Omit<Live, "refresh">>({ link: "connecting" });
  const asked = useRef(false);
  const wake = useRef(() => {});
  useEffect(() => {
    document.addEventListener("visibilitychange", () => wake.current());
    void (async () => {
      let known: Known | undefined;
      for (let count = 0; ; count++) {
        const lists = asked.current || count % POLLS_FOR_LISTS === 0;
        let locked = false;
        asked.current = false;
        try {
          known = await poll(known, lists);
          setState({ link: "up", known });
        } catch (error) {
          known = undefined;
          locked = error instanceof Refusal && error.status === 401;
          setState((last) => ({ link: locked ? "locked" : "lost", known: last.known }));
        }
        if (asked.current) continue;
        await new Promise<void>((resolve) => {
          wake.current = resolve;
          if (!document.hidden && !locked) setTimeout(resolve, POLL_MS);
        });
      }
    })();
  }, []);
  const refresh = () => {
    asked.current = true;
    wake.current();
  };
  return { ...state, refresh };
}
