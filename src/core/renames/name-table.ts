import type { NamePairs } from "../records/names.js";

/**
 * The present and former names of ids. A name that is not in the table is its own id. A name stands for the id that had
 * it last, so a former name keeps working until something else takes it.
 */
export class NameTable {
  private readonly ids: ReadonlyMap<string, string>;
  private readonly names: ReadonlyMap<string, string>;
  private given: ReadonlySet<string> | undefined;

  constructor(readonly pairs: NamePairs = []) {
    this.ids = new Map(pairs);
    this.names = new Map(pairs.map(([name, id]) => [id, name]));
  }

  get isEmpty(): boolean {
    return this.pairs.length === 0;
  }

  /** Returns the id that a present or former name stands for. */
  idOf(name: string): string {
    return this.ids.get(name) ?? name;
  }

  /** Returns an id's present name, or undefined if something else has taken that name. */
  nameOf(id: string): string | undefined {
    const name = this.names.get(id) ?? id;
    return this.idOf(name) === id ? name : undefined;
  }

  /** Returns the name to show for an id. */
  labelOf(id: string): string {
    return this.nameOf(id) ?? `${this.names.get(id) ?? id}-replaced`;
  }

  /** Returns the present name of whatever a present or former name stands for. */
  presentName(name: string): string {
    return this.nameOf(this.idOf(name)) ?? name;
  }

  hasName(name: string): boolean {
    return this.ids.has(name);
  }

  hasId(id: string): boolean {
    return this.names.has(id);
  }

  /** Checks whether an id has or once had a name. */
  had(id: string, name: string): boolean {
    this.given ??= new Set(this.pairs.map(String));
    return this.given.has(String([name, id]));
  }

  /** Returns the table with these present names, and these former ones. It returns itself if it has them already. */
  with(present: NamePairs, former: NamePairs): NameTable {
    const older = former.filter(([name, id]) => !this.had(id, name));
    const mentioned = new Set(older.flat());
    const newer = present.filter(([name, id]) => this.nameOf(id) !== name || mentioned.has(name) || mentioned.has(id));
    if (older.length + newer.length === 0) return this;
    // A name that is its own id is about to be hidden by the new pairs, so it is written down.
    const isImplied = (name: string): boolean => !this.hasName(name) && !this.hasId(name);
    const implied = newer
      .flat()
      .flatMap((name) => (isImplied(name) && !name.includes("-") ? [[name, name] as const] : []));
    const latest = new Map<string, NamePairs[number]>();
    for (const pair of [...older, ...implied, ...this.pairs, ...newer]) {
      latest.delete(String(pair));
      latest.set(String(pair), pair);
    }
    return new NameTable([...latest.values()]);
  }
}

export const noNames = new NameTable();
