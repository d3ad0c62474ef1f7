// @module-tag servers
import { describe } from "vitest";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { natsBackend } from "./backends.js";
import { stateConformance } from "./conformance.js";

describe.runIf(hasNats)("one server", () => stateConformance(natsBackend(sharedDeployment(1))));
