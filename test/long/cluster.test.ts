import { describe } from "vitest";
import { natsBackend, natsQueues, twoNatsStores } from "../state/backends.js";
import { stateConformance } from "../state/conformance.js";
import { conformance } from "../storage/conformance.js";
import { lostResponses } from "../storage/lost-responses.js";
import { queueConformance } from "../storage/queue-conformance.js";
import { sharedDeployment } from "../support/nats.js";

describe("the backend on a cluster of three", () => {
  const deployment = sharedDeployment(3);
  conformance(twoNatsStores(deployment));
  lostResponses(deployment);
});
describe("State on a cluster of three", () => stateConformance(natsBackend(sharedDeployment(3))));
describe("the queue on a cluster of three", () => queueConformance(natsQueues(sharedDeployment(3))));
