import type { NamePairs } from "../../core/records/names.js";
import type { NameTable } from "../../core/renames/name-table.js";

/** Gives each name of a definition an id of its own. The first id that is offered for a name wins. */
export class IdAssigner {
  private readonly ids = new Map<string, string>();
  private readonly taken = new Set<string>();

  constructor(readonly table: NameTable) {}

  /** The ids that differ from their names, sorted so that equal ids make equal definitions. */
  get differing(): NamePairs {
    return [...this.ids].filter(([name, id]) => name !== id).sort(([a], [b]) => (a < b ? -1 : 1));
  }

  idOf(name: string): string | undefined {
    return this.ids.get(name);
  }

  isTaken(id: string): boolean {
    return this.taken.has(id);
  }

  /** Gives an id to a name, unless either is in use. Returns whether it did. */
  offer(name: string, id: string | undefined): boolean {
    if (id === undefined || this.ids.has(name) || this.taken.has(id)) return false;
    this.ids.set(name, id);
    this.taken.add(id);
    return true;
  }

  /** Returns the id whose present name this is. A name that the store has never seen is its own id. */
  holderOf(name: string): string | undefined {
    const id = this.table.idOf(name);
    return this.table.nameOf(id) === name ? id : undefined;
  }

  /** Returns the id that an old name stands for, unless that has a later name which is still in use. */
  idOfOld(old: string, isInUse: (name: string) => boolean): string | undefined {
    const id = this.table.idOf(old);
    const present = this.table.nameOf(id);
    return present !== undefined && present !== old && isInUse(present) ? undefined : id;
  }

  /** Checks whether `renamed_from` has had its effect, so that it means nothing now, even if `old` is in use again. */
  isApplied(name: string, old: string): boolean {
    const id = this.table.idOf(name);
    return this.table.had(id, old) && this.table.nameOf(id) !== old;
  }

  /** Gives each name that is still without one the id of its present holder, else of its former one, else a new id. */
  async assignRest(
    names: readonly string[],
    mayResume?: (name: string, id: string) => Promise<boolean>,
  ): Promise<void> {
    for (const name of names) this.offer(name, this.holderOf(name));
    const rest = names.filter((name) => !this.ids.has(name));
    for (const name of rest) {
      const id = this.table.idOf(name);
      if (!this.taken.has(id) && (!mayResume || (await mayResume(name, id)))) this.offer(name, id);
    }
    for (const name of rest) {
      // No name has a hyphen, so these ids cannot be the first name of anything.
      for (let count = 1; !this.ids.has(name); count++) {
        const id = count === 1 ? name : `${name}-${count}`;
        if (!this.table.hasId(id)) this.offer(name, id);
      }
    }
  }
}
