// Maps the names of graphs to the ids under which the store keeps them. A graph that was never renamed is its own id.

import type { NameChange } from "../records/records.js";

/** Ends the id of a name that no graph has now, and under which nothing is stored. No valid name has a dash. */
const unused = "-unused";
/** Ends the name of what is left of a graph without runs, after another graph was renamed to its name. */
const replaced = "-replaced";

const without = (text: string, suffix: string): string | undefined =>
  text.endsWith(suffix) ? text.slice(0, -suffix.length) : undefined;

/** The names of graphs after a list of changes. `idOf` and `nameOf` are each other's inverse. */
export class GraphNames {
  private readonly ids = new Map<string, string>();
  private readonly names = new Map<string, string>();
  /** The last change that took each name from a graph. */
  private readonly departures = new Map<string, NameChange>();

  constructor(readonly changes: readonly NameChange[]) {
    for (const change of changes) {
      this.names.set(change.id, change.to);
      if (change.from !== undefined) this.departures.set(change.from, change);
    }
    for (const [id, name] of this.names) this.ids.set(name, id);
  }

  /** Checks whether any change mentions a name, as a name or as an id. */
  mentions(name: string): boolean {
    return this.ids.has(name) || this.names.has(name) || this.departures.has(name);
  }

  /** Checks whether a new graph of this name would need a new id. */
  isVacated(name: string): boolean {
    return !this.ids.has(name) && this.mentions(name);
  }

  idOf(name: string): string {
    return this.ids.get(name) ?? (this.mentions(name) ? name + unused : (without(name, replaced) ?? name));
  }

  /** Like `idOf`, but a former name or an id stands for its graph until another graph takes it as its name. */
  idOfAny(name: string): string {
    return this.isVacated(name) ? (this.departureOf(name)?.id ?? name) : this.idOf(name);
  }

  nameOf(id: string): string {
    return this.names.get(id) ?? (this.mentions(id) ? id + replaced : (without(id, unused) ?? id));
  }

  /** Like `nameOf`, but what a replaced graph has left, such as its assets, goes to the graph that has its name. */
  heirOf(id: string): string {
    const name = this.nameOf(id);
    return without(name, replaced) ?? name;
  }

  /** Returns the change that took a name from a graph, unless a graph has that name now. */
  departureOf(name: string): NameChange | undefined {
    return this.ids.has(name) ? undefined : this.departures.get(name);
  }

  /** Returns the present name of the graph that had a name, unless a graph has that name now. */
  successorOf(name: string): string | undefined {
    const change = this.departureOf(name);
    return change && this.nameOf(change.id);
  }

  /** Returns the changes of the graph that has this name now. */
  changesOf(name: string): NameChange[] {
    const id = this.idOf(name);
    return this.changes.filter((change) => change.id === id);
  }
}
