// Tunes V8's garbage collector. By default a heap grows to four times what it last held, and a task's objects are taken
// for long-lived ones, which in a large run leaves a gigabyte of garbage. The flags are set late, since V8 refuses
// cached bytecode, Node's too, once they differ.

const tight = "--heap-growing-percent=40 --no-allocation-site-pretenuring";
const usual = "--heap-growing-percent=0 --allocation-site-pretenuring";
/**
 * Node 20 optimises a function after a few hundred calls, which costs a run of a thousand programs a fifth of its
 * processor time and never pays off. Later versions wait longer, and lack this flag.
 */
let optimiseLater = process.versions.v8.startsWith("11.") ? " --interrupt-budget=1000000" : "";
/** Returns the flag by which the young generation grows. Fully grown, it takes 32 MB or more. */
const youngGrowth = (factor: number): string => `--semi-space-growth-factor=${factor}`;
const startUpMs = 300;
const brieflyMs = 5000;
/** How many nodes or tasks pass between tightenings. So many must be small, so most garbage is freshet's. */
const manyJobs = 2000;

const setFlags = (flags: string): void => process.getBuiltinModule("node:v8").setFlagsFromString(flags);

/** Tightens the heap for good. It is for a process that runs no user code. */
export function tightenHeapAfterStartUp(): void {
  setTimeout(() => setFlags(tight + optimiseLater), startUpMs).unref();
}

/** Leaves the optimiser as it is, in a process that runs functions. They come so fast that optimising does pay off. */
export function optimiseAsUsual(): void {
  optimiseLater = "";
}

let jobs = 0;
let restoreTimer: NodeJS.Timeout | undefined;

/**
 * Counts a node that a runner builds, or a task that it starts, and tightens its heap after many. That lasts a few
 * seconds only, since a function that builds gigabytes would be a third slower.
 */
export function countRunnerJob(): void {
  if (++jobs % manyJobs !== 0) return;
  clearTimeout(restoreTimer);
  restoreTimer = setTimeout(setFlags, brieflyMs, `${usual} ${youngGrowth(2)}`).unref();
  setFlags(`${tight} ${youngGrowth(1)}`);
}
