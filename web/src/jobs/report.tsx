/** What a job would do with a file. */
import { Fragment, type VNode } from "preact";
import { count, facts } from "../parts/words";
import type { Report } from "../server/wire";
import { estimate } from "./estimate";

export function ReportView({ report }: { report: Report }): VNode {
  const parts = report.sample?.parts ?? [];
  const atMost = report.stops_when_enough ? "at most " : "";
  const lines = {
    Rows: facts(
      count(report.rows),
      report.rows_truncated > 0 && `${count(report.rows_truncated)} shortened`,
      report.rows_skipped > 0 && `${count(report.rows_skipped)} skipped`,
    ),
    Tokens: `${count(report.tokens)}, of which ${count(report.trained_tokens)} are trained`,
    "A row's tokens": `median ${count(report.row_tokens?.p50)}, most ${count(report.row_tokens?.max)}`,
    Method: `${report.method === "dpo" ? "preferences (DPO)" : report.method}, in ${atMost}${count(report.steps)} steps`,
    Time: estimate(report.likely_s, report.expected_s, "on an idle server"),
    Memory: `${count(report.memory_mib)} MiB`,
  };
  return (
    <>
      <dl>
        {Object.entries(lines).map(([name, value]) => (
          <Fragment key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </Fragment>
        ))}
      </dl>
      {report.sample && (
        <figure class="column">
          <figcaption class="quiet">
            Line {report.sample.line} as the model sees it. It learns to write the marked part.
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
