import type { Control } from "../control/control.js";
import type { Background } from "../model/background.js";
import type { Journal } from "./journal.js";

/** What the duties of a scheduling daemon share. */
export interface Context extends Control {
  readonly log: Journal;
  readonly background: Background;
  /** Aborts when the daemon stops scheduling. */
  readonly signal: AbortSignal;
}
