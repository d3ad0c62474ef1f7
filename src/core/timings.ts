/** The waits that decide how soon freshet reacts to a process that does not end or answer. */
export const defaultTimings = {
  heartbeatPeriodMs: 3000,
  /** A heartbeat's life. It outlasts a NATS failover, yet a dead worker's tasks restart within twenty seconds. */
  heartbeatTtlMs: 17_000,
  /** The time between a program's SIGTERM and its SIGKILL. */
  killGraceMs: 5000,
  /** How long a function may take to end after its signal aborts, and how long a runner may take to answer. */
  runnerGraceMs: 2000,
  /** Extra time for an idle runner to answer, since code that an earlier task left behind may be computing. */
  idleRunnerMs: 8000,
};

export type Timings = Readonly<typeof defaultTimings>;
