// Tunes V8's garbage collector. By default a heap grows to four times what it last held, and a task's objects are taken
// for long-lived ones, which in a large run leaves a gigabyte of garbage. The flags are set late, since V8 refuses
// cached bytecode, Node's too, once they differ.

const tight = "--heap-growing-percent=40 --no-allocation-site-pretenuring";
const usual = "--heap-growing-percent=0 --allocation-site-pretenuring";
/**
 * Node 20 optimises a function after a few hundred calls, which costs a run of a thousand tasks a fifth of its processor
 * time and never pays off. Later versions wait longer, and lack this flag.
 */
const optimiseLater = process.versions.v8.startsWith("11.") ? " --interrupt-budget=1000000" : "";
const startUpMs = 300;
const brieflyMs = 5000;

const setFlags = async (flags: string): Promise<void> => (await import("node:v8")).setFlagsFromString(flags);

/** Tightens the heap for good. It is for a process that runs no user code. */
export function tightenHeapAfterStartUp(): void {
  setTimeout(setFlags, startUpMs, tight + optimiseLater).unref();
}

let restoreTimer: NodeJS.Timeout | undefined;

/** Tightens a runner's heap for a few seconds only, since a function that builds gigabytes would be a third slower. */
export function tightenHeapBriefly(): void {
  clearTimeout(restoreTimer);
  restoreTimer = setTimeout(setFlags, brieflyMs, usual).unref();
  void setFlags(tight);
}
