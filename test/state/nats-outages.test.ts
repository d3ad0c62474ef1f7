// @module-tag servers
import { describe } from "vitest";
import { hasNats } from "../support/nats.js";
import { outages } from "./outages.js";

describe.runIf(hasNats)("one server", () => outages(1));
