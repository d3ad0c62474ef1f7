export interface LogPart {
  readonly bytes: Uint8Array;
  /** Rises within a log. */
  readonly position: number;
}
