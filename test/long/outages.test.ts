import { describe, expect, test } from "vitest";
import { outages } from "../state/outages.js";
import { natsServer } from "../support/nats.js";
import { Proxies } from "../support/proxy.js";
import { billing, failure, watched } from "../support/state.js";

describe("a cluster of three", () => outages(3));

test("when a server stays away, each call and watch ends with what is known of it", async () => {
  const proxies = await Proxies.before((await natsServer()).url);
  const { cursors } = await billing(proxies.store);
  const { done } = await watched(cursors);
  const lost = proxies.loseAnswer();
  const inFlight = failure(cursors.put("a", 1));
  await lost;
  const read = await failure(cursors.get("a"));
  const errors = [await inFlight, read, await failure(done), await failure(cursors.put("b", 1))];
  expect(errors.map(({ name }) => name)).toEqual(["UnknownOutcomeError", "StateError", "StateError", "StateError"]);
  for (const { message } of errors) expect(message).toContain(`${proxies.store} was not available for 30 s`);
  proxies.mend();
  expect(await cursors.keys()).toEqual(["a"]);
});
