import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Panel, type PanelProps, submitted, useAttempt } from "./parts";
import { adapterPath, post } from "./server";
import { adapterName } from "./words";

export function AdaptersPanel({ known: { adapters }, refresh }: PanelProps): VNode {
  const attempt = useAttempt(refresh);
  const [chosen, setChosen] = useState<string>();
  const adapter = adapters.data.find(({ id }) => id === chosen) ?? adapters.data[0];
  const promote = submitted((field) =>
    attempt.run(() => post(`${adapterPath(field("adapter"))}/promote`, { to: field("stable") })),
  );
  return (
    <Panel title="Stable names">
      {adapters.stable_names.map(({ id, target, history }) => (
        <div key={id} class="row spread">
          <p>
            <b>{id}</b> is {target === null ? "the base" : adapterName(adapters, target)}
          </p>
          <button
            type="button"
            aria-label={`Roll back ${id}`}
            disabled={history.length === 0}
            onClick={() => attempt.run(() => post(`${adapterPath(id)}/rollback`))}
          >
            Roll back
          </button>
        </div>
      ))}
      <p class="quiet">Clients that ask for a stable name get the adapter that was last promoted to it.</p>
      {adapter && (
        <form class="fields" onSubmit={promote}>
          <label>
            Adapter
            <select name="adapter" value={adapter.id} onChange={(event) => setChosen(event.currentTarget.value)}>
              {adapters.data.map(({ id }) => (
                <option key={id} value={id}>
                  {adapterName(adapters, id)}
                </option>
              ))}
            </select>
          </label>
          <label>
            Stable name <input name="stable" list="stable-names" required />
          </label>
          <datalist id="stable-names">
            {adapters.stable_names.map(({ id }) => (
              <option key={id} value={id} />
            ))}
          </datalist>
          <button type="submit">Promote</button>
        </form>
      )}
      {attempt.problem}
    </Panel>
  );
}
