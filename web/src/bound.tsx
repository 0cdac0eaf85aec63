import type { VNode } from "preact";
import { Panel, type PanelProps, submitted, useAttempt } from "./parts";
import { jobPath, post } from "./server";
import { count, jobName, percent } from "./words";

interface Props extends PanelProps {
  /** For the next job that the page starts, in place of the server's. */
  nextBound?: number;
  setNextBound: (ppm: number) => void;
}

export function BoundPanel({ known, refresh, nextBound, setNextBound }: Props): VNode {
  const attempt = useAttempt(refresh);
  const running = known.status.job;
  const job = known.jobs.find((each) => each.id === running?.id) ?? known.jobs[0];
  const figures = running ?? job?.giveway;
  const usual = nextBound ?? known.status.max_slowdown_ppm;
  const rows: [string, number | null | undefined][] = [
    figures?.share_ppm ? ["Share of busy time", figures.share_ppm] : ["Bound", figures?.max_slowdown_ppm ?? usual],
    ["Realized mean", figures?.slowdown_ppm_realized],
    ["Realized p95", figures?.turn_slowdown_ppm_p95],
  ];
  const scale = 1.25 * Math.max(...rows.map(([, ppm]) => ppm ?? 0));
  const change = submitted((field) => {
    const ppm = Math.round(Number(field("bound")) * 1e4);
    setNextBound(ppm);
    if (running) void attempt.run(() => post(jobPath(running.id), { max_slowdown_ppm: ppm }));
  });
  return (
    <Panel title="Slowdown">
      <div class="meters">
        {rows.map(([name, ppm], index) => (
          <label key={name} class={index === 0 ? "bound" : undefined}>
            {name} <progress value={ppm ?? 0} max={scale} /> <b>{percent(ppm)}</b>
          </label>
        ))}
      </div>
      <p class="quiet">
        {job && figures
          ? `Job: ${jobName(job)}. Turns measured: ${count(figures.turns_clean + figures.turns_overlapped)}.`
          : "What training costs turns shows here once a job runs."}
        {!running && ` The next job's bound is ${percent(usual)}.`}
      </p>
      {running?.standing_aside && (
        <p class="notice" role="status">
          Training is standing aside for other programs, which want {known.status.machine.cores_wanted_by_others} of the
          cores. It speeds up when they end.
        </p>
      )}
      <form class="row" onSubmit={change}>
        <label class="row">
          New bound, in %
          <input name="bound" type="number" min="0.1" max="99.9" step="0.1" required />
        </label>
        <button type="submit">Set</button>
      </form>
      {attempt.problem}
    </Panel>
  );
}
