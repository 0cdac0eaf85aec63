import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Loss } from "./loss";
import { NewJob } from "./new-job";
import { Panel, type PanelProps, Problem, useAttempt } from "./parts";
import { download, jobPath, post } from "./server";
import type { Figures, Job } from "./wire";
import { count, duration, jobName, loss } from "./words";

const VERBS: Record<string, string[]> = {
  validating_files: ["Pause", "Cancel"],
  queued: ["Pause", "Cancel"],
  running: ["Pause", "Cancel"],
  paused: ["Resume", "Cancel"],
  failed: ["Resume"],
};

function progressOf(status: string, figures: Figures): string {
  const parts = [`step ${count(figures.step)} of ${count(figures.steps)}`, `loss ${loss(figures.train_loss)}`];
  if (figures.valid_loss !== null)
    parts.push(`held-out loss ${loss(figures.valid_loss_before)} to ${loss(figures.valid_loss)}`);
  if (status === "running") parts.push(`${count(figures.tokens_per_s)} tokens/s`, `${duration(figures.eta_s)} left`);
  return parts.join(" · ");
}

function JobView(props: { job: Job; open: boolean; toggle: () => void; refresh: () => void }): VNode {
  const { job, open } = props;
  const attempt = useAttempt(props.refresh);
  const act = (verb: string) => {
    if (verb === "Cancel" && !confirm(`Cancel ${jobName(job)}? It cannot be resumed.`)) return;
    void attempt.run(() => post(`${jobPath(job.id)}/${verb.toLowerCase()}`));
  };
  const { gate, held_out_file: heldOut } = job.giveway;
  return (
    <li class="card">
      <div class="row spread">
        <button type="button" class="plain" aria-expanded={open} onClick={props.toggle}>
          {jobName(job)}
        </button>
        <div class="row">
          <span class="quiet">{job.status.replace("_", " ")}</span>
          {VERBS[job.status]?.map((verb) => (
            // Pause and Resume are one button, so that it keeps the keyboard's focus.
            <button key={verb === "Cancel"} type="button" onClick={() => act(verb)}>
              {verb}
            </button>
          ))}
        </div>
      </div>
      {open && (
        <>
          <progress aria-label="Progress" value={job.giveway.tokens_done} max={job.giveway.tokens_total ?? 1} />
          <p class="quiet">{progressOf(job.status, job.giveway)}</p>
          <Loss job={job} />
          {job.giveway.summary && <p>{job.giveway.summary}</p>}
          {heldOut && (
            <button
              type="button"
              onClick={() => attempt.run(() => download(`v1/files/${heldOut}/content`, "held-out.jsonl"))}
            >
              Download the held-out rows
            </button>
          )}
          {gate?.promoted && <p>{`Promoted to ${gate.to}. ${gate.reason}`}</p>}
          {job.error?.message && <Problem text={job.error.message} />}
        </>
      )}
      {attempt.problem}
    </li>
  );
}

export function JobsPanel(props: PanelProps & { nextBound?: number }): VNode {
  const { jobs, status } = props.known;
  const [toggled, setToggled] = useState<Record<string, boolean>>({});
  return (
    <Panel title="Jobs">
      <NewJob {...props} />
      <ul class="column">
        {jobs.map((job, index) => {
          const open = toggled[job.id] ?? (index === 0 || job.id === status.job?.id);
          const toggle = () => setToggled({ ...toggled, [job.id]: !open });
          return <JobView key={job.id} job={job} open={open} toggle={toggle} refresh={props.refresh} />;
        })}
      </ul>
    </Panel>
  );
}
