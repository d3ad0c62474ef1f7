// V8 lets a heap grow to four times what it last held, and takes a task's objects for long-lived ones. In a large run
// that is a gigabyte of garbage. These settings are made late, since V8 refuses kept bytecode, Node's too, once they differ.

const tight = "--heap-growing-percent=40 --no-allocation-site-pretenuring";
const usual = "--heap-growing-percent=0 --allocation-site-pretenuring";
const startUpMs = 300;
const spellMs = 5000;

const setFlags = async (flags: string): Promise<void> => (await import("node:v8")).setFlagsFromString(flags);

/** For a process that runs no code of a user's. */
export function tightenHeapAfterStartUp(): void {
  setTimeout(setFlags, startUpMs, tight).unref();
}

let spell: NodeJS.Timeout | undefined;

/** For a host. Not for good: a function that builds gigabytes would be a third slower. */
export function tightenHeapForASpell(): void {
  clearTimeout(spell);
  spell = setTimeout(setFlags, spellMs, usual).unref();
  void setFlags(tight);
}
