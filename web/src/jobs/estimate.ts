/** A job's time, in words. */
import { duration } from "../parts/words";

/** `mostSeconds` is for every planned step. `ending` follows the likely time, as in "left". */
export function estimate(likelySeconds: number, mostSeconds: number, ending: string): string {
  const [likely, most] = [duration(likelySeconds), duration(mostSeconds)];
  return `about ${likely} ${ending}${likely === most ? "" : `, or ${most} if it needs every step`}`;
}
