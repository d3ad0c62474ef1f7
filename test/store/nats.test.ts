import { describe } from "vitest";
import { twoNatsStores } from "../state/sites.js";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { conformance } from "./conformance.js";

describe.runIf(hasNats)("one server", () => conformance(twoNatsStores(sharedDeployment(1))));
