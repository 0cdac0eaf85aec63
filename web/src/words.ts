/** How figures and names are spelled. A missing figure is a dash. */
import type { Adapters, Job, Status } from "./wire";

type Figure = number | null | undefined;

const spelled = (value: Figure, spell: (value: number) => string): string => (value == null ? "–" : spell(value));

export const count = (value: Figure): string => spelled(value, (each) => Math.round(each).toLocaleString("en"));
export const percent = (ppm: Figure): string => spelled(ppm, (each) => `${Number((each / 1e4).toFixed(1))}%`);
export const loss = (value: Figure): string => spelled(value, (each) => each.toFixed(3));
export const times = (value: number): string => (value === 1 ? "once" : `${value} times`);

export const duration = (seconds: Figure): string =>
  spelled(seconds, (each) => {
    if (each < 90) return `${Math.round(each)} s`;
    return each < 5400 ? `${Math.round(each / 60)} min` : `${(each / 3600).toFixed(1)} h`;
  });

export const jobName = (job: Job): string => job.suffix ?? job.id;

/** An adapter's short name where that means this one, which is the newest to have it. */
export function adapterName(adapters: Adapters, id: string): string {
  const short = adapters.data.find((each) => each.id === id)?.short_name;
  const taken = [...adapters.stable_names, ...adapters.data].some((each) => each.id === short);
  return short && !taken && adapters.data.find((each) => each.short_name === short)?.id === id ? short : id;
}

export function threadsInUse({ threads, machine }: Status): string {
  return machine.serving_threads < threads ? `${machine.serving_threads} of ${threads} threads` : `${threads} threads`;
}
