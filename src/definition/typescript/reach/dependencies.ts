// Finds the units that a unit depends on: those that it names, and those that may change them while the graph loads.

import { groupBy, pushTo } from "../../../util/collections/get-or-create.js";
import { reachable } from "../../../util/collections/reachable.js";
import { spanContains } from "../bundle/syntax.js";
import type { CodeSummary } from "./summary.js";
import { outermostOf, type Unit, type Units } from "./units.js";

/** The globals that code can change or call without affecting what any function computes. */
const harmlessGlobals = new Set(["console", "undefined", "Promise", "setTimeout", "setInterval"]);

export class UnitDependencies {
  /** The units that may affect any function, for example by setting a global or configuring a package. */
  readonly global: Unit[] = [];
  private readonly writers = new Map<Unit, Unit[]>();
  private readonly users: ReadonlyMap<Unit, (readonly [Unit, Unit])[]>;

  constructor(private readonly units: Units) {
    const uses = units.top.flatMap((user) => this.named(user).map((used) => [used, user] as const));
    this.users = groupBy(uses, ([used]) => used);
    for (const unit of units.top) {
      if (unit.kind === "external") this.global.push(unit);
      else if (unit.executes) this.recordEffects(unit);
    }
  }

  /** Returns the units that declare the names that some code uses. */
  named({ uses }: CodeSummary): Unit[] {
    return [...uses].flatMap(([name, position]) => this.units.bindingOf(name, position)?.unit ?? []);
  }

  /** Returns the units that can decide a name's value, starting with its declaration. A global has none. */
  decidersOf(name: string, position: number): Unit[] {
    const binding = this.units.bindingOf(name, position);
    if (!binding) return [];
    const { unit, isGiven } = binding;
    const outermost = outermostOf(unit);
    if (unit === outermost && !isGiven) return [unit, ...(this.writers.get(unit) ?? [])];
    // The enclosing statement's summary treats the variable as a local, so it does not say what changes it.
    const isConstant = !isGiven && !this.units.siblingsOf(unit).some((each) => this.mayChange(each, unit));
    return isConstant ? [unit] : [unit, ...this.usersAt(outermost.start)];
  }

  /** Checks whether a name's value comes from a loop or a call around the function, and so may differ for each node. */
  isCaptured(name: string, position: number): boolean {
    const binding = this.units.bindingOf(name, position);
    return Boolean(binding && (binding.isGiven || binding.unit.parent) && this.decidersOf(name, position).length > 1);
  }

  /** Returns the top-level unit at a position, and all units that use it. */
  usersAt(position: number): Unit[] {
    const outermost = this.units.top.filter((unit) => spanContains(unit, position));
    return [...reachable(outermost, (each) => this.users.get(each)?.map(([, user]) => user) ?? [])];
  }

  private mayChange(unit: Unit, target: Unit): boolean {
    const isNamed = target.declares.some((name) => unit.changes.has(name));
    return isNamed || (target.kind === "object" && unit.changesArguments && unit !== target);
  }

  /** Records the variables that a top-level unit may change as it runs, and whether it has a global effect. */
  private recordEffects(unit: Unit): void {
    const { units } = this;
    const run = reachable([unit], (each) => this.named(each));
    const changed = new Set<Unit>();
    let isGlobal = false;
    for (const each of run) {
      for (const name of [...each.changes, ...each.invokes]) {
        const target = units.bindingOf(name, each.start)?.unit;
        if (!target) isGlobal ||= !harmlessGlobals.has(name) && each.changes.has(name);
        else if (target.kind === "package" || target.kind === "external")
          isGlobal ||= each.invokes.has(name) || each === unit;
        // A function that came from an object or a call may change what that object holds.
        else if (each.changes.has(name) || (target.kind === "object" && each.calls.has(name))) changed.add(target);
        if (target?.kind !== "function" || !each.changesResults.has(name)) continue;
        for (const other of reachable([target], (from) => this.named(from)))
          if (other.kind === "object") changed.add(other);
      }
      if (each.changesArguments) for (const other of run) if (other.kind === "object") changed.add(other);
    }
    if (isGlobal) this.global.push(unit);
    // A variable may alias part of another, as after `const rates = settings.rates`.
    const aliased = (each: Unit): Unit[] =>
      each.kind === "object" ? this.named(each).filter(({ kind }) => kind === "object") : [];
    for (const target of reachable(changed, aliased)) if (target !== unit) pushTo(this.writers, target, unit);
  }
}
