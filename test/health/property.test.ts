// @module-tag browser
import { test } from "vitest";
import { hasChromium, sharedBrowser } from "../support/browser.js";
import { checkHealth } from "./property.js";

const browse = sharedBrowser();

test.each([1, 2, 3, 4])(
  "with seed %i, the API, the commands and the web UI show the health that the records have",
  (seed) => checkHealth(seed, hasChromium ? browse : undefined),
);
