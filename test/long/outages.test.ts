import { describe, expect, test } from "vitest";
import { outages } from "../state/outages.js";
import { natsServer } from "../support/nats.js";
import { until } from "../support/project.js";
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
  const ended = failure(done);
  await until(() => proxies.refusals > 0);
  const refused = failure(cursors.put("b", 1));
  const [read, ...queued] = await Promise.all(
    [cursors.get("a"), ...[1, 2, 3].map((n) => cursors.modify("c", () => n))].map(failure),
  );
  expect(queued.map(({ name }) => name)).toEqual(["StateError", "StateError", "StateError"]);
  const errors = [await inFlight, read, await ended, await refused];
  expect(errors.map(({ name }) => name)).toEqual(["UnknownOutcomeError", "StateError", "StateError", "StateError"]);
  for (const { message } of errors) expect(message).toContain(`${proxies.store} was not available for 30 s`);
  proxies.restore();
  expect(await cursors.keys()).toEqual(["a"]);
});
