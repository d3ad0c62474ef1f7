import { test } from "vitest";
import { checkHealth } from "../health/property.js";
import { hasChromium, sharedBrowser } from "../support/browser.js";

const browse = sharedBrowser();

test.each(Array.from({ length: 20 }, (_, at) => 5 + at))(
  "with seed %i, the API, the commands and the web UI show the health that the records have",
  (seed) => checkHealth(seed, hasChromium ? browse : undefined),
);
