import type { Control } from "../control/control.js";
import type { Background } from "../model/background.js";
import type { Journal } from "./journal.js";

/** The context that the leading daemon passes to its background jobs. */
export interface Context extends Control {
  readonly log: Journal;
  readonly background: Background;
  /** Aborts when the daemon stops being the leader. */
  readonly signal: AbortSignal;
}
