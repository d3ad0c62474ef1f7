// The `state_key` operator. Each call checks once. Between checks the scheduler watches the State key.
import { TaskError } from "../model/errors.js";
import { markOfSighting, nameOfStateKey, sightingOfValue } from "../model/found.js";
import { jsonNull, tryCanonicalJson } from "../model/json.js";
import type { StateKeyParams } from "../model/params.js";
import type { Attempt, Ending } from "../model/task.js";
import type { Clock } from "../model/world.js";

export async function lookAtKey(attempt: Attempt<StateKeyParams>, clock: Clock): Promise<Ending> {
  const { state, key, timeout } = attempt.params;
  const place = { bucket: state.replace(".", "_"), key };
  const text = await attempt.readState(place);
  if (text !== undefined) {
    // Another client may write a key with no content, as a flag.
    const output = text === "" ? jsonNull : tryCanonicalJson(text);
    if (output === undefined)
      throw new TaskError(`the value of ${key} in ${state} is not JSON; write it as JSON, and rerun`);
    const seen = { [nameOfStateKey(state, key)]: markOfSighting(sightingOfValue(text)) };
    // A State key whose name holds a secret is not stored.
    return {
      kind: "succeeded",
      output,
      trace: attempt.mask(key) === key ? { accesses: [], objects: seen } : undefined,
    };
  }
  const leftMs = attempt.firstStartedAtMs + timeout.ms - clock.now();
  if (leftMs <= 0) throw new TaskError(`${key} in ${state} got no value within ${timeout.text}`);
  return { kind: "not_yet", againMs: leftMs, reason: `${key} in ${state} to get a value`, wake: place };
}
