// @module-tag servers
import { describe } from "vitest";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { stateConformance } from "./conformance.js";
import { natsSite } from "./sites.js";

describe.runIf(hasNats)("one server", () => stateConformance(natsSite(sharedDeployment(1))));
