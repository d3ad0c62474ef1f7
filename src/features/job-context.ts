import type { Background } from "../util/async/background.js";
import type { Logger } from "../util/logger.js";
import type { AppContext } from "./context.js";

/** The context that the leading daemon passes to its background jobs. */
export interface JobContext extends AppContext {
  readonly log: Logger;
  readonly background: Background;
  /** Aborts when the daemon stops being the leader. */
  readonly signal: AbortSignal;
}
