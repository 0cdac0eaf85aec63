/** From a dropped file, by its report, to a job. */
import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { ModelOptions, type PanelProps, Problem, submitted, useAttempt } from "./parts";
import { post, remove, upload } from "./server";
import type { Report } from "./wire";
import { count, duration } from "./words";

const JOBS = "v1/fine_tuning/jobs";
const NO_COLUMNS = { input: "", output: "", instruction: "" };
const TEXT_FIELDS = [
  ["input", "Question's columns", "As in subject,body"],
  ["output", "Answer's column", "By its usual name"],
  ["instruction", "Instruction", "A system message"],
] as const;

function ReportView({ report }: { report: Report }): VNode {
  const parts = report.sample?.parts ?? [];
  const facts = {
    Rows: `${count(report.rows)}: ${report.rows_truncated} truncated, ${report.rows_skipped} skipped`,
    Tokens: `${count(report.tokens)}, of which ${count(report.trained_tokens)} are trained`,
    "A row's tokens": `median ${count(report.row_tokens?.p50)}, most ${count(report.row_tokens?.max)}`,
    Method: `${report.method}, in ${report.stops_when_enough ? "at most " : ""}${count(report.steps)} steps`,
    Cost: `${count(report.memory_mib)} MiB, and about ${duration(report.expected_s)} on an idle server`,
  };
  return (
    <>
      <dl>
        {Object.entries(facts).map(([name, value]) => [<dt key={name}>{name}</dt>, <dd key={value}>{value}</dd>])}
      </dl>
      {report.warnings.map((warning) => (
        <Problem key={warning} text={warning} />
      ))}
      {report.sample && (
        <figure>
          <figcaption class="quiet">
            Line {report.sample.line} as the model sees it. The trained part is marked.
          </figcaption>
          {[...new Set(parts.map((part) => part.sequence))].map((sequence) => (
            <pre key={sequence}>
              {parts
                .filter((part) => part.sequence === sequence)
                .map(({ text, trained }) => (trained ? <mark key={text}>{text}</mark> : text))}
            </pre>
          ))}
        </figure>
      )}
    </>
  );
}

export function NewJob({ known, refresh, nextBound }: PanelProps & { nextBound?: number }): VNode {
  const [file, setFile] = useState<{ name: string; id: string }>();
  const [report, setReport] = useState<Report>();
  const [settings, setSettings] = useState({ model: "", epochs: "", fit: "refuse", holdout: "", ...NO_COLUMNS });
  const attempt = useAttempt(refresh);
  const checking = useRef<AbortController>(null);

  const request = (id: string, { model, epochs, fit, holdout, input, output, instruction }: typeof settings) => ({
    training_file: id,
    model: model || undefined,
    hyperparameters: { n_epochs: epochs ? +epochs : "enough" },
    columns: { input: input ? input.split(",") : undefined, output: output || undefined },
    instruction: instruction || undefined,
    holdout: +holdout / 100 || undefined,
    fit,
    max_slowdown_ppm: nextBound,
  });
  /** Only the latest check counts. */
  const check = async (id: string, wanted: typeof settings) => {
    checking.current?.abort();
    checking.current = new AbortController();
    const { signal } = checking.current;
    try {
      setReport(await post<Report>(JOBS, { ...request(id, wanted), dry_run: true }, signal));
    } catch (error) {
      if (signal.aborted) return;
      setReport(undefined);
      throw error;
    }
  };
  const forget = () => {
    checking.current?.abort();
    setFile(undefined);
    setReport(undefined);
  };
  const discard = async () => {
    forget();
    if (file) await remove(`v1/files/${file.id}`);
  };
  const take = (chosen: File | undefined) =>
    chosen &&
    attempt.run(async () => {
      await discard();
      const id = await upload(chosen);
      setFile({ name: chosen.name, id });
      // The last file's columns and instruction are not this one's.
      const fresh = { ...settings, ...NO_COLUMNS };
      setSettings(fresh);
      await check(id, fresh);
    });
  const change = (changes: Partial<typeof settings>) => {
    setSettings({ ...settings, ...changes });
    if (file) void attempt.run(() => check(file.id, { ...settings, ...changes }));
  };
  const start = submitted((field) =>
    attempt.run(async () => {
      if (file) await post(JOBS, { ...request(file.id, settings), suffix: field("name") || undefined });
      forget();
    }),
  );

  return (
    <>
      <label
        class="drop"
        onDragOver={(event) => event.preventDefault()}
        onDrop={(event) => {
          event.preventDefault();
          void take(event.dataTransfer?.files[0]);
        }}
      >
        Drop a training file here, or choose one: JSONL, JSON, CSV, TSV, Parquet, xlsx or a document
        <input
          type="file"
          onChange={({ currentTarget: input }) => {
            void take(input.files?.[0]);
            input.value = "";
          }}
        />
      </label>
      {file && (
        <form key={file.id} class="card" aria-label="New job" onSubmit={start}>
          <h3>{file.name}</h3>
          {report && <ReportView report={report} />}
          <div class="fields">
            <label>
              Name <input name="name" defaultValue={file.name.replace(/\.[^.]*$/, "")} />
            </label>
            <label>
              From
              <select value={settings.model} onChange={(event) => change({ model: event.currentTarget.value })}>
                <ModelOptions known={known} />
              </select>
            </label>
            <label>
              Epochs
              <input
                type="number"
                min="1"
                placeholder="Enough"
                defaultValue={settings.epochs}
                onChange={(event) => change({ epochs: event.currentTarget.value })}
              />
            </label>
            <label>
              Hold out, in %
              <input
                type="number"
                min="0"
                max="90"
                placeholder="None"
                defaultValue={settings.holdout}
                onChange={(event) => change({ holdout: event.currentTarget.value })}
              />
            </label>
            {TEXT_FIELDS.map(([key, label, hint]) => (
              <label key={key}>
                {label}
                <input
                  placeholder={hint}
                  defaultValue={settings[key]}
                  onChange={(event) => change({ [key]: event.currentTarget.value.trim() })}
                />
              </label>
            ))}
            <label>
              Longer rows
              <select value={settings.fit} onChange={(event) => change({ fit: event.currentTarget.value })}>
                <option value="refuse">Refuse the job</option>
                <option value="skip">Skip them</option>
                <option value="keep_tail">Keep their end</option>
                <option value="drop_oldest">Drop old exchanges</option>
              </select>
            </label>
          </div>
          <div class="row">
            <button type="submit" class="first" disabled={!report?.would_train}>
              Start
            </button>
            <button type="button" onClick={() => attempt.run(discard)}>
              Discard
            </button>
          </div>
        </form>
      )}
      <p role="status" class="quiet">
        {attempt.busy ? "Reading the file…" : ""}
      </p>
      {attempt.problem}
    </>
  );
}
