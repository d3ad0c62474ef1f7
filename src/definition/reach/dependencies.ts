// Which units a unit depends on: those that it names, and those that may change them while the script loads.
import { reachable } from "../../model/graph.js";
import type { Summary } from "./summary.js";
import { groupBy, holds } from "./syntax.js";
import { outermostOf, type Unit, type Units } from "./units.js";

/** Changing or calling these alters nothing that a function computes. */
const harmlessGlobals = new Set(["console", "undefined", "Promise", "setTimeout", "setInterval"]);

export class Dependencies {
  /** The units that may affect any function, as by setting a global or setting a package up. */
  readonly global: Unit[] = [];
  private readonly writers = new Map<Unit, Unit[]>();
  private readonly users: ReadonlyMap<Unit, (readonly [Unit, Unit])[]>;

  constructor(private readonly units: Units) {
    const uses = units.top.flatMap((user) => this.named(user).map((used) => [used, user] as const));
    this.users = groupBy(uses, ([used]) => used);
    for (const unit of units.top) {
      if (unit.kind === "external") this.global.push(unit);
      else if (unit.executes) this.noteEffects(unit);
    }
  }

  /** Gives the units that declare the names that it uses. */
  named({ uses }: Summary): Unit[] {
    return [...uses].flatMap(([name, position]) => this.units.bindingOf(name, position)?.unit ?? []);
  }

  /** Gives all that can decide the value of one name, its own declaration first. None for a global. */
  behind(name: string, position: number): Unit[] {
    const binding = this.units.bindingOf(name, position);
    if (!binding) return [];
    const { unit, isGiven } = binding;
    const outermost = outermostOf(unit);
    if (unit === outermost && !isGiven) return [unit, ...(this.writers.get(unit) ?? [])];
    // The summary of the statement around it treats the variable as a local, so it cannot say who changes it.
    const isConstant = !isGiven && !this.units.siblingsOf(unit).some((each) => this.mayChange(each, unit));
    return isConstant ? [unit] : [unit, ...this.around(outermost.start)];
  }

  /** Tells whether a name's value comes from a loop or a call around the function, and may differ for each node. */
  isCaptured(name: string, position: number): boolean {
    const binding = this.units.bindingOf(name, position);
    return Boolean(binding && (binding.isGiven || binding.unit.parent) && this.behind(name, position).length > 1);
  }

  /** Gives the top-level unit at a position, and all that use it. */
  around(position: number): Unit[] {
    const outermost = this.units.top.filter((unit) => holds(unit, position));
    return [...reachable(outermost, (each) => this.users.get(each)?.map(([, user]) => user) ?? [])];
  }

  private mayChange(unit: Unit, target: Unit): boolean {
    const isNamed = target.declares.some((name) => unit.changes.has(name));
    return isNamed || (target.kind === "object" && unit.changesArguments && unit !== target);
  }

  private noteEffects(unit: Unit): void {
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
        // A function that came out of an object or a call may change what that holds.
        else if (each.changes.has(name) || (target.kind === "object" && each.calls.has(name))) changed.add(target);
        if (target?.kind !== "function" || !each.changesResults.has(name)) continue;
        for (const other of reachable([target], (from) => this.named(from)))
          if (other.kind === "object") changed.add(other);
      }
      if (each.changesArguments) for (const other of run) if (other.kind === "object") changed.add(other);
    }
    if (isGlobal) this.global.push(unit);
    // A variable may hold part of another, as after `const rates = settings.rates`.
    const aliased = (each: Unit): Unit[] =>
      each.kind === "object" ? this.named(each).filter(({ kind }) => kind === "object") : [];
    for (const target of reachable(changed, aliased)) {
      if (target !== unit && this.writers.get(target)?.push(unit) === undefined) this.writers.set(target, [unit]);
    }
  }
}
