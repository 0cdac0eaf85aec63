import type { VNode } from "preact";
import type { Offer } from "../chat/chats";
import { type Action, useAction } from "../parts/action";
import { BoundForm } from "../parts/bound-form";
import { Button } from "../parts/controls";
import { inFormWords } from "../parts/form-words";
import { addressOf, jobName } from "../parts/names";
import { FoldingCard, type PanelProps, Problem } from "../parts/panel";
import { count, facts, loss, percent } from "../parts/words";
import { jobPath, post } from "../server/calls";
import { downloadFile } from "../server/files";
import type { Job } from "../server/wire";
import { estimate } from "./estimate";
import { EXAMPLE_QUESTION, isExample } from "./example";
import { Loss } from "./loss";

const VERBS: Record<string, string[]> = {
  validating_files: ["Pause", "Cancel"],
  queued: ["Pause", "Cancel"],
  running: ["Pause", "Cancel"],
  paused: ["Resume", "Cancel"],
  failed: ["Resume"],
};

function progressOf({ status, hyperparameters, finished_at, giveway: figures }: Job): string {
  const { eta_s: most, likely_eta_s: likely } = figures;
  const atMost = hyperparameters.n_epochs === "enough" ? "at most " : "";
  const running = status === "running";
  const ofSteps = figures.steps !== null && finished_at === null ? ` of ${atMost}${count(figures.steps)}` : "";
  return facts(
    `step ${count(figures.step)}${ofSteps}`,
    figures.train_loss !== null && `loss ${loss(figures.train_loss)}`,
    figures.valid_loss !== null && `held-out loss ${loss(figures.valid_loss_before)} to ${loss(figures.valid_loss)}`,
    running && Boolean(figures.tokens_per_s) && `${count(figures.tokens_per_s)} tokens/s`,
    running && (most === null || likely === null ? "measuring the time left" : estimate(likely, most, "left")),
  );
}

function Pacing({ job, action }: { job: Job; action: Action }): VNode {
  const { follows_server_bound: follows, max_slowdown_ppm: bound, share_ppm: share } = job.giveway;
  const pace = (change: object) => action.run(JSON.stringify(change), () => post(jobPath(job.id), change));
  const own =
    bound === null
      ? `It takes a fixed ${percent(share)} of the device.`
      : `It has its own bound, of ${percent(bound)}.`;
  return (
    <>
      <p class="quiet">{follows ? `It follows the server's bound, of ${percent(bound)}.` : own}</p>
      <BoundForm label="This job's bound" set={(ppm) => pace({ max_slowdown_ppm: ppm })}>
        <Button off={follows} press={() => pace({ follows_server_bound: true })}>
          Follow the server's
        </Button>
      </BoundForm>
    </>
  );
}

export function JobCard({ job, known, refresh, offer }: PanelProps & { job: Job; offer: Offer }): VNode {
  const action = useAction(refresh);
  const act = (verb: string) => {
    if (verb === "Cancel" && !confirm(`Cancel ${jobName(job)}? It cannot be resumed.`)) return;
    action.run(verb, () => post(`${jobPath(job.id)}/${verb.toLowerCase()}`));
  };
  const tools = (
    <>
      <span class={`state ${job.status}`}>{job.status.replace("_", " ")}</span>
      {VERBS[job.status]?.map((verb) => (
        // Pause and Resume are one button, so that it keeps the keyboard's focus.
        <Button key={verb === "Cancel"} press={() => act(verb)}>
          {verb}
        </Button>
      ))}
    </>
  );
  const { gate, summary, held_out_file: heldOut, step, tokens_done, tokens_total } = job.giveway;
  const adapter = known.adapters.data.find(({ id }) => id === job.fine_tuned_model);
  const tryIt = (question?: string) => adapter && offer([adapter.base, addressOf(known.adapters, adapter)], question);
  const unfinished = job.finished_at === null;
  return (
    <FoldingCard
      title={jobName(job)}
      tools={tools}
      usuallyOpen={job === known.jobs[0] || job.id === known.status.job?.id}
      problem={<Problem text={action.problem} />}
    >
      {adapter && isExample(job) && (
        <div class="beside offer">
          <Button main press={() => tryIt(EXAMPLE_QUESTION)}>
            Ask it in the chat
          </Button>
          <p>“{EXAMPLE_QUESTION}” The base and the adapter answer side by side.</p>
        </div>
      )}
      {unfinished && <progress aria-label="Progress" value={tokens_done} max={tokens_total ?? 1} />}
      <p class="quiet progress">{progressOf(job)}</p>
      <Loss job={job} hidden={step < 2} />
      {summary && <p>{inFormWords(summary)}</p>}
      {gate && <p>{`${gate.promoted ? "Promoted" : "Not promoted"} to ${gate.to}. ${gate.reason}`}</p>}
      <Problem text={job.error ? inFormWords(job.error.message) : undefined} />
      {unfinished && <Pacing job={job} action={action} />}
      <div class="row">
        {adapter && !isExample(job) && <Button press={() => tryIt()}>Try it in the chat</Button>}
        {heldOut && (
          <Button press={() => action.run("download", () => downloadFile(heldOut, "held-out.jsonl"))}>
            Download the held-out rows
          </Button>
        )}
      </div>
    </FoldingCard>
  );
}
