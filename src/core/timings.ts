/** The waits that decide how soon freshet reacts to a process that does not end or answer. */
export const defaultTimings = {
  heartbeatPeriodMs: 3000,
  /** A heartbeat's life. It outlasts a NATS failover, yet a dead worker's tasks restart within twenty seconds. */
  heartbeatTtlMs: 17_000,
  /** How often a process that waits for another asks the store whether that one still lives, at first and later. */
  firstPollMs: 20,
  pollMs: 1000,
  /** How often a task's log is written to the store, and how often a command that follows the log reads it. */
  logPeriodMs: 50,
  /** How long a task may wait for a slot after its claim. With 0, a task is claimed only for a free slot. */
  earlyClaimMs: 0,
  /** How long the tasks of a batch that has stopped growing wait for the upstreams of their neighbours. */
  batchWaitMs: 300_000,
  /** The time between a program's SIGTERM and its SIGKILL. */
  killGraceMs: 5000,
  /** How long a function may take to end after its signal aborts, and how long a runner may take to answer. */
  runnerGraceMs: 2000,
  /** Extra time for an idle runner to answer, since code that an earlier task left behind may be computing. */
  idleRunnerMs: 8000,
};

export type Timings = Readonly<typeof defaultTimings>;

/** The timings of a store in a bucket, where each request costs money. A takeover still takes less than a minute. */
export const bucketTimings: Timings = {
  ...defaultTimings,
  heartbeatPeriodMs: 15_000,
  heartbeatTtlMs: 50_000,
  firstPollMs: 1000,
  pollMs: 10_000,
  logPeriodMs: 2000,
  earlyClaimMs: 1000,
};
