import { defaultTimings, type Timings } from "../core/timings.js";

/** This process's timings. freshet's own tests shorten them through a variable, which reaches the launcher too. */
export const timings: Timings = { ...defaultTimings, ...JSON.parse(process.env.FRESHET_TEST_TIMINGS ?? "{}") };
